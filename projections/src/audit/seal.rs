//! A digest of the log so far. `docs/formats.md` describes it, and it may never change.

use std::fmt;
use std::str::FromStr;

use sagafold::store::Record;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::scan::Scan;
use super::{Audit, AuditError, Check, Finding};

const FORMAT: u32 = 1;
const PREAMBLE: &[u8] = b"sagafold seal 1\n";
const MOST_MARKS: u64 = 64;

/// A digest of a log's first events, to be kept where those who can write to the log cannot.
///
/// It is the same for a store, its export, and a store imported from that. It prints as, and
/// parses from, one line of JSON of under a kilobyte.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    sagafold_seal: u32,
    events: u64,
    digest: Hex<32>,
    marks: Vec<Mark>,
}

/// The beginning of the digest as it stood on the way. Marks only locate a change, so can be short.
type Mark = Hex<4>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Hex<const N: usize>([u8; N]);

impl<const N: usize> From<Hex<N>> for String {
    fn from(bytes: Hex<N>) -> Self {
        hex::encode(bytes.0)
    }
}

impl<const N: usize> TryFrom<String> for Hex<N> {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut bytes = [0; N];
        hex::decode_to_slice(text, &mut bytes).map(|()| Self(bytes))
    }
}

/// How many events lie between the marks of a seal of this many.
fn stride(events: u64) -> u64 {
    (events / (MOST_MARKS + 1) + 1).next_power_of_two()
}

impl Seal {
    /// How many events it covers.
    pub fn events(&self) -> u64 {
        self.events
    }
}

impl fmt::Display for Seal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Why a text is not a seal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SealError {
    /// It is something else, or only part of one.
    #[error("it is not one whole seal ({0}); give exactly what `sagafold seal` printed")]
    Malformed(String),
    /// A newer release made it.
    #[error("the seal is in format {0}, and this build reads {FORMAT}; upgrade Sagafold")]
    Newer(u32),
}

impl FromStr for Seal {
    type Err = SealError;

    fn from_str(text: &str) -> Result<Self, SealError> {
        #[derive(Deserialize)]
        struct Versioned {
            sagafold_seal: u32,
        }
        // Seals travel by mail and on paper, where lines are broken anywhere.
        let text: String =
            text.chars().filter(|&c| !c.is_whitespace() && c != '\u{feff}').collect();
        let malformed = |error: serde_json::Error| SealError::Malformed(error.to_string());
        let Versioned { sagafold_seal } = serde_json::from_str(&text).map_err(malformed)?;
        if sagafold_seal != FORMAT {
            return Err(SealError::Newer(sagafold_seal));
        }
        let seal: Self = serde_json::from_str(&text).map_err(malformed)?;
        if seal.marks.len() as u64 != seal.events / stride(seal.events) {
            return Err(SealError::Malformed("its marks do not fit its count of events".into()));
        }
        Ok(seal)
    }
}

impl Audit {
    /// Seals the log as it is now. This vouches for nothing in it, so [verify](Self::verify) it too.
    pub async fn seal(&self) -> Result<Seal, AuditError> {
        seal_of(self.scan("Sealing").await?).await
    }
}

pub(super) async fn seal_of(mut scan: Scan<'_>) -> Result<Seal, AuditError> {
    let mut sealer = Sealer::default();
    while let Some(records) = scan.next_page().await? {
        records.iter().for_each(|record| sealer.add(record));
    }
    Ok(sealer.seal())
}

/// A seal in the making.
pub(super) struct Sealer {
    hash: Sha256,
    events: u64,
    marks: Vec<Mark>,
}

impl Default for Sealer {
    fn default() -> Self {
        Self { hash: Sha256::new_with_prefix(PREAMBLE), events: 0, marks: Vec::new() }
    }
}

impl Sealer {
    pub fn add(&mut self, Record { stream, version, id, time, kind, data }: &Record) {
        let hash = &mut self.hash;
        hash.update((stream.len() as u32).to_be_bytes());
        hash.update(stream.as_bytes());
        hash.update(version.to_be_bytes());
        hash.update(id.to_bytes());
        hash.update(time.timestamp_micros().to_be_bytes());
        hash.update((kind.len() as u32).to_be_bytes());
        hash.update(kind.as_bytes());
        hash.update(Sha256::digest(data));

        self.events += 1;
        if stride(self.events) > stride(self.events - 1) {
            self.marks = self.marks.iter().copied().skip(1).step_by(2).collect();
        }
        if self.events.is_multiple_of(stride(self.events)) {
            self.marks.push(self.mark());
        }
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn seal(&self) -> Seal {
        let (events, digest, marks) = (self.events, self.digest(), self.marks.clone());
        Seal { sagafold_seal: FORMAT, events, digest, marks }
    }

    fn digest(&self) -> Hex<32> {
        Hex(self.hash.clone().finalize().into())
    }

    fn mark(&self) -> Mark {
        let Hex([a, b, c, d, ..]) = self.digest();
        Hex([a, b, c, d])
    }
}

/// Compares a log with a seal, a record at a time.
pub(super) struct SealCheck<'a> {
    seal: &'a Seal,
    sealer: Sealer,
    /// How many events are known to be as sealed, and the one that follows them.
    intact: u64,
    first_in_doubt: Option<Record>,
    /// The event at the first mark that differs, and its number.
    last_in_doubt: Option<(u64, Record)>,
}

impl<'a> SealCheck<'a> {
    pub fn new(seal: &'a Seal) -> Self {
        let sealer = Sealer::default();
        Self { seal, sealer, intact: 0, first_in_doubt: None, last_in_doubt: None }
    }

    pub fn add(&mut self, record: &Record) {
        if self.sealer.events == self.seal.events {
            return;
        }
        self.sealer.add(record);
        if self.last_in_doubt.is_some() {
            return;
        }
        self.first_in_doubt.get_or_insert_with(|| record.clone());
        let (events, stride) = (self.sealer.events, stride(self.seal.events));
        let mark = || self.seal.marks.get((events / stride - 1) as usize).copied();
        let at_mark = events.is_multiple_of(stride);
        if events == self.seal.events || (at_mark && mark() != Some(self.sealer.mark())) {
            self.last_in_doubt = Some((events, record.clone()));
        } else if at_mark {
            (self.intact, self.first_in_doubt) = (events, None);
        }
    }

    pub fn finish(self) -> Option<Finding> {
        let Self { seal, sealer, intact, first_in_doubt, last_in_doubt } = self;
        if sealer.events == seal.events && sealer.digest() == seal.digest {
            return None;
        }
        let whereabouts = match last_in_doubt {
            Some((last, _)) if last == intact + 1 => format!("here, at event {last} of the log"),
            Some((last, Record { stream, version, .. })) => format!(
                "between here and {stream:?} version {version}, events {} to {last} of the log",
                intact + 1
            ),
            None => format!("after event {intact} of the log"),
        };
        let mut problem = match sealer.events < seal.events {
            true => format!("only {} of the {} sealed events are left", sealer.events, seal.events),
            false => "sealed events were changed, removed, inserted or reordered".into(),
        };
        problem += &format!("; the first difference is {whereabouts}");
        if intact == 0 {
            problem += " (or the seal is of another log)";
        }
        Some(match first_in_doubt {
            Some(record) => Finding::at(&record, Check::Seal, problem),
            None => Finding::general(Check::Seal, problem),
        })
    }
}

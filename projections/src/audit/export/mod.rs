//! Writing the log out, whole or in part.

mod csv;
mod selection;

use std::io::{BufWriter, Write};

use sagafold::store::{ExportedEvent, Record};

pub use selection::Selection;

use super::{Audit, AuditError};
use csv::Sheet;

/// The forms of an export.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One [`ExportedEvent`] a line. It can be read as a store, and imported.
    #[default]
    JsonLines,
    /// One row for each event of a saga, for spreadsheets and process mining.
    Csv,
}

impl Audit {
    /// Writes events in the order of the log, and returns how many.
    ///
    /// `out` is written to on the calling thread, in large blocks.
    pub async fn export(
        &self,
        selection: &Selection,
        format: Format,
        out: impl Write,
    ) -> Result<u64, AuditError> {
        let chosen = selection.choose(self).await?;
        let mut scan = self.scan("Exporting").await?;
        if let Some(chosen) = &chosen {
            scan = scan.take(chosen.as_of);
        }
        let mut out = BufWriter::with_capacity(256 << 10, out);
        let mut sheet = (format == Format::Csv).then(|| Sheet::begin(&mut out)).transpose()?;
        let mut written = 0;
        while let Some(mut records) = scan.next_page().await? {
            records.retain(|record| chosen.as_ref().is_none_or(|chosen| chosen.has(record)));
            written += match &mut sheet {
                Some(sheet) => sheet.write(&records, &mut out)?,
                None => write_lines(&records, &mut out)?,
            };
        }
        out.flush().map_err(AuditError::Output)?;
        Ok(written)
    }
}

fn write_lines(records: &[Record], out: &mut impl Write) -> Result<u64, AuditError> {
    for record in records {
        let written = serde_json::to_writer(&mut *out, &ExportedEvent::new(record)?);
        written
            .map_err(Into::into)
            .and_then(|()| out.write_all(b"\n"))
            .map_err(AuditError::Output)?;
    }
    Ok(records.len() as u64)
}

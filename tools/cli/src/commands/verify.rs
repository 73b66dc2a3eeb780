//! `sagafold verify`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use sagafold_projections::audit::{Finding, Seal, Verification};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Table, Text, count};

/// Far more than any seal, so that a log named by mistake is not read whole.
const SEAL_BYTES: u64 = 64 << 10;

/// Replay the whole log, and list everything that is wrong with it
#[derive(Args)]
#[command(after_help = "\
It checks checksums, versions, every event against its saga's plan, that rollbacks undid all they
had to, locks, parents against children, and the store's index. Any finding makes it exit with 1.

Examples:
  sagafold verify
  sagafold --store log.jsonl verify --seal march.seal")]
pub struct Verify {
    #[command(flatten)]
    seal: SealFile,
}

#[derive(Args)]
pub struct SealFile {
    /// Also prove that what this seal covers is unchanged; - is standard input
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
}

impl SealFile {
    pub fn read(&self) -> Result<Option<Seal>> {
        let read = |path: &Path| {
            read_seal(path).with_context(|| format!("cannot use {} as a seal", path.display()))
        };
        self.seal.as_deref().map(read).transpose()
    }
}

fn read_seal(path: &Path) -> Result<Seal> {
    let file: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(SEAL_BYTES).read_to_end(&mut bytes)?;
    ensure!(!bytes.contains(&0), "it is UTF-16, or not text; convert it to UTF-8");
    Ok(String::from_utf8_lossy(&bytes).parse()?)
}

impl Verify {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let seal = self.seal.read()?;
        let found = match cx.audit().await {
            Ok(audit) => audit.verify(seal.as_ref()).await?,
            Err(error) => Verification::of_unopened(error)?,
        };
        let (events, sagas, open, findings) =
            (found.events, found.sagas, found.open, found.findings);
        let sealed = seal.map(|seal| seal.events());
        let scope = format!("{} of {}", count(events, "event"), count(sagas, "saga"));

        let printed = print_findings(cx, &findings).and_then(|()| match (cx.json, sealed) {
            (true, _) => cx.out.json(&json!({
                "ok": findings.is_empty(), "findings": findings.len(),
                "events": events, "sagas": sagas, "open": open, "sealed": sealed,
            })),
            _ if !findings.is_empty() => Ok(()),
            (false, None) => cx.out.line(format!("Verified {scope} ({open} open). No findings.")),
            (false, Some(sealed)) => cx.out.line(format!(
                "Verified {scope} ({open} open). No findings, and the seal of the first {} holds.",
                count(sealed, "event")
            )),
        });
        if !findings.is_empty() {
            bail!(Exit::Finding(format!("{} in {scope}", count(findings.len() as u64, "finding"))));
        }
        Ok(printed?)
    }
}

pub fn print_findings(cx: &mut Context, findings: &[Finding]) -> io::Result<()> {
    if cx.json || findings.is_empty() {
        return findings.iter().try_for_each(|finding| cx.out.json(finding));
    }
    let mut table = Table::new(["STREAM", "VERSION", "CHECK", "PROBLEM"]).numbers([1]);
    for Finding { stream, version, check, problem, .. } in findings {
        let stream = stream.as_deref().unwrap_or("-");
        let version = version.map_or("-".into(), |version| version.to_string());
        table.row([stream, &version, &check.to_string(), problem].map(Text::from));
    }
    cx.out.table(&table)
}

//! Runs many sagas in a process that is killed again and again, with failing steps and the
//! built-in views on. Then it verifies the log, and checks it against the participants' books.
//!
//! It prints a line of JSON for each tenth of the run, and a last one once every check has passed.

mod books;
mod worker;

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use clap::Parser;
use sagafold::history::saga_id;
use sagafold::store::{Location, LogPage};
use sagafold_projections::audit::Audit;
use serde_json::json;
use workload::usage;

use books::Books;
use worker::Progress;

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Clone, Parser)]
struct Options {
    /// How many sagas to run.
    sagas: u64,
    /// A new directory for the store and the books, which is kept. It needs about 1.5 kB a saga.
    directory: PathBuf,
    /// How many times to kill the process. A quarter of those are followed by a kill in recovery.
    #[arg(long, default_value_t = 20)]
    kills: usize,
    /// Sagas in flight.
    #[arg(long, default_value_t = 256)]
    callers: usize,
    /// Decides the faults, and when the kills come.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[arg(long, hide = true)]
    worker: bool,
}

impl Options {
    fn store(&self) -> PathBuf {
        self.directory.join("store")
    }

    fn books(&self) -> Fallible<Books> {
        Ok(Books::open(&self.directory.join("books"), self.sagas)?)
    }
}

#[tokio::main]
async fn main() -> Fallible {
    let options = Options::parse();
    if options.worker {
        return worker::run(options).await;
    }
    std::fs::create_dir(&options.directory)?;
    let began = Instant::now();
    let (kills, in_views) = supervise(&options)?;
    let seconds = began.elapsed().as_secs_f64();
    let (events, undone) = check(&options.store(), &options.books()?, options.sagas).await?;
    assert_eq!(in_views, events, "the views have not seen every event once");
    let report = json!({
        "sagas": options.sagas, "compensated": undone, "events": events, "kills": kills,
        "seconds": seconds.round(), "verified": true,
        "disk_mb": usage::disk_bytes(&options.store()) / 1_000_000,
    });
    println!("{report}");
    Ok(())
}

/// Starts workers until one finishes. Gives the number of kills, and of events in its views.
fn supervise(options: &Options) -> Fallible<(usize, u64)> {
    let mut rng = fastrand::Rng::with_seed(options.seed);
    let mut due: Vec<_> = (0..options.kills).map(|_| rng.u64(..options.sagas * 9 / 10)).collect();
    due.sort_unstable_by(|a, b| b.cmp(a));
    let (mut kills, mut tenth) = (0, Tenth::after(0));
    loop {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(std::env::args_os().skip(1)).arg("--worker");
        // A worker ends when its standard input does, so that none outlives this process.
        let mut worker = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(worker.stdout.take().ok_or("no pipe")?).lines();
        let in_recovery = kills > 0 && rng.u8(..5) == 0;
        for line in lines.by_ref().take(if in_recovery { 0 } else { usize::MAX }) {
            let progress: Progress = serde_json::from_str(&line?)?;
            tenth.note(&progress, options.sagas);
            if progress.finished {
                return Ok(worker.wait().map(|_| (kills, progress.events_in_views))?);
            }
            if due.pop_if(|due| *due <= progress.done).is_some() {
                break;
            }
        }
        std::thread::sleep(Duration::from_micros(rng.u64(..30_000)));
        worker.kill()?;
        match worker.wait()? {
            ended if ended.signal() == Some(9) => kills += 1,
            ended if ended.success() => {}
            ended => return Err(format!("the worker failed: {ended}").into()),
        }
    }
}

/// The part of the run that is being measured. Its time includes restarts.
struct Tenth {
    after: u64,
    began: Instant,
    peak_memory_mb: u64,
}

impl Tenth {
    fn after(sagas: u64) -> Self {
        Self { after: sagas, began: Instant::now(), peak_memory_mb: 0 }
    }

    fn note(&mut self, progress: &Progress, sagas: u64) {
        self.peak_memory_mb = self.peak_memory_mb.max(progress.peak_memory_mb);
        if progress.done * 10 / sagas > self.after * 10 / sagas {
            let rate = (progress.done - self.after) as f64 / self.began.elapsed().as_secs_f64();
            let line = json!({
                "sagas": progress.done, "sagas_per_s": rate.round(),
                "peak_memory_mb": self.peak_memory_mb, "events_in_views": progress.events_in_views,
            });
            println!("{line}");
            *self = Self::after(progress.done);
        }
    }
}

/// Gives the number of events, and of sagas that were compensated.
async fn check(store: &Path, books: &Books, sagas: u64) -> Fallible<(u64, u64)> {
    let store = Location::from(store).open_read_only().await?;
    let verified = Audit::open(store.clone()).await?.verify(None).await?;
    assert_eq!((&verified.findings[..], verified.sagas, verified.open), (&[][..], sagas, 0));

    let (mut page, mut ended) = (LogPage { more: true, ..LogPage::default() }, [0, 0]);
    while page.more {
        page = store.read_log(page.cursor).await?;
        for record in &page.records {
            let completed = record.kind == "SagaCompleted";
            if completed || record.kind == "SagaCompensated" {
                let index = saga_id(&record.stream).and_then(worker::index).ok_or("a stranger")?;
                books.check(index, completed)?;
                ended[usize::from(completed)] += 1;
            }
        }
    }
    assert_eq!(ended[0] + ended[1], sagas);
    Ok((verified.events, ended[0]))
}

//! Times the library on inputs that nothing was tuned on, each beside what it cannot avoid.
//!
//! Each case has a process to itself. Those with a slow disk need Linux and a C compiler.

mod bench;
mod cases;
mod floor;
mod restart;
mod shapes;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::Parser;

use bench::Figures;
use cases::{CASES, Case, Job, LONG_CASES, Stores};

#[derive(Parser)]
struct Options {
    /// Run only the cases whose names begin with one of these.
    cases: Vec<String>,
    /// `embedded`, `memory`, or the URL of a throwaway server.
    #[arg(long, default_value = "embedded")]
    store: String,
    /// How long callers go on starting sagas.
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// Run this one case here, and print its figures as JSON. `--store` may then be a directory.
    #[arg(long, value_name = "CASE")]
    inside: Option<String>,
    /// Be the process that a restart case kills.
    #[arg(long, hide = true)]
    victim: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn chosen(&self) -> impl Iterator<Item = &'static Case> {
        let needed = match &*self.store {
            "embedded" => Stores::Embedded,
            "memory" => Stores::Local,
            _ => Stores::All,
        };
        let is_named = |case: &&Case| self.cases.iter().any(|it| case.name.starts_with(it));
        let usual = CASES.iter().filter(move |case| self.cases.is_empty() || is_named(case));
        usual.chain(LONG_CASES.iter().filter(is_named)).filter(move |case| case.stores >= needed)
    }

    fn process(&self, case: &Case, store: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let seconds = self.seconds.to_string();
        command.args(["--inside", case.name, "--store", store, "--seconds", &seconds]);
        command
    }
}

fn main() {
    let options = Options::parse();
    if let Some(name) = &options.inside {
        let case = CASES.iter().chain(LONG_CASES).find(|case| case.name == name);
        return inside(&options, case.expect("there is such a case"));
    }
    println!(
        "| Case              |  Sagas |     ms | Floor, ms |    Gap | CPU µs a call | Peak MB |"
    );
    println!(
        "|-------------------|-------:|-------:|----------:|-------:|--------------:|--------:|"
    );
    for case in options.chosen() {
        let Figures { sagas, calls, time, floor, cpu, peak_memory_mb } = outside(&options, case);
        let (name, gap) = (case.name, time.div_duration_f64(floor));
        let [time, floor] = [time, floor].map(|time| time.as_secs_f64() * 1e3);
        let cpu = cpu.as_secs_f64() * 1e6 / calls as f64;
        println!(
            "| {name:17} | {sagas:6} | {time:6.0} | {floor:9.1} | {gap:6.1} | {cpu:13.1} | \
             {peak_memory_mb:7} |"
        );
    }
}

fn outside(options: &Options, case: &Case) -> Figures {
    // Beside the build rather than in /tmp, which is often memory.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let directory = scratch.path().join("store").display().to_string();
    let store = if options.store == "embedded" { &directory } else { &options.store };
    let mut process = options.process(case, store);
    if case.slow_sync > 0 {
        let library = scratch.path().join("slow_sync.so");
        compile_slow_sync(&library);
        process.env("LD_PRELOAD", library);
        process.env("SLOW_SYNC_MICROS", (case.slow_sync * 1000).to_string());
    }
    let output = process.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{} failed", case.name);
    serde_json::from_slice(&output.stdout).unwrap()
}

fn compile_slow_sync(library: &Path) {
    let source = library.with_extension("c");
    std::fs::write(&source, include_str!("slow_sync.c")).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).args([library, &source]);
    assert!(compiler.status().expect("a C compiler is installed").success());
}

#[tokio::main]
async fn inside(options: &Options, case: &Case) {
    let (store, time) = (&*options.store, Duration::from_secs_f64(options.seconds));
    let figures = match case.job {
        Job::Callers(callers, shape) => bench::callers(store, callers, shape, time).await,
        Job::Timers(sagas) => bench::timers(store, sagas).await,
        Job::Idle(sagas) => bench::idle(store, sagas).await,
        Job::Restart { open, finished } if options.victim => {
            return restart::await_death(store, open, finished).await;
        }
        Job::Restart { open, .. } => {
            let mut victim = options.process(case, store);
            victim.arg("--victim");
            restart::time(store, open, victim).await
        }
    };
    println!("{}", serde_json::to_string(&figures).unwrap());
}

//! A progress bar for long work.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

/// Work that is over sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(200);

/// A bar on standard error, if that is a terminal. It vanishes when dropped.
pub struct Bar {
    bar: ProgressBar,
    began: Instant,
}

impl Bar {
    pub fn new(doing: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg} {bar:32} {percent}%, {eta} left");
        let bar = ProgressBar::new(STEPS).with_style(style.expect("the template is well formed"));
        let bar = bar.with_message(doing).with_finish(ProgressFinish::AndClear);
        Self { bar, began: Instant::now() }
    }

    /// Shows what share of the work is done, from 0 to 1.
    pub fn set(&self, share: f64) {
        if self.began.elapsed() > PATIENCE {
            self.bar.set_position((share * STEPS as f64) as u64);
        }
    }

    /// Takes the bar away while `print` writes to the terminal.
    pub fn pause<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.bar.position() == 0 { print() } else { self.bar.suspend(print) }
    }
}

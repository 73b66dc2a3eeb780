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

    /// For work of unknown length.
    pub fn spinner(doing: &'static str) -> Self {
        let bar = ProgressBar::new_spinner().with_message(doing);
        bar.enable_steady_tick(PATIENCE);
        Self { bar: bar.with_finish(ProgressFinish::AndClear), began: Instant::now() }
    }

    /// Shows what share of the work is done, from 0 to 1.
    pub fn set(&self, share: f64) {
        if self.began.elapsed() > PATIENCE {
            self.bar.set_position((share * STEPS as f64) as u64);
        }
    }

    /// Shows another part of the work, and what share of that is done.
    pub fn set_stage(&self, doing: &'static str, share: f64) {
        if self.began.elapsed() > PATIENCE && self.bar.message() != doing {
            self.bar.reset();
            self.bar.set_message(doing);
        }
        self.set(share);
    }
}

//! What is timed.

use crate::shapes::{Chain, Ids, Load, Shape};

pub struct Case {
    pub name: &'static str,
    pub job: Job,
    pub stores: Stores,
    /// Milliseconds added to every sync.
    pub slow_sync: u64,
}

#[derive(Clone, Copy)]
pub enum Job {
    /// This many callers each run one saga after another.
    Callers(u64, Shape),
    /// This many sagas sleep until one moment. Timed from then, until each has made a call.
    Timers(u64),
    /// A process is killed with calls in flight. Timed from opening, until all are made again.
    Restart { open: u64, finished: u64 },
    /// This many sagas wait for a signal, through a minute with a sweep in it.
    Idle(u64),
}

/// Where a case makes sense, and ends in seconds. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stores {
    Embedded,
    Local,
    All,
}

const USUAL: Chain =
    Chain { steps: 4, load: Load::Text(100), failing_percent: 0, step_ms: 0, ids: Ids::Random };

const fn case(name: &'static str, stores: Stores, job: Job) -> Case {
    Case { name, job, stores, slow_sync: 0 }
}

const fn callers(name: &'static str, callers: u64, shape: Shape) -> Case {
    case(name, Stores::All, Job::Callers(callers, shape))
}

const fn chain(name: &'static str, count: u64, chain: Chain) -> Case {
    callers(name, count, Shape::Chain(chain))
}

const fn large(case: Case) -> Case {
    Case { stores: Stores::Local, ..case }
}

const fn slow(slow_sync: u64, case: Case) -> Case {
    Case { stores: Stores::Embedded, slow_sync, ..case }
}

const fn restart(name: &'static str, finished: u64) -> Case {
    case(name, Stores::Embedded, Job::Restart { open: 100_000, finished })
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    chain("alone",             1,      USUAL),
    chain("ids-random",        256,    USUAL),
    chain("ids-ordered",       256,    Chain { ids: Ids::Ordered, ..USUAL }),
    chain("ids-200B",          256,    Chain { ids: Ids::Long, ..USUAL }),
    chain("payload-10kB",      64,     Chain { load: Load::Text(10_000), ..USUAL }),
    chain("payload-1MB",       8,      Chain { load: Load::Text(1_000_000), ..USUAL }),
    chain("records-10kB",      64,     Chain { load: Load::Records(10_000), ..USUAL }),
    chain("records-1MB",       8,      Chain { load: Load::Records(1_000_000), ..USUAL }),
    chain("steps-2",           64,     Chain { steps: 2, ..USUAL }),
    chain("steps-20",          64,     Chain { steps: 20, ..USUAL }),
    chain("steps-200",         64,     Chain { steps: 200, ..USUAL }),
    chain("failing-90%",       64,     Chain { failing_percent: 90, ..USUAL }),
    chain("failing-200-steps", 64,     Chain { failing_percent: 90, steps: 200, ..USUAL }),
    chain("slow-steps",        1000,   Chain { step_ms: 100, ..USUAL }),
    large(chain("slow-steps-crowd", 10_000, Chain { step_ms: 100, ..USUAL })),

    callers("lock-hot",        256,    Shape::Locked { keys: 1 }),
    callers("lock-16-keys",    256,    Shape::Locked { keys: 16 }),
    large(callers("lock-long-queue", 5000, Shape::Locked { keys: 1 })),

    callers("fan-out-5k",      1,      Shape::FanOut { items: 5000, at_once: 8 }),
    callers("fan-out-5k-wide", 1,      Shape::FanOut { items: 5000, at_once: 1000 }),
    large(callers("fan-out-50k",      1, Shape::FanOut { items: 50_000, at_once: 8 })),
    large(callers("fan-out-50k-wide", 1, Shape::FanOut { items: 50_000, at_once: 1000 })),

    callers("tree-deep",       1,      Shape::Tree { depth: 20, width: 1 }),
    callers("tree-bushy",      1,      Shape::Tree { depth: 5, width: 4 }),
    large(callers("tree-flat", 1,      Shape::Tree { depth: 1, width: 10_000 })),

    case("timers-10k",   Stores::Local, Job::Timers(10_000)),
    case("timers-100k",  Stores::Local, Job::Timers(100_000)),

    slow(1, chain("sync-1ms-alone", 1,    USUAL)),
    slow(1, chain("sync-1ms-64",    64,   USUAL)),
    slow(1, chain("sync-1ms-1024",  1024, USUAL)),
    slow(1, callers("sync-1ms-lock",    64, Shape::Locked { keys: 1 })),
    slow(1, callers("sync-1ms-fan-out", 1,  Shape::FanOut { items: 2000, at_once: 8 })),
    slow(5, chain("sync-5ms-alone", 1,    USUAL)),
    slow(5, chain("sync-5ms-64",    64,   USUAL)),
    slow(5, chain("sync-5ms-1024",  1024, USUAL)),

    restart("restart-300k", 300_000),
    restart("restart-3M",   3_000_000),
];

/// These take minutes, so they run only when named.
pub const LONG_CASES: &[Case] = &[case("idle-1M", Stores::Embedded, Job::Idle(1_000_000))];

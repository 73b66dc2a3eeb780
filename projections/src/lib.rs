//! Read models and audits over a Sagafold log.
//!
//! A [`Projection`] is a function from saga events to rows of typed [`Table`]s. [`Views`] runs
//! projections beside an engine, and keeps their rows in sled. `docs/projections.md` is the guide.
//!
//! | Module | For |
//! |---|---|
//! | [`sagas`], [`steps`] | The built-in views |
//! | [`audit`] | Timelines, verification, seals, exports, imports and backups |
//! | [`replay`] | Reading the whole log, each event with its saga's state |

mod view;

pub mod audit;
pub mod replay;
pub mod sagas;
pub mod steps;

pub use view::{
    Comparison, Difference, Fact, Handled, Key, Page, Pause, Prefix, Progress, Projection, Reader,
    Row, Rows, SKIPS_PREFIX, Scan, Table, View, ViewError, ViewStatus, Views, ViewsBuilder,
};

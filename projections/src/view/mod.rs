//! Read models.
//!
//! A view's [`worker`] has a [`filler`] for each [`generation`] in the view's [`home`]. A filler
//! replays the log into a [`batch`], which commits the handler's [`rows`] with a [`checkpoint`].

mod batch;
mod check;
mod checkpoint;
mod error;
mod filler;
mod generation;
mod handle;
mod home;
mod key;
mod projection;
mod reader;
mod rows;
mod shared;
mod skips;
mod status;
mod table;
mod views;
mod worker;

pub use check::{Comparison, Difference};
pub use error::ViewError;
pub use handle::View;
pub use key::{Key, Prefix};
pub use projection::{Fact, Handled, Projection};
pub use reader::{Page, Reader, Scan};
pub use rows::Rows;
pub use skips::SKIPS_PREFIX;
pub use status::{Pause, Progress, ViewStatus};
pub use table::{Row, Table};
pub use views::{Views, ViewsBuilder};

pub(crate) use error::Result;

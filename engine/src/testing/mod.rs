//! Tests a saga against every failure, on the real runtime and in virtual time.
//!
//! [`explore`] runs a saga once for each [`Fault`] at each point, once for each pair, and then
//! under random handfuls, and checks your invariant after every run. A [`Harness`] is for one story
//! told by hand: fail this step, advance the clock, crash, look at the events.

mod calls;
mod explore;
mod fault;
mod finding;
mod harness;
mod notebook;
mod search;
#[cfg(test)]
mod simulation;
mod stage;
mod tap;
mod trial;

pub use explore::{Exploration, explore};
pub use fault::Fault;
pub use finding::{Finding, Report};
pub use harness::{Harness, World, clock};
pub use trial::End;

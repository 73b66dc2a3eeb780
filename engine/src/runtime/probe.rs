//! Where the test kit reaches into the runtime.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Error;
use crate::Name;
use crate::define::{CallInfo, Handler};
use crate::model::{Reply, State};

/// Application code that does nothing until it is polled.
pub(crate) type Function = BoxFuture<'static, Reply>;

pub(crate) trait Probe: Send + Sync {
    /// What to run in place of a call, given two copies of it. It is polled once the call's start
    /// is durable, and dropped if that never happens.
    fn intercept(self: Arc<Self>, _: CallInfo, _: &Handler, [call, _]: [Function; 2]) -> Function {
        call
    }

    /// A name for this worker, in place of a random one.
    fn worker(&self) -> Option<Name> {
        None
    }

    /// Shown a driver's own state whenever the store backs it.
    fn settled(&self, _: &State) {}

    /// Shown why a saga cannot go on.
    fn stumbled(&self, _: &Error) {}
}

//! Running application code: with a time limit, and with its panics contained.

use std::any::Any;
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::gate::Pass;
use super::message::Command;
use crate::model::{Call, Failure, FailureKind, Input, Reply};

/// A call that is ready, and must not be made before its start is durable.
pub(super) struct Launch {
    pub call: Call,
    pub function: BoxFuture<'static, Reply>,
    pub timeout: Duration,
    /// The version to store its output under.
    pub output_version: u32,
    pub pass: Option<Pass>,
}

impl Launch {
    async fn run(self) -> (Call, Reply) {
        let Self { call, function, timeout, output_version, pass: _pass } = self;
        let unknown = |why| Failure::new(FailureKind::Unknown, why).into();
        let mut reply =
            match tokio::time::timeout(timeout, AssertUnwindSafe(function).catch_unwind()).await {
                Ok(Ok(reply)) => reply,
                Ok(Err(panic)) => unknown(describe_panic(&*panic)),
                Err(_) => unknown(format!("no reply within {timeout:?}")),
            };
        if let Reply::Done(value) = &mut reply {
            value.version = output_version;
        }
        (call, reply)
    }
}

/// One saga's calls in flight.
#[derive(Default)]
pub(super) struct Calls {
    running: FuturesUnordered<BoxFuture<'static, (Call, Reply)>>,
    /// The versions of their starts.
    versions: BTreeSet<u64>,
}

impl Calls {
    pub fn launch(&mut self, launch: Launch) {
        self.versions.insert(launch.call.version);
        self.running.push(Box::pin(launch.run()));
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub fn contains(&self, call: &Call) -> bool {
        self.versions.contains(&call.version)
    }

    /// Waits for a call to return, and takes all that have, so that they share an append.
    pub async fn gather(&mut self, commands: &mut Vec<Command>) {
        poll_fn(|cx| {
            let before = commands.len();
            while !self.is_empty()
                && let Poll::Ready(Some((call, reply))) = self.running.poll_next_unpin(cx)
            {
                self.versions.remove(&call.version);
                commands.push(Input::Returned(call, reply).into());
            }
            if commands.len() > before { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

/// Runs synchronous application code, such as a condition, an upcaster or a `Deserialize`.
pub(super) fn contained<T>(code: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|panic| Err(describe_panic(&*panic)))
}

pub(crate) fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("with no message"))
}

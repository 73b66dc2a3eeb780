//! What an application writes to get a read model.

use std::fmt;
use std::sync::Arc;

use sagafold::model::{Event, State};
use sagafold::store::Record;
use sagafold::{Data, Name, Saga, ValueError};

use super::Rows;

/// What a handler returns. Any error pauses its view at that event.
pub type Handled = Result<(), Box<dyn std::error::Error + Send + Sync>>;

type Handler = dyn Fn(Fact<'_>, &mut Rows<'_>) -> Handled + Send + Sync;

/// A read model's definition: a function from each saga event to changes of rows.
#[derive(Clone)]
pub struct Projection {
    pub(super) name: Name,
    pub(super) version: u32,
    pub(super) handler: Arc<Handler>,
}

impl Projection {
    /// A projection. Its name is also its directory's: lower-case letters, digits, `-` and `_`.
    /// Change `version` whenever the handler or its rows change, and the view is rebuilt.
    ///
    /// What the handler writes for an event takes effect exactly once, but it may be called more
    /// often. So it must depend on nothing but its arguments, and change nothing else.
    pub fn new(
        name: &str,
        version: u32,
        handler: impl Fn(Fact<'_>, &mut Rows<'_>) -> Handled + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), version, handler: Arc::new(handler) }
    }

    /// Its name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Its version.
    pub fn version(&self) -> u32 {
        self.version
    }
}

impl fmt::Debug for Projection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Projection").field(&self.name).field(&self.version).finish()
    }
}

/// One event of a saga, as a handler sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Fact<'a> {
    /// The event as stored, with its time and version.
    pub record: &'a Record,
    /// The event.
    pub event: &'a Event,
    /// The saga just after it. [`Saga::input`], [`Saga::output`] and [`Saga::outcome`] read typed,
    /// upcast values from it.
    pub state: &'a State,
}

impl Fact<'_> {
    /// Whether this is about a run of that saga.
    pub fn is_of<App, I, O>(&self, saga: &Saga<App, I, O>) -> bool {
        self.state.saga() == saga.name()
    }

    /// The output, if this event completes that step of that saga, or an item of it.
    pub fn completed<T: Data>(
        &self,
        saga: &Saga<impl Sized, impl Data, impl Data>,
        step: &str,
    ) -> Result<Option<T>, ValueError> {
        match self.event {
            Event::StepCompleted(it) if it.step == step && self.is_of(saga) => {
                saga.output(self.state, step, it.item)
            }
            _ => Ok(None),
        }
    }

    /// The output that [`completed`](Self::completed) gave earlier, if this event undoes it.
    pub fn compensated<T: Data>(
        &self,
        saga: &Saga<impl Sized, impl Data, impl Data>,
        step: &str,
    ) -> Result<Option<T>, ValueError> {
        match self.event {
            Event::Compensated(it) if it.step == step && self.is_of(saga) => {
                saga.output(self.state, step, it.item)
            }
            _ => Ok(None),
        }
    }
}

//! What one saga's stream says of another's, checked against that stream.

use foldhash::{HashMap, HashSet};
use sagafold::history::saga_stream;
use sagafold::model::data::{Attempt, Parent};
use sagafold::model::{Event, State};
use sagafold::{FailureKind, Name};

use super::ledger::{Ledger, Tally};

#[derive(Default)]
pub struct Families {
    /// Children whose parent has recorded their start, and which have not begun yet.
    expected: HashMap<Name, Summons>,
    /// Children whose step an operator settled, so that their own stream need not agree.
    settled: HashSet<Name>,
    /// Whether any saga has had a child. Many logs have none, and need not look for them.
    any: bool,
}

struct Summons {
    place: (Name, Name, Option<u32>),
    held: Vec<Name>,
}

impl Families {
    /// Folds in an event, given the state after it. An `Err` says what is wrong with it.
    pub fn add(&mut self, event: &Event, state: &State, ledger: &Ledger) -> Result<(), String> {
        self.any |= match event {
            Event::SagaStarted(start) => start.parent.is_some(),
            other => matches!(other, Event::StepStarted(Attempt { child: Some(_), .. })),
        };
        if !self.any {
            return Ok(());
        }
        let of = |id: &str| ledger.get(&saga_stream(id));
        match (event, &state.start().parent) {
            (Event::SagaStarted(_), Some(parent)) => self.admit(state.id(), parent),
            (Event::SagaCommitted(_) | Event::SagaCompleted(_), Some(Parent { id, .. }))
                if !of(id).committed =>
            {
                Err(format!("it committed, and its parent {id:?} had not"))
            }
            (Event::StepStarted(Attempt { step, item, child: Some(child), .. }), parent) => {
                let inherited = parent.iter().flat_map(|parent| parent.held.iter().flatten());
                let held = inherited.chain(state.held_keys()).cloned().collect();
                let place = (state.id().clone(), step.clone(), *item);
                self.expected.insert(child.clone(), Summons { place, held });
                Ok(())
            }
            _ => match child_of(event, state) {
                Some(child) => self.compare(event, child, of(child)),
                None => Ok(()),
            },
        }
    }

    fn admit(&mut self, child: &Name, parent: &Parent) -> Result<(), String> {
        let Parent { id, step, item, held, .. } = parent;
        let place = (id.clone(), step.clone(), *item);
        let summons = self.expected.remove(child).filter(|summons| summons.place == place);
        let summons = summons.ok_or_else(|| format!("its parent {id:?} did not start it"))?;
        match held.iter().flatten().find(|key| !summons.held.contains(key)) {
            Some(key) => Err(format!("it counts on the lock {key:?}, which its parent lacks")),
            None => Ok(()),
        }
    }

    fn compare(&mut self, event: &Event, id: &Name, child: Tally) -> Result<(), String> {
        let unmet = match event {
            Event::ResolveRequested(_) => {
                self.settled.insert(id.clone());
                return Ok(());
            }
            _ if self.settled.contains(id) => return Ok(()),
            Event::StepCompleted(_) if !child.prepared => "succeeded",
            Event::Compensated(_) if !child.compensated => "been undone",
            // Nothing undoes a rejected step, so its child must have done that itself.
            Event::StepFailed(setback)
                if setback.kind == FailureKind::Rejected
                    && child.length > 0
                    && !child.compensated =>
            {
                "rolled back"
            }
            Event::ChildEnded(_) if child.open => "ended",
            _ => return Ok(()),
        };
        Err(format!("it says that its child {id:?} had {unmet}, which it had not"))
    }
}

fn child_of<'a>(event: &Event, state: &'a State) -> Option<&'a Name> {
    let (step, item) = event.target()?;
    state.step(step)?.task(item)?.child()
}

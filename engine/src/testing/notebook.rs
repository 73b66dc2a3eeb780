//! All that the kit knows of one run.

use std::collections::BTreeMap;

use super::calls::Line;
use super::fault::{Chooser, Fault, Point};
use super::finding::Story;
use crate::Name;
use crate::history::{self, Entry, HistoryError, PLAN_PREFIX, Plans, WINDOW_PREFIX, saga_id};
use crate::model::{Event, Label, State};
use crate::store::Append;

#[derive(Default)]
pub(super) struct Notebook {
    pub chooser: Chooser,
    /// By saga id and the call's name.
    pub lines: BTreeMap<(Name, String), Line>,
    pub story: Story,
    /// The first thing seen that no correct saga and world would do.
    pub problem: Option<String>,
    /// Whether some call fails so steadily that waiting on is no use.
    pub hopeless: bool,
    sagas: BTreeMap<Name, Followed>,
    plans: Plans,
}

struct Followed {
    /// A child's id is a hash, so it goes by its parent's name and its step.
    name: String,
    root: Name,
    entry: Entry,
    events: Vec<String>,
}

/// An event's type, step and item: `StepStarted refund[2]`.
fn name_of(event: &Event) -> String {
    match event.target() {
        Some((step, item)) => format!("{} {}", event.kind(), Label(step, item)),
        None => event.kind().into(),
    }
}

impl Notebook {
    /// The saga that an id means.
    pub fn state(&self, id: &str) -> Option<&State> {
        match &self.sagas.get(id)?.entry {
            Entry::Joined(join) => self.state(&join.into),
            entry => entry.state(),
        }
    }

    pub fn states(&self) -> impl Iterator<Item = &State> {
        self.sagas.values().filter_map(|saga| saga.entry.state())
    }

    pub fn events(&self, id: &str) -> &[String] {
        self.sagas.get(id).map_or(&[], |saga| &saga.events)
    }

    pub fn name<'a>(&'a self, id: &'a str) -> &'a str {
        self.sagas.get(id).map_or(id, |saga| &saga.name)
    }

    pub fn root(&self, id: &str) -> Name {
        self.sagas.get(id).map_or(id.into(), |saga| saga.root.clone())
    }

    /// What each open saga waits for, a line each.
    pub fn waits(&self) -> String {
        let lines = self.states().flat_map(|state| {
            let name = self.name(state.id());
            state.waits().into_iter().map(move |wait| format!("{name} waits for {wait}"))
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn tell(&mut self, id: &str, what: impl std::fmt::Display) {
        let line = format!("{}: {what}", self.name(id));
        self.story.0.push(line);
    }

    pub fn blame(&mut self, id: &str, what: impl std::fmt::Display) {
        let problem = format!("{}: {what}", self.name(id));
        self.problem.get_or_insert(problem);
    }

    /// Chooses a fault for a call or an append of the saga `id`.
    pub fn choose(
        &mut self,
        id: &str,
        step: Option<&str>,
        names: &[String],
        possible: &[Fault],
    ) -> Option<Fault> {
        let saga = self.sagas.get(id).map_or(id, |saga| &saga.name);
        let fault = self.chooser.choose(Point { saga, step, names, possible })?;
        self.story.0.push(format!("{saga}: FAULT: {}", fault.tell(names.last()?)));
        Some(fault)
    }

    /// Chooses a fault for an append that is about to be made.
    pub fn approach(&mut self, append: &Append) -> Result<Option<Fault>, HistoryError> {
        let faults = [Fault::CrashBefore, Fault::CrashAfter, Fault::Cancel];
        if append.stream.starts_with(WINDOW_PREFIX) {
            let names: Vec<_> = append.events.iter().map(|it| it.kind.to_string()).collect();
            return Ok(self.choose("dedup", None, &names, &faults[..2]));
        }
        let Some(id) = saga_id(&append.stream) else { return Ok(None) };
        let events = append.records().map(|record| history::decode(&record));
        let events: Vec<_> = events.collect::<Result<_, _>>()?;
        if !self.sagas.contains_key(id) {
            self.meet(id, events.first());
        }
        let names: Vec<_> = events.iter().map(name_of).collect();
        let step = events.last().and_then(Event::target).map(|(step, _)| step.as_str());
        Ok(self.choose(id, step, &names, &faults))
    }

    fn meet(&mut self, id: &str, first: Option<&Event>) {
        let (name, root) = match first {
            Some(Event::SagaStarted(start)) if let Some(parent) = &start.parent => {
                let step = Label(&parent.step, parent.item);
                (format!("{}/{step}", self.name(&parent.id)), self.root(&parent.id))
            }
            _ => (id.into(), id.into()),
        };
        let saga = Followed { name, root, entry: Entry::Vacant, events: Vec::new() };
        self.sagas.insert(id.into(), saga);
    }

    /// Takes in an append that was stored.
    pub fn follow(&mut self, append: &Append) -> Result<(), HistoryError> {
        for record in append.records() {
            if record.stream.starts_with(PLAN_PREFIX) {
                self.plans.learn(&record)?;
            }
            let Some(id) = saga_id(&record.stream) else { continue };
            let Some(saga) = self.sagas.get_mut(id) else { continue };
            let event = history::decode(&record)?;
            saga.events.push(name_of(&event));
            saga.entry.apply(&record, event.clone(), &self.plans)?;
            let cause = saga.entry.state().and_then(State::cause);
            let news = match (event, cause) {
                (Event::RollbackStarted(_), Some(cause)) => format!("rolls back ({cause})"),
                (Event::SignalReceived(it), _) => format!("gets the signal {:?}", it.signal),
                (Event::LockGranted(it), _) => format!("gets the lock {:?}", it.step),
                (Event::SagaCompleted(_), _) => "ends, completed".into(),
                (Event::SagaCompensated(_), _) => "ends, compensated".into(),
                (Event::RetryRequested(_), _) => {
                    let lines = self.lines.iter_mut().filter(|((saga, _), _)| saga == id);
                    lines.for_each(|(_, line)| line.is_refused = false);
                    "an operator has it try again".into()
                }
                _ => continue,
            };
            self.tell(id, news);
        }
        Ok(())
    }
}

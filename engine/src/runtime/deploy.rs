//! Checking a build against a store's open sagas before it is deployed.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use super::Error;
use super::calls::contained;
use super::catalog::{Binding, Catalog};
use crate::Name;
use crate::define::Type;
use crate::history::{Entry, Plans, saga_id};
use crate::model::{Payload, State};
use crate::store::Store;

/// An open saga that a build might not be able to finish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Incompatibility {
    /// The saga's id.
    pub id: Name,
    /// The step, unless it is the input or the stream as a whole.
    pub step: Option<Name>,
    /// The cause and the remedy.
    pub problem: String,
}

impl fmt::Display for Incompatibility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "saga {:?}", self.id)?;
        self.step.iter().try_for_each(|step| write!(f, ", step {step:?}"))?;
        write!(f, ": {}", self.problem)
    }
}

pub(super) async fn check(
    catalog: &Catalog,
    store: &dyn Store,
) -> Result<Vec<Incompatibility>, Error> {
    let (plans, mut found) = (Plans::default(), Vec::new());
    for stream in store.open_streams().await?.streams {
        let Some(id) = saga_id(&stream.name) else { continue };
        let problems = match Entry::load(store, &plans, id).await.map_err(Error::from) {
            Ok(Entry::Saga(state)) => problems(&catalog.bind(state.plan()), &state),
            Ok(_) => Vec::new(),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => vec![(None, error.to_string())],
        };
        let of_saga = |(step, problem)| Incompatibility { id: id.into(), step, problem };
        found.extend(problems.into_iter().map(of_saga));
    }
    Ok(found)
}

/// Missing handlers, and stored values that no longer read: at most one problem a step.
fn problems(binding: &Binding, state: &State) -> Vec<(Option<Name>, String)> {
    let gaps = binding.gaps(state).map(|(step, why)| (Some(step.clone()), why.to_owned()));
    let mut problems: Vec<_> = gaps.collect();
    let Some(definition) = &binding.definition else { return problems };
    let mut check = |step: Option<&Name>, of: &Type, json: &Payload, version| {
        if let Err(why) = contained(|| (of.check)(&*of.upcast(json, version)?)) {
            let what = if step.is_some() { "a stored value" } else { "the input" };
            problems.push((step.cloned(), format!("{what}: {why}; add an upcaster")));
        }
    };
    check(None, &definition.input, &state.start().input, state.start().input_version);
    for (index, (step, own)) in state.steps().zip(&binding.handlers).enumerate() {
        let name = &step.node().name;
        // The step's own handler reads its output to undo it; later steps read the current type.
        let types = own.iter().map(|own| &own.output).chain(definition.type_of(Some(name)));
        for of in types {
            for output in step.tasks().filter_map(|task| task.output()) {
                check(Some(name), of, &output.json, output.version);
            }
            if let Some((_, signal)) = state.signal_for(index) {
                check(Some(name), of, &signal.value, signal.value_version);
            }
        }
    }
    let mut named = HashSet::new();
    problems.retain(|(step, _)| named.insert(step.clone()));
    problems
}

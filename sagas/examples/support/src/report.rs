//! Telling what happened, from the log alone.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use sagafold::history::{decode, saga_stream};
use sagafold::model::{Event, State};
use sagafold::store::read_stream;
use sagafold::{Engine, Status};

use crate::batch::FEW;
use crate::{Fallible, printable};

/// Prints how many sagas have each status and, if they are few, what befell each.
pub async fn report(engine: &Engine, sagas: &[State]) -> Fallible {
    let mut counts = BTreeMap::<Status, usize>::new();
    for saga in sagas {
        *counts.entry(saga.status()).or_default() += 1;
        if sagas.len() <= FEW {
            println!("{}: {}", saga.id(), saga.status());
            for (remark, times) in story(engine, saga).await? {
                let times = if times > 1 { format!(" ({times} times)") } else { String::new() };
                println!("    {}{times}", printable(remark));
            }
        }
    }
    let counts: String = counts.iter().map(|(status, n)| format!(", {n} {status}")).collect();
    println!("\n{} sagas{counts}", sagas.len());
    Ok(())
}

/// Everything out of the ordinary in a saga's stream, and how often it happened.
async fn story(engine: &Engine, saga: &State) -> Fallible<IndexMap<String, usize>> {
    let mut remarks = IndexMap::new();
    let mut looking_up = false;
    for record in read_stream(&**engine.store(), &saga_stream(saga.id()), 0).await? {
        let event = decode(&record)?;
        let remark = match &event {
            Event::StepFailed(it) | Event::CompensationFailed(it) => {
                let mut failure = it.failure();
                failure.item = None;
                Some(failure.to_string())
            }
            Event::StepCompleted(it) if looking_up => Some(format!("{}: found by asking", it.step)),
            Event::SignalReceived(it) => Some(format!("called back: {} {}", it.signal, it.value)),
            Event::Compensated(it) => Some(format!("{}: undone", it.step)),
            _ => None,
        };
        remark.into_iter().for_each(|remark| *remarks.entry(remark).or_default() += 1);
        looking_up = matches!(event, Event::LookupStarted(_));
    }
    Ok(remarks)
}

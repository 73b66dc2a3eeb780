//! The four-step workload on steno. Prints one JSON line.
//!
//!     peer-steno CALLERS SECONDS (memory | growing FILE | zeroed FILE)

mod store;

use std::sync::Arc;
use std::time::Duration;

use workload::{Input, act, measure, undo};
use steno::{
    ActionContext, ActionError, ActionFunc, ActionRegistry, Dag, DagBuilder, InMemorySecStore,
    Node, SagaDag, SagaId, SagaName, SagaType, SecStore,
};

use store::{FileStore, Growth};

#[derive(Debug)]
struct FourStep;

impl SagaType for FourStep {
    type ExecContextType = ();
}

fn four_step() -> anyhow::Result<(ActionRegistry<FourStep>, Dag)> {
    let mut registry = ActionRegistry::new();
    let mut dag = DagBuilder::new(SagaName::new("four-step"));
    for step in 1..=4 {
        let name = format!("step{step}");
        let action = ActionFunc::new_action(
            &name,
            move |cx: ActionContext<FourStep>| async move {
                act(step, &cx.saga_params()?).map_err(ActionError::action_failed)
            },
            |cx: ActionContext<FourStep>| async move {
                undo(&cx.saga_params()?);
                anyhow::Ok(())
            },
        );
        dag.append(Node::action(&name, &name, action.as_ref()));
        registry.register(action);
    }
    Ok((registry, dag.build()?))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let file = match arguments[..] {
        [_, _, "memory"] => None,
        [_, _, "growing", path] => Some(Arc::new(FileStore::create(path, Growth::Appending)?)),
        [_, _, "zeroed", path] => Some(Arc::new(FileStore::create(path, Growth::ZeroedAhead)?)),
        _ => anyhow::bail!("give CALLERS SECONDS (memory | growing FILE | zeroed FILE)"),
    };
    let store: Arc<dyn SecStore> = match file.clone() {
        Some(file) => file,
        None => Arc::new(InMemorySecStore::new()),
    };
    let coordinator = Arc::new(steno::sec(slog::Logger::root(slog::Discard, slog::o!()), store));
    let (registry, dag) = four_step().map(|(registry, dag)| (Arc::new(registry), Arc::new(dag)))?;

    // Kept to the end, or the last caller would wait while every finished saga is freed.
    let client = Arc::clone(&coordinator);
    let saga = move |input: Input| {
        let (client, registry, dag) = (client.clone(), registry.clone(), Dag::clone(&dag));
        async move {
            let id: SagaId = uuid::Uuid::from_u128(input.index.into()).to_string().parse().unwrap();
            let dag = Arc::new(SagaDag::new(dag, serde_json::to_value(input).unwrap()));
            let outcome = client.saga_create(id, Arc::new(()), dag, registry).await.unwrap();
            client.saga_start(id).await.unwrap();
            outcome.await.kind.is_ok()
        }
    };
    let time = Duration::from_secs(arguments[1].parse()?);
    let mut report = measure(arguments[0].parse()?, time, saga).await;
    let per_saga = file.zip(report["sagas"].as_u64()).map(|(file, sagas)| file.bytes() / sagas);
    report["disk_bytes_per_saga"] = per_saga.into();
    println!("{report}");
    std::process::exit(0)
}

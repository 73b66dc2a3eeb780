//! What the two builds of the deploy test share: the flags, and a world that prints its calls.

use std::fmt::Debug;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use sagafold::store::Location;
use sagafold::{Cx, Engine, Saga, StepError, StepResult};

#[derive(Parser)]
pub struct Options {
    #[arg(long)]
    data: PathBuf,
    /// List the open sagas that this build could not finish, and exit
    #[arg(long)]
    check: bool,
    /// Start a saga with this id
    #[arg(long)]
    start: Vec<String>,
    /// Never answer this call: `saga/op/step`
    #[arg(long)]
    hang: Vec<String>,
}

/// Prints the call with what it was given, and gives `answer`.
pub async fn call<T>(cx: Cx<Options>, given: impl Debug, answer: T) -> StepResult<T> {
    let name = format!("{}/{}/{}", cx.saga_id(), cx.op(), cx.step());
    println!("{name} {given:?}");
    if cx.app.hang.contains(&name) {
        std::future::pending::<()>().await;
    }
    if cx.step() == "ticket" { Err(StepError::reject("sold out")) } else { Ok(answer) }
}

/// Checks the store, or runs its sagas until the process is killed.
#[tokio::main]
pub async fn host(saga: Saga<Options, String, ()>) -> ExitCode {
    let options = Options::parse();
    let (place, check, ids) = (Location::from(&options.data), options.check, options.start.clone());
    let builder = Engine::builder(options).saga(&saga);
    if check {
        let found = builder.check(&*place.open_read_only().await.unwrap()).await.unwrap();
        found.iter().for_each(|problem| eprintln!("{problem}"));
        return u8::from(!found.is_empty()).into();
    }
    let engine = builder.open(place).await.unwrap();
    for id in ids {
        engine.start(&saga, &id, id.clone()).await.unwrap();
    }
    std::future::pending().await
}

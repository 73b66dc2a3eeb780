//! Reading requests. All are checked before any is started.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use indexmap::IndexMap;
use sagafold::history::{Plans, load_saga};
use sagafold::store::Store;
use sagafold::{Data, Saga};
use serde::Deserialize;

use crate::Fallible;

/// One line of a requests file.
#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "an object with an id and an input")]
pub struct Request<I, S> {
    /// The saga's id.
    pub id: String,
    /// The saga's input.
    pub input: I,
    /// What the stand-in services hold beforehand, and how they behave. The saga never sees it.
    pub scene: Option<S>,
}

/// Where the requests come from.
#[derive(clap::Args)]
pub struct Source {
    /// Read the requests from this JSON Lines file [default: the sample in fixtures/]
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
    /// Make up this many requests instead
    #[arg(long, value_name = "N", conflicts_with = "requests")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    generate: Option<u32>,
}

impl Source {
    /// The requests that the flags ask for. `invent` is given a request's number, and dice.
    pub fn read<App, I: Data + PartialEq, O, S: Data + PartialEq>(
        &self,
        saga: &Saga<App, I, O>,
        sample: &str,
        seed: u64,
        invent: impl Fn(u32, &mut Rng) -> (I, S),
    ) -> Fallible<Vec<Request<I, S>>> {
        if let Some(count) = self.generate {
            let mut dice = Rng::with_seed(seed);
            let request = |number| {
                let (input, scene) = invent(number, &mut dice);
                let id = format!("{}-{seed}-{number}", saga.name());
                Request { id, input, scene: Some(scene) }
            };
            return Ok((0..count).map(request).collect());
        }
        let Some(path) = &self.requests else { return Ok(parse(saga, sample)?) };
        let requests = read_text(path).and_then(|text| parse(saga, &text));
        Ok(requests.map_err(|why| format!("{}: {why}. Nothing was started", path.display()))?)
    }
}

fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("{error}; check --requests"))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("it is not UTF-8 text; save it as UTF-8".into()),
    }
}

fn parse<App, I: Data + PartialEq, O, S: Data + PartialEq>(
    saga: &Saga<App, I, O>,
    text: &str,
) -> Result<Vec<Request<I, S>>, String> {
    let mut requests = IndexMap::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let request: Request<I, S> =
            serde_json::from_str(line).map_err(|error| malformed(number, &error))?;
        saga.check_start(&request.id, &request.input)
            .map_err(|error| format!("line {number}: {error}"))?;
        match requests.get(&request.id) {
            None => _ = requests.insert(request.id.clone(), (number, request)),
            Some((_, first)) if *first == request => {}
            Some((first, _)) => {
                return Err(format!(
                    "line {number}: the id {:?} is taken by a different request on line {first}; \
                     use a new id for a new request",
                    request.id
                ));
            }
        }
    }
    if requests.is_empty() {
        return Err("it holds no requests; check that it was saved".into());
    }
    Ok(requests.into_values().map(|(_, request)| request).collect())
}

fn malformed(line: usize, error: &serde_json::Error) -> String {
    // serde saw this line alone, so its line number would mislead.
    let column = error.column();
    let cause = error.to_string().replace(&format!(" at line 1 column {column}"), "");
    format!(
        "line {line}, column {column}: {cause:.300}; \
         write one JSON object a line, as in the sample in fixtures/"
    )
}

/// Refuses the requests if the store has one of their ids for a different request.
pub async fn check_ids<App, I: Data + PartialEq, O: Data, S>(
    store: &dyn Store,
    saga: &Saga<App, I, O>,
    requests: &[Request<I, S>],
) -> Fallible {
    let plans = Plans::default();
    for Request { id, input, .. } in requests {
        let Some(earlier) = load_saga(store, &plans, id).await? else { continue };
        if earlier.saga() != saga.name() || saga.input(&earlier)? != *input {
            return Err(format!(
                "the id {id:?} is taken by a different request in the store; \
                 use a new id for a new request. Nothing was started"
            )
            .into());
        }
    }
    Ok(())
}

//! The options that choose sagas.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sagafold::Status;
use sagafold::model::Time;
use sagafold_admin::Filter;

use crate::time;

#[derive(Args)]
#[group(id = "filter")]
pub struct Conditions {
    /// Only with one of these statuses; `open` is any that has not ended
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = statuses())]
    status: Vec<Statuses>,

    /// Only runs of this saga
    #[arg(long, value_name = "NAME")]
    saga: Option<String>,

    /// Only with this business key, or with this value under any name
    #[arg(long, value_name = "[NAME=]VALUE")]
    key: Vec<String>,

    /// Only those that this caller asked for
    #[arg(long, value_name = "WHO")]
    started_by: Option<String>,

    /// Only those started at this time or later
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Time>,

    /// Only those started before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<Time>,

    /// Only those that are paused
    #[arg(long)]
    paused: bool,
}

/// What one name stands for.
type Statuses = Vec<Status>;

fn statuses() -> impl TypedValueParser<Value = Statuses> {
    let names = Status::ALL.map(|status| &*status.to_string().leak());
    PossibleValuesParser::new(names.into_iter().chain(["open"]))
        .try_map(|name| Filter::statuses(&name))
}

impl From<Conditions> for Filter {
    fn from(
        Conditions { status, saga, key, started_by, since, until, paused }: Conditions,
    ) -> Self {
        Self { status: status.concat(), saga, key, by: started_by, since, until, paused }
    }
}

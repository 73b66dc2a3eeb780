//! `sagafold show`

use anyhow::{Result, bail};
use clap::Args;
use indicatif::HumanCount;
use sagafold::history::Custody;
use sagafold::model::{Ending, Kind, Progress};
use sagafold::{Payload, Wait};
use sagafold_projections::audit::{At, Line, Moment, StepReport, Story, excerpt, span};

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{Table, Text, count};
use crate::time;

/// How many characters of a value are shown, and how many of the things that a saga waits for.
const VALUE_CHARS: usize = 300;
const WAITS: usize = 8;

/// Tell what happened to a saga, and why it is where it is
#[derive(Args)]
#[command(after_help = "\
Examples:
  sagafold show order-17
  sagafold show order-17 --at 4                     Just after its event of version 4
  sagafold show order-17 --at \"2027-03-01 14:30\"
  sagafold show order-17 --json | jq .output        Values exactly as stored")]
pub struct Show {
    #[command(flatten)]
    saga: SagaAt,
    /// Show every event of a wide fan-out or a long series of retries, and whole values
    #[arg(long)]
    all: bool,
}

/// A saga, and a point in its history.
#[derive(Args)]
pub struct SagaAt {
    /// The saga's id
    id: String,
    /// As it was at this version or time (2027-03-01, 2027-03-01T14:30+02:00, 2h)
    #[arg(long, value_name = "VERSION|TIME", value_parser = point)]
    at: Option<At>,
}

fn point(text: &str) -> Result<At, String> {
    let time = |_| time::parse(text).map_err(|remedy| format!("{remedy}, or a version"));
    text.parse().map(At::Version).or_else(|error| time(error).map(At::Time))
}

impl SagaAt {
    pub async fn read(&self, cx: &Context) -> Result<(Story, Custody)> {
        let audit = cx.audit().await?;
        Ok((audit.show(&self.id, self.at.unwrap_or_default()).await?, audit.custody()))
    }
}

/// Fails if the story's state stops short of its events.
pub fn check(story: &Story) -> Result<()> {
    match &story.fault {
        Some(fault) => {
            bail!(Exit::Finding(format!("{fault}; the state shown is from before that")))
        }
        None => Ok(()),
    }
}

impl Show {
    pub async fn run(self, cx: &mut Context) -> Result<()> {
        let (story, custody) = self.saga.read(cx).await?;
        if cx.json {
            cx.out.json(&story)?;
            return check(&story);
        }
        let report = &story.report;
        let past = self.saga.at.map(|_| format!("  as of version {}", report.version));
        let title = Text::bold(&report.id) + "  " + report.status;
        cx.out.line(title + Text::dim(past.unwrap_or_default()))?;
        for table in [self.facts(&story, custody), steps(&story), self.timeline(&story)] {
            cx.out.line("")?;
            cx.out.table(&table)?;
        }
        check(&story)
    }

    fn facts(&self, story: &Story, custody: Custody) -> Table {
        let (mut table, report) = (Table::default(), &story.report);
        let mut fact = |name: &str, text: Option<String>| {
            text.into_iter().for_each(|text| table.row([Text::dim(name), text.into()]));
        };
        let most = if self.all { usize::MAX } else { VALUE_CHARS };
        let value = |value: &Payload| excerpt(value.as_str(), most);
        let listed = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
        let by = report.by.as_ref().map(|who| format!(" by {who}")).unwrap_or_default();
        let lasted = span(report.updated_at - report.started_at);
        let latest = if report.status.is_ended() { "Ended" } else { "Last event" };

        fact("Saga", Some(report.saga.to_string()));
        fact("Joined by", story.joined.as_ref().map(|id| format!("{id}, a duplicate start")));
        fact("Parent", report.parent.as_ref().map(|it| format!("{}, step {}", it.id, it.step)));
        fact("Keys", listed(report.keys.iter().map(|(k, v)| format!("{k}={v}")).collect()));
        fact("Started", Some(format!("{}{by}", time::shown(report.started_at))));
        fact(latest, Some(format!("{}, after {lasted}", time::shown(report.updated_at))));
        fact("Input", Some(value(&report.input)));
        fact("Output", report.output.as_ref().map(value));
        fact("Cause", report.cause.as_ref().map(|cause| excerpt(&cause.to_string(), most)));
        fact("Holds", listed(report.holds.iter().map(ToString::to_string).collect()));
        if custody == Custody::Held && !report.status.is_ended() && self.saga.at.is_none() {
            fact("Waits for", Some("`sagafold release`: this store is a copy, and is held".into()));
        }
        // What needs a person comes first.
        let mut waits: Vec<_> = report.waits.iter().collect();
        waits.sort_by_key(|wait| !matches!(wait, Wait::Operator { .. } | Wait::Deploy { .. }));
        let shown = if self.all { waits.len() } else { WAITS.min(waits.len()) };
        for wait in &waits[..shown] {
            fact("Waits for", Some(excerpt(&wait.to_string(), most)));
        }
        fact("", (shown < waits.len()).then(|| "and more".into()));
        table
    }

    fn timeline(&self, story: &Story) -> Table {
        let mut table = Table::new(["#", "TIME", "STEP", "WHAT HAPPENED"]).numbers([0]);
        let lines = match self.all {
            true => story.timeline.iter().map(Line::Shown).collect(),
            false => story.abridged(),
        };
        let (mut day, nothing) = (story.report.started_at.date_naive(), Text::default);
        for line in lines {
            let moment = match line {
                Line::Shown(moment) => moment,
                Line::LeftOut(moments) => {
                    let note =
                        format!("{} like these (--all)", count(moments.len() as u64, "event"));
                    table.row([Text::dim("…"), nothing(), nothing(), Text::dim(note)]);
                    continue;
                }
            };
            let (version, time) = (moment.record.version, moment.record.time);
            if std::mem::replace(&mut day, time.date_naive()) != day {
                table.row([nothing(), Text::bold(day)]);
            }
            let clock = Text::dim(time.format("%T%.3f"));
            table.row([Text::dim(version), clock, step_of(moment).into(), moment.into()]);
        }
        table
    }
}

/// The step that an event is about, as in `refund[3]`.
pub fn step_of(moment: &Moment) -> String {
    match moment.target() {
        Some((step, Some(item))) => format!("{step}[{item}]"),
        Some((step, None)) => step.to_string(),
        None => String::new(),
    }
}

fn steps(Story { report, state, .. }: &Story) -> Table {
    let mut table = Table::new(["STEP", "STATE", "NOTES"]);
    let steps = report.steps.iter().zip(state.steps());
    // The end of a lock is the engine's own step, and the timeline shows when it let go.
    for (step, _) in steps.filter(|(_, step)| !matches!(step.node().kind, Kind::Unlock(_))) {
        let goes_no_further = report.status.is_ended() || report.cause.is_some();
        let progress = match step.progress {
            Progress::Pending if goes_no_further => Text::dim("not reached"),
            progress => progress.into(),
        };
        table.row([step.step.as_str().into(), progress, notes(step).into()]);
    }
    table
}

fn notes(step: &StepReport) -> String {
    let mut notes = Vec::new();
    notes.extend(match step.ending {
        Some(Ending::Pivot | Ending::UntilDone) => Some("point of no return".to_owned()),
        Some(Ending::OnCommit) => Some("on commit".to_owned()),
        _ => None,
    });
    let tasks = step.items.as_ref().map_or(1, |items| items.values().sum());
    if let Some(items) = step.items.as_ref().filter(|_| step.progress != Progress::Skipped) {
        let counts: Vec<_> =
            items.iter().map(|(state, &n)| format!("{} {state}", HumanCount(n))).collect();
        notes.extend(
            (tasks > 0).then(|| format!("{}: {}", count(tasks, "item"), counts.join(", "))),
        );
    }
    notes.extend(step.child.iter().map(|child| format!("child {child}")));
    notes.extend((step.attempts > tasks).then(|| count(step.attempts, "attempt")));
    let undoings = step.compensation_attempts;
    notes.extend((undoings > tasks).then(|| format!("{} to undo", count(undoings, "attempt"))));
    notes.extend(step.in_doubt.then(|| "may have taken effect".to_owned()));
    notes.join("; ")
}

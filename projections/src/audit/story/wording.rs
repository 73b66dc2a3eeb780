//! Events in words.

use chrono::TimeDelta;
use sagafold::history::saga_id;
use sagafold::model::data::{Finding, Rollback, Setback, Started};
use sagafold::model::{Event, Note, Time};
use sagafold::{FailureKind, Op, Payload};

use super::Moment;

/// How many characters of a value a summary quotes.
const QUOTED: usize = 80;

/// The first `most` characters of a text, and its size if there was more.
pub fn excerpt(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}… ({} bytes)", &text[..end], text.len()),
        None => text.into(),
    }
}

/// A length of time, as exactly as people care: `340µs`, `12ms`, `2.5s`, `4m 10s`, `3d 4h`.
pub fn span(length: TimeDelta) -> String {
    // Workers' clocks can disagree.
    let length = length.max(TimeDelta::zero());
    match (length.num_seconds(), length.subsec_micros()) {
        (0, micros @ ..1000) => format!("{micros}µs"),
        (0, micros) => format!("{}ms", micros / 1000),
        (seconds @ ..60, micros) => format!("{seconds}.{}s", micros / 100_000),
        (seconds @ ..3600, _) => format!("{}m {}s", seconds / 60, seconds % 60),
        (seconds @ ..86_400, _) => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        (seconds, _) => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub(super) fn summary(Moment { record, event, call, took }: &Moment) -> String {
    use Event::*;
    let Some(event) = event else {
        let unreadable = if saga_id(&record.stream).is_some() { "unreadable " } else { "" };
        let data = excerpt(&String::from_utf8_lossy(&record.data), QUOTED);
        return format!("{unreadable}{}: {data}", record.kind);
    };
    let until = |time: Time| span(time - record.time);
    let attempt = part(call.filter(|(_, n)| *n > 1), |(_, n)| format!(" (attempt {n})"));
    let [within, after] =
        ["in", "after"].map(|word| part(*took, |it| format!(" {word} {}", span(it))));
    let failed = |what, setback| format!("{what}{}", failure(setback, &after, record.time));
    match event {
        SagaStarted(start) => started(start, record.time),
        StartJoined(join) => format!("a duplicate start, joined to saga {}", join.into),
        StepStarted(it) => match &it.child {
            Some(child) => format!("child saga {child} started{attempt}"),
            None => format!("called{attempt}"),
        },
        StepCompleted(it) if matches!(call, Some((Op::Lookup, _))) => {
            format!("found done by its lookup{}", value(&it.output))
        }
        StepCompleted(it) => format!("done{within}{}", value(&it.output)),
        StepFailed(setback) => failed("", setback),
        OutputPart(it) => format!("part {} of its output{}", it.part + 1, value(&it.output)),
        LookupStarted(_) => format!("looking for its result{attempt}"),
        LookupMissed(it) => {
            format!("not found{}", part(it.poll_at, |at| format!("; next look in {}", until(at))))
        }
        LookupFailed(setback) => failed("lookup: ", setback),
        CompensationStarted(_) => format!("undoing{attempt}"),
        Compensated(_) => format!("undone{within}"),
        CompensationFailed(setback) => failed("undo: ", setback),
        Decided(it) if it.output.as_str() == "null" => "passed".into(),
        Decided(it) => format!("decided{}", value(&it.output)),
        FinishedEarly(it) => format!("finished the saga early{}", value(&it.output)),
        WaitStarted(timer) => format!("waiting, for at most {}", until(timer.until)),
        WaitEnded(_) => format!("wait over{after}"),
        SignalReceived(it) => {
            let sender = it
                .sender
                .as_deref()
                .into_iter()
                .map(|Note { by, why, .. }| format!(" from {by} ({why})"));
            let sender: String = sender.collect();
            format!("signal {} ({}) came{sender}{}", it.signal, it.id, value(&it.value))
        }
        LockRequested(it) => {
            format!("asked for the lock on {}", excerpt(&it.keys.join(", "), QUOTED))
        }
        LockGranted(_) => format!("got the lock{after}"),
        LockReleased(_) => "let go of the lock".into(),
        ChildEnded(_) => "child saga ended".into(),
        StepBlocked(it) => format!("blocked: {}", it.why),
        CancelRequested(note) => acted(note, "cancelled the saga"),
        RetryRequested(note) => acted(note, "asked for a retry now"),
        ResolveRequested(finding) => resolved(finding),
        AbandonRequested(note) => acted(note, "gave the saga up"),
        SagaPaused(note) => acted(note, "paused the saga"),
        SagaResumed(note) => acted(note, "resumed the saga"),
        SagaAdopted(it) => format!("taken over by worker {}", it.worker),
        RollbackStarted(Rollback { cause, .. }) => format!("rolling back: {cause}"),
        SagaPrepared(_) => "succeeded; its parent decides whether it commits".into(),
        SagaCommitted(_) => "saga committed".into(),
        SagaCompleted(_) => "saga completed".into(),
        SagaCompensated(_) => "saga compensated".into(),
        SagaAbandoned(note) => format!("saga abandoned, for {} to settle", note.by),
        other => other.kind().into(),
    }
}

fn part<T>(fact: Option<T>, words: impl FnOnce(T) -> String) -> String {
    fact.map(words).unwrap_or_default()
}

fn value(value: &Payload) -> String {
    let worth_quoting = Some(value.as_str()).filter(|json| *json != "null");
    part(worth_quoting, |json| format!(": {}", excerpt(json, QUOTED)))
}

fn started(start: &Started, now: Time) -> String {
    let parent = start.parent.as_ref().map(|parent| &parent.id);
    let by = part(start.by.as_ref().or(parent), |who| format!(" by {who}"));
    let delay = part(start.not_before, |time| format!(", to begin in {}", span(time - now)));
    let deadline = part(start.deadline, |time| format!(", with {} to finish", span(time - now)));
    format!("{} started{by}{delay}{deadline}{}", start.saga, value(&start.input))
}

fn failure(setback: &Setback, after: &str, now: Time) -> String {
    let Setback { kind, message, reason, retry_at, stuck, .. } = setback;
    // The time until a restart is not the call's.
    let after = if *kind == FailureKind::Interrupted { "" } else { after };
    let message = part(Some(message).filter(|it| !it.is_empty()), |it| format!(": {it}"));
    let reason = part(reason.as_ref(), value);
    let next = match (retry_at, stuck) {
        (Some(at), false) if *at <= now => "; next try at once".into(),
        (Some(at), false) => format!("; next try in {}", span(*at - now)),
        (Some(at), true) => format!("; stuck, next try in {}", span(*at - now)),
        (None, true) => "; stuck until an operator acts".into(),
        (None, false) if kind.is_retryable() => "; given up".into(),
        (None, false) => String::new(),
    };
    format!("{kind}{after}{}{reason}{next}", excerpt(&message, 3 * QUOTED))
}

fn acted(Note { by, why, .. }: &Note, deed: &str) -> String {
    format!("{by} {deed}: {why}")
}

fn resolved(Finding { compensation, done, output, by, why, .. }: &Finding) -> String {
    let not = if *done { "" } else { "not " };
    let what = if *compensation { "undone" } else { "done" };
    format!("{by} resolved it as {not}{what} ({why}){}", value(output))
}

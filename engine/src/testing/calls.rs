//! Faults in calls. Each is one that a real network or an honest participant could produce.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;

use futures_util::FutureExt;

use super::Fault;
use super::notebook::Notebook;
use super::stage::Stage;
use crate::define::Handler;
use crate::model::{Ending, Failure, FailureKind, Label, Op, Reply};
use crate::runtime::describe_panic;
use crate::runtime::probe::Function;
use crate::{CallInfo, Name, StepError};

/// A call that the world itself has failed this often in a row is taken never to succeed.
const HOPELESS: u32 = 1000;

/// The longest outage, for a step that is allowed more attempts than are worth playing.
const LONGEST_OUTAGE: u32 = 100;

/// The message, or the reason, of every failure that the kit makes.
const FORCED: &str = "forced by the test kit";

pub(super) fn is_forced(failure: &Failure) -> bool {
    failure.message == FORCED || failure.reason::<String>().is_some_and(|it| it == FORCED)
}

/// What has passed between the engine and the world under one key.
#[derive(Default)]
pub(super) struct Line {
    /// A forced rejection stands.
    pub is_refused: bool,
    /// Attempts that an outage has yet to swallow.
    outage: u32,
    /// The world has seen the call, or will.
    was_sent: bool,
    /// Attempts that the world did not turn away.
    effects: u32,
    was_done: bool,
    failures: u32,
    /// Attempts that are still on their way.
    late: Vec<Function>,
}

/// One attempt, on its way from the engine to the world.
pub(super) struct Attempt {
    stage: Arc<Stage>,
    call: CallInfo,
    /// Its saga's id and its name: `step`, `step[item]`, `undo step` or `find step`.
    key: (Name, String),
    ending: Option<Ending>,
    consistent: bool,
    attempts: u32,
}

impl Attempt {
    pub fn new(stage: Arc<Stage>, call: CallInfo, handler: &Handler) -> Self {
        let (key, attempts) = (key(&call, call.op), handler.settings.retry_of(call.op).attempts);
        let (ending, consistent) = (handler.node.ending, handler.node.consistent);
        Self { stage, call, key, ending, consistent, attempts }
    }

    pub async fn make(self, [call, copy]: [Function; 2]) -> Reply {
        let lost = || StepError::unknown(FORCED).into();
        match self.choose() {
            None => self.deliver(call).await,
            Some(Fault::Rejected) => StepError::reject(FORCED).into(),
            Some(Fault::ReplyLost) => {
                self.deliver(call).await;
                lost()
            }
            Some(Fault::Repeated) => {
                let reply = self.deliver(call).await;
                if matches!(reply, Reply::Done(_)) {
                    arrive(&self.stage, &self.key, " arrives again", copy).await;
                }
                reply
            }
            Some(Fault::Late) => {
                self.line(&mut self.stage.notebook.lock()).late.push(call);
                lost()
            }
            Some(_) => lost(),
        }
    }

    fn line<'a>(&self, notebook: &'a mut Notebook) -> &'a mut Line {
        notebook.lines.entry(self.key.clone()).or_default()
    }

    fn choose(&self) -> Option<Fault> {
        use Fault::*;
        let notebook = &mut *self.stage.notebook.lock();
        let line = self.line(notebook);
        if line.outage > 0 {
            line.outage -= 1;
            return Some(Outage);
        }
        if line.is_refused {
            notebook.tell(&self.key.0, format_args!("{} is rejected again", self.key.1));
            return Some(Rejected);
        }
        let all = [Rejected, RequestLost, ReplyLost, Repeated, Late, Outage];
        let possible = match self.call.op {
            // A lookup changes nothing, so all that can go wrong is that it has no answer.
            Op::Lookup => &[RequestLost, Outage],
            // The participant has promised not to go back on its first answer.
            _ if self.consistent && line.was_sent => &all[1..],
            _ => &all[..],
        };
        let (id, name) = &self.key;
        let fault =
            notebook.choose(id, Some(&self.call.step), std::slice::from_ref(name), possible);
        let line = self.line(notebook);
        match fault {
            Some(Rejected) => line.is_refused = true,
            Some(Outage) => line.outage = self.attempts.min(LONGEST_OUTAGE) - 1,
            Some(RequestLost) => {}
            _ => line.was_sent = true,
        }
        fault
    }

    async fn deliver(&self, call: Function) -> Reply {
        // Counted first, since a timeout or a crash may drop the call midway.
        {
            let notebook = &mut *self.stage.notebook.lock();
            let line = self.line(notebook);
            (line.effects, line.failures) = (line.effects + 1, line.failures + 1);
            if line.failures > HOPELESS {
                let problem = format_args!("{} still fails after {HOPELESS} attempts", self.key.1);
                notebook.blame(&self.key.0, problem);
                notebook.hopeless = true;
            }
        }
        let reply = arrive(&self.stage, &self.key, "", call).await;
        self.judge(&reply, &mut self.stage.notebook.lock());
        if self.call.op == Op::Compensate && matches!(reply, Reply::Done(_)) {
            let action = key(&self.call, Op::Action);
            land_late_calls(&self.stage, |key| *key == action).await;
        }
        reply
    }

    /// A rejection may rightly leave a saga to an operator, but not one that a mere repeat drew.
    fn judge(&self, reply: &Reply, notebook: &mut Notebook) {
        let action = notebook.lines.get(&key(&self.call, Op::Action));
        let undoes_nothing = action.is_none_or(|action| action.effects == 0);
        let line = self.line(notebook);
        let Reply::Failed(failure, _) = reply else {
            (line.was_done, line.failures) = (true, 0);
            return;
        };
        line.effects -= u32::from(!failure.kind.leaves_doubt());
        let problem = match (self.call.op, self.ending) {
            _ if failure.kind != FailureKind::Rejected => return,
            (Op::Compensate | Op::Commit, _) | (Op::Action, Some(Ending::UntilDone))
                if line.was_done =>
            {
                "was done, and its repeat is rejected; answer a repeat as done"
            }
            (Op::Compensate, _) if undoes_nothing => {
                "is rejected when its action never took effect; with nothing to undo, succeed"
            }
            _ => return,
        };
        notebook.blame(&self.key.0, format_args!("{} {problem}", self.key.1));
    }
}

fn key(call: &CallInfo, op: Op) -> (Name, String) {
    let verb = match op {
        Op::Compensate => "undo ",
        Op::Lookup => "find ",
        Op::Action | Op::Commit => "",
    };
    (call.saga_id.clone(), format!("{verb}{}", Label(&call.step, call.item)))
}

/// Runs the application's code, and tells how it went.
async fn arrive(stage: &Stage, (id, name): &(Name, String), how: &str, call: Function) -> Reply {
    let reply = AssertUnwindSafe(call).catch_unwind().await;
    let mut notebook = stage.notebook.lock();
    let reply = reply.unwrap_or_else(|panic| {
        notebook.blame(id, format_args!("{name}: {}", describe_panic(&*panic)));
        resume_unwind(panic)
    });
    match &reply {
        Reply::Done(_) => notebook.tell(id, format_args!("{name}{how}: done")),
        Reply::Missing => notebook.tell(id, format_args!("{name}{how}: nothing found")),
        Reply::Failed(failure, _) => notebook.tell(id, format_args!("{name}{how}: {failure}")),
    }
    reply
}

/// Lets the calls that were held up on these lines arrive. Nobody hears their answers.
pub(super) async fn land_late_calls(stage: &Stage, on: impl Fn(&(Name, String)) -> bool) {
    let next = || {
        let lines = &mut stage.notebook.lock().lines;
        let mut lines = lines.iter_mut().filter(|(key, _)| on(key));
        lines.find_map(|(key, line)| Some((key.clone(), line.late.pop()?)))
    };
    while let Some((key, call)) = next() {
        arrive(stage, &key, " arrives late", call).await;
    }
}

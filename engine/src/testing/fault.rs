//! What can go wrong, and the choice of where it does.

use std::collections::HashMap;

use fastrand::Rng;

/// A retry or a poll repeats one point. Past this many times it has nothing new to show.
const REPEATS: u32 = 3;

/// The most faults in one random run.
const RANDOM_FAULTS: usize = 8;

/// Something that goes wrong with a call, or around an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The call does nothing and is rejected, as are its repeats until an operator retries it.
    Rejected,
    /// The call does nothing, and the engine cannot tell.
    RequestLost,
    /// The call is made, and the engine never hears its answer.
    ReplyLost,
    /// The call is done, and then arrives a second time.
    Repeated,
    /// The engine gives the call up for lost. It arrives after its compensation, or else at the end.
    Late,
    /// Every request is lost until the step is out of attempts.
    Outage,
    /// The process dies just before the append, and restarts.
    CrashBefore,
    /// The process dies just after the append, and restarts.
    CrashAfter,
    /// Someone cancels the saga, or a child's root, just after the append.
    Cancel,
}

impl Fault {
    pub(super) fn strikes_appends(self) -> bool {
        matches!(self, Self::CrashBefore | Self::CrashAfter | Self::Cancel)
    }

    /// The fault in plain words, at the call or event named `what`.
    pub(super) fn tell(self, what: &str) -> String {
        match self {
            Self::Rejected => format!("{what} is rejected"),
            Self::RequestLost => format!("{what} is lost on its way"),
            Self::ReplyLost => format!("{what} arrives, but its reply is lost"),
            Self::Repeated => format!("{what} arrives twice"),
            Self::Late => format!("{what} is held up on its way, and given up for lost"),
            Self::Outage => format!("{what} is lost on its way until its attempts run out"),
            Self::CrashBefore => format!("the process dies just before storing {what}"),
            Self::CrashAfter => format!("the process dies just after storing {what}"),
            Self::Cancel => format!("a cancel comes just after {what}"),
        }
    }
}

/// Faults in order, each with the name of its point, such as `order-1: undo hold #2`.
pub(super) type Schedule = Vec<(Fault, String)>;

/// A call or an append, as a place for a fault.
pub(super) struct Point<'a> {
    pub saga: &'a str,
    pub step: Option<&'a str>,
    /// The call, or each event of the append. The last one names the point.
    pub names: &'a [String],
    /// The faults that could really happen here.
    pub possible: &'a [Fault],
}

/// Decides the faults of one run, and remembers what else it could have decided.
#[derive(Default)]
pub(super) struct Chooser {
    /// Faults that are due at exact points.
    pub planned: Schedule,
    /// Faults that are due at the next call or event of some name, in any saga.
    pub ordered: Schedule,
    /// The source of random faults, and the chance of one at each point.
    random: Option<(Rng, f64)>,
    /// Faults to leave out, at one step or at all.
    pub spared: Vec<(Fault, Option<String>)>,
    pub struck: Schedule,
    /// The faults that could have followed the last that struck.
    pub untried: Schedule,
    pub points: usize,
    visits: HashMap<String, u32>,
}

impl Chooser {
    pub fn following(planned: Schedule) -> Self {
        Self { planned, ..Self::default() }
    }

    pub fn at_random(rng: Rng, chance: f64) -> Self {
        Self { random: Some((rng, chance)), ..Self::default() }
    }

    pub fn choose(&mut self, point: Point) -> Option<Fault> {
        let place = format!("{}: {}", point.saga, point.names.last()?);
        let visits = self.visits.entry(place.clone()).or_default();
        *visits += 1;
        let (is_fresh, name) = (*visits <= REPEATS, format!("{place} #{visits}"));
        let is_spared = |fault: &Fault| {
            let covers = |step: &Option<String>| step.is_none() || step.as_deref() == point.step;
            self.spared.iter().any(|(spared, step)| spared == fault && covers(step))
        };
        let open: Vec<_> =
            point.possible.iter().copied().filter(|it| is_fresh && !is_spared(it)).collect();
        self.points += usize::from(!open.is_empty());

        let is_named = |wanted: &str| {
            let whole_step = |name: &str| name.rsplit_once('[').is_some_and(|it| it.0 == wanted);
            point.names.iter().any(|name| name == wanted || whole_step(name))
        };
        let fault = take(&mut self.planned, point.possible, |wanted| wanted == name)
            .or_else(|| take(&mut self.ordered, point.possible, is_named))
            .or_else(|| {
                let (rng, chance) = self.random.as_mut()?;
                let strikes = self.struck.len() < RANDOM_FAULTS && rng.f64() < *chance;
                rng.choice(&open).copied().filter(|_| strikes)
            });
        match fault {
            Some(fault) => {
                self.struck.push((fault, name));
                self.untried.clear();
            }
            None => self.untried.extend(open.into_iter().map(|fault| (fault, name.clone()))),
        }
        fault
    }
}

fn take(from: &mut Schedule, possible: &[Fault], is_here: impl Fn(&str) -> bool) -> Option<Fault> {
    let index = from.iter().position(|(fault, at)| possible.contains(fault) && is_here(at))?;
    Some(from.remove(index).0)
}

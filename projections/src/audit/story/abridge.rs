//! Cutting a long timeline down to what a person wants to read.

use foldhash::{HashMap, HashSet};
use sagafold::model::Event;

use super::{Moment, Story, Tone};

/// A fan-out of up to this many items is shown whole.
const NARROW: usize = 12;
/// How many are shown of the first, and again of the last: of items, failed items and attempts.
const AT_EACH_END: usize = 3;

/// A line of an abridged timeline.
#[derive(Clone, Copy, Debug)]
pub enum Line<'a> {
    /// An event.
    Shown(&'a Moment),
    /// Events in a row that are much like others which are shown.
    LeftOut(&'a [Moment]),
}

impl Story {
    /// The timeline without the middle of a wide fan-out or of a long series of attempts.
    ///
    /// It keeps whatever an operator did, and the item that caused a rollback.
    pub fn abridged(&self) -> Vec<Line<'_>> {
        let items = self.notable_items();
        let mut last_attempts = HashMap::default();
        for moment in &self.timeline {
            if let (Some(target), Some((op, attempt @ 2..))) = (moment.target(), moment.call) {
                last_attempts.insert((target, op), attempt);
            }
        }
        let is_shown = |moment: &Moment| {
            let Some(target @ (step, item)) = moment.target() else { return true };
            let is_notable = |(op, attempt): (_, u32)| {
                let last = last_attempts.get(&(target, op)).map_or(1, |&last| last as usize);
                is_at_an_end(attempt as usize - 1, last)
            };
            item.is_none_or(|item| items.contains(&(step.as_str(), item)))
                && moment.call.is_none_or(is_notable)
        };
        let shown: Vec<_> = self.timeline.iter().map(is_shown).collect();
        let (mut lines, mut rest) = (Vec::new(), &self.timeline[..]);
        for run in shown.chunk_by(|a, b| a == b) {
            let moments = rest.split_off(..run.len()).unwrap_or_default();
            match run {
                [false, _, _, ..] => lines.push(Line::LeftOut(moments)),
                _ => lines.extend(moments.iter().map(Line::Shown)),
            }
        }
        lines
    }

    fn notable_items(&self) -> HashSet<(&str, u32)> {
        let mut notable = HashSet::default();
        for step in self.state.steps() {
            let count = step.tasks().len();
            let items = (0..count).filter(|&item| count <= NARROW || is_at_an_end(item, count));
            notable.extend(items.map(|item| (step.node().name.as_str(), item as u32)));
        }
        let (mut setbacks, mut troubles) = (Vec::new(), Vec::new());
        for moment in &self.timeline {
            let Some((step, Some(item))) = moment.target() else { continue };
            let item = (step.as_str(), item);
            match (moment.tone(), &moment.event) {
                (Tone::Intervention, _) | (_, Some(Event::RollbackStarted(_))) => {
                    notable.insert(item);
                }
                (Tone::Setback, _) => setbacks.push(item),
                (Tone::Trouble, _) => troubles.push(item),
                _ => {}
            }
        }
        for failed in [setbacks, troubles] {
            let ends = (0..failed.len()).filter(|&at| is_at_an_end(at, failed.len()));
            notable.extend(ends.map(|at| failed[at]));
        }
        notable
    }
}

fn is_at_an_end(index: usize, count: usize) -> bool {
    index < AT_EACH_END || index + AT_EACH_END >= count
}

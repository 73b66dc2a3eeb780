//! The states that a replay keeps in memory.

use foldhash::HashMap;
use sagafold::Name;
use sagafold::history::{Entry, HistoryError};

/// How many states are kept. One of four steps takes about 2 kB. Tests keep few, so that they
/// also read states back.
const MOST: usize = if cfg!(test) { 2 } else { 40_000 };

/// A stream's events so far, or the first that could not be folded.
pub(super) type Folded = Result<Entry, Box<HistoryError>>;

/// Open sagas by stream, one of them in focus. The events of one append follow each other, so
/// most records are about the saga that the one before was about.
#[derive(Default)]
pub(super) struct Residents {
    places: HashMap<Name, usize>,
    slots: Vec<Option<(Name, Folded)>>,
    free: Vec<usize>,
    focus: usize,
}

impl Residents {
    /// Puts a stream in focus, and says whether it is here.
    pub fn focus(&mut self, stream: &Name) -> bool {
        if matches!(self.slots.get(self.focus), Some(Some((name, _))) if name == stream) {
            return true;
        }
        self.places.get(stream).map(|&place| self.focus = place).is_some()
    }

    /// Adds a stream, in focus.
    pub fn admit(&mut self, stream: &Name, folded: Folded) {
        if self.places.len() == MOST {
            self.focus = fastrand::usize(..MOST);
            self.dismiss_focused();
        }
        self.focus = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[self.focus] = Some((stream.clone(), folded));
        self.places.insert(stream.clone(), self.focus);
    }

    pub fn focused(&mut self) -> &mut Folded {
        &mut self.slots[self.focus].as_mut().expect("a stream is in focus").1
    }

    pub fn dismiss_focused(&mut self) {
        if let Some((stream, _)) = self.slots[self.focus].take() {
            self.places.remove(&stream);
            self.free.push(self.focus);
        }
    }
}

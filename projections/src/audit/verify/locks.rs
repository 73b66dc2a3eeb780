//! Locks, checked across sagas in the order of the global log.

use foldhash::HashSet;
use sagafold::Name;
use sagafold::model::{Event, LockQueue};

#[derive(Default)]
pub struct Locks {
    pub queue: LockQueue,
    granted: HashSet<Name>,
}

impl Locks {
    /// Folds in an event of the saga `id`. An `Err` says what is wrong with it.
    pub fn add(&mut self, id: &str, version: u64, event: &Event) -> Result<(), String> {
        match event {
            Event::LockRequested(request) => {
                self.queue.request(&id.into(), version, request.keys.clone());
            }
            Event::LockGranted(_) => {
                self.granted.insert(id.into());
                match self.queue.ahead_of(id) {
                    Some(other) if self.granted.contains(other) => {
                        return Err(format!("it took a lock that saga {other:?} was holding"));
                    }
                    Some(other) => {
                        return Err(format!("it took a lock that saga {other:?} asked for first"));
                    }
                    None => {}
                }
            }
            Event::LockReleased(_) => self.release(id),
            _ => {}
        }
        Ok(())
    }

    pub fn release(&mut self, id: &str) {
        self.queue.release(id);
        self.granted.remove(id);
    }
}

//! The queue for locks across all sagas: a fold over lock events in global order.

use std::collections::{BTreeMap, HashMap};

use crate::Name;

/// The live lock requests, in the order of the global log.
#[derive(Debug, Default)]
pub struct LockQueue {
    tickets: u64,
    requests: HashMap<Name, Request>,
    /// For each key, the sagas that asked for it, by ticket.
    lines: HashMap<Name, BTreeMap<u64, Name>>,
}

#[derive(Debug)]
struct Request {
    ticket: u64,
    version: u64,
    keys: Vec<Name>,
}

/// Where a request stands.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Standing {
    /// The queue has not read that far in the log.
    Unseen,
    Behind(Name),
    First,
}

impl LockQueue {
    /// Adds the request that saga `id` made at that version of its stream.
    pub fn request(&mut self, id: &Name, version: u64, keys: Vec<Name>) {
        self.release(id);
        self.tickets += 1;
        for key in &keys {
            self.lines.entry(key.clone()).or_default().insert(self.tickets, id.clone());
        }
        self.requests.insert(id.clone(), Request { ticket: self.tickets, version, keys });
    }

    /// Removes a saga's request, and returns the sagas that now have nobody ahead of them.
    pub fn release(&mut self, id: &str) -> Vec<Name> {
        let Some(request) = self.requests.remove(id) else { return Vec::new() };
        let mut promoted = Vec::new();
        for key in &request.keys {
            let Some(line) = self.lines.get_mut(key) else { continue };
            line.remove(&request.ticket);
            match line.first_key_value() {
                Some((&ticket, next)) if ticket > request.ticket => promoted.push(next.clone()),
                Some(_) => {}
                None => _ = self.lines.remove(key),
            }
        }
        promoted.retain(|next| self.ahead_of(next).is_none());
        promoted
    }

    /// The earliest saga whose live request shares a key with this saga's and came before it.
    pub fn ahead_of(&self, id: &str) -> Option<&Name> {
        let request = self.requests.get(id)?;
        let firsts = request.keys.iter().filter_map(|key| self.lines.get(key)?.first_key_value());
        firsts.min().filter(|(ticket, _)| **ticket < request.ticket).map(|(_, first)| first)
    }

    /// Whether a saga has a live request.
    pub fn contains(&self, id: &str) -> bool {
        self.requests.contains_key(id)
    }

    /// Every saga with a live request, in order.
    pub fn sagas(&self) -> Vec<&Name> {
        let mut sagas: Vec<_> = self.requests.keys().collect();
        sagas.sort_by_cached_key(|id| self.requests[*id].ticket);
        sagas
    }

    pub(crate) fn standing(&self, id: &str, version: u64) -> Standing {
        if self.requests.get(id).is_none_or(|request| request.version != version) {
            return Standing::Unseen;
        }
        self.ahead_of(id).cloned().map_or(Standing::First, Standing::Behind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_for_several_keys_is_not_overtaken() {
        let mut queue = LockQueue::default();
        for (id, keys) in [("a", &["x"][..]), ("b", &["x", "y"]), ("c", &["y"])] {
            queue.request(&id.into(), 1, keys.iter().copied().map(Name::from).collect());
        }
        assert_eq!(queue.standing("c", 1), Standing::Behind("b".into()));
        queue.request(&"d".into(), 1, vec!["x".into()]);
        assert_eq!(queue.sagas(), ["a", "b", "c", "d"]);
        assert!(queue.release("d").is_empty());
        assert_eq!(queue.release("a"), ["b"]);
        assert_eq!(queue.release("b"), ["c"]);
        assert_eq!(queue.standing("c", 1), Standing::First);
        assert_eq!(queue.standing("c", 5), Standing::Unseen);
    }
}

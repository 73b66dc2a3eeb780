//! Choosing the sagas of a partial export.

use foldhash::{HashMap, HashSet};
use sagafold::history::{NAMESPACE_STREAM, PLAN_PREFIX, saga_id};
use sagafold::model::{State, Time};
use sagafold::store::Record;
use sagafold::{Name, Status};

use crate::audit::{Audit, AuditError};
use crate::replay::Seen;

/// Which sagas to export: those that meet every condition that is set. The default is the whole log.
///
/// A saga comes with all its events, its relatives and the starts that joined it, and the export
/// with the plans and the namespace. So a part can be read and verified like the whole.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Selection {
    /// It has one of these ids, each of which must exist.
    pub ids: Vec<Name>,
    /// It has one of these names.
    pub sagas: Vec<Name>,
    /// It has one of these statuses.
    pub statuses: Vec<Status>,
    /// It has all these business keys, each a name and a value.
    pub keys: Vec<(Name, Name)>,
    /// It started at or after this time.
    pub since: Option<Time>,
    /// It started before this time.
    pub until: Option<Time>,
}

/// The sagas that a selection came to.
#[derive(Default)]
pub(super) struct Chosen {
    /// How many events the log held then.
    pub as_of: u64,
    /// The root of each chosen family.
    roots: HashSet<Name>,
    /// The root of each child, and of each start that was joined to a saga.
    root_of: HashMap<Name, Name>,
}

impl Chosen {
    pub fn has(&self, Record { stream, .. }: &Record) -> bool {
        match saga_id(stream) {
            Some(id) => self.roots.contains(self.root(id)),
            None => stream == NAMESPACE_STREAM || stream.starts_with(PLAN_PREFIX),
        }
    }

    fn root<'a>(&'a self, id: &'a str) -> &'a str {
        self.root_of.get(id).map_or(id, Name::as_str)
    }

    fn attach(&mut self, id: &str, relative: &str) {
        self.root_of.insert(id.into(), self.root(relative).into());
    }
}

impl Selection {
    /// `None` stands for the whole log.
    pub(super) async fn choose(&self, audit: &Audit) -> Result<Option<Chosen>, AuditError> {
        if *self == Self::default() {
            return Ok(None);
        }
        let by_id_alone = *self == Self { ids: self.ids.clone(), ..Self::default() };
        let mut unseen: HashSet<&str> = self.ids.iter().map(Name::as_str).collect();
        let (mut chosen, mut matching) = (Chosen::default(), HashSet::<Name>::default());
        let mut joined = HashMap::<Name, Name>::default();
        let pass = audit.replay("Choosing", |record, seen| {
            let Some(id) = saga_id(&record.stream) else { return };
            let named = unseen.remove(id);
            match seen {
                Seen::Saga { state, .. } if record.version == 0 || !self.statuses.is_empty() => {
                    state.start().parent.iter().for_each(|parent| chosen.attach(id, &parent.id));
                    if !by_id_alone {
                        _ = match self.admits(state) {
                            true => matching.insert(state.id().clone()),
                            false => matching.remove(id),
                        };
                    }
                }
                Seen::Joined(join) => {
                    chosen.attach(id, &join.into);
                    joined.extend(named.then(|| (id.into(), join.into.clone())));
                }
                _ => {}
            }
        });
        chosen.as_of = pass.await?;
        if let Some(id) = self.ids.iter().find(|id| unseen.contains(id.as_str())) {
            return Err(AuditError::NotFound(id.clone()));
        }
        if !self.ids.is_empty() {
            let named = self.ids.iter().map(|id| joined.get(id).unwrap_or(id));
            matching = named.filter(|id| by_id_alone || matching.contains(*id)).cloned().collect();
        }
        chosen.roots = matching.iter().map(|id| chosen.root(id).into()).collect();
        Ok(Some(chosen))
    }

    /// Every condition but the ids.
    fn admits(&self, state: &State) -> bool {
        (self.sagas.is_empty() || self.sagas.contains(state.saga()))
            && (self.statuses.is_empty() || self.statuses.contains(&state.status()))
            && self.keys.iter().all(|(name, value)| state.start().keys.get(name) == Some(value))
            && self.since.is_none_or(|since| since <= state.started_at())
            && self.until.is_none_or(|until| state.started_at() < until)
    }
}

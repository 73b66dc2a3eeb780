//! The identity of a call, as a participant sees it.

use sagafold::Name;

/// What a call asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Action,
    Compensate,
    Lookup,
    Commit,
}

#[cfg(feature = "axum")]
impl Op {
    pub const ALL: [Self; 4] = [Self::Action, Self::Compensate, Self::Lookup, Self::Commit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Action => "action",
            Self::Compensate => "compensate",
            Self::Lookup => "lookup",
            Self::Commit => "commit",
        }
    }
}

/// Which call this is: what it asks for, the action that it concerns, and the saga that sent it.
///
/// Make one from a step's `Cx` with `Call::from(&cx)`, or take one as an axum extractor. It
/// remembers its operation, so a compensation that is wired to an action's handler is an error
/// and not a second debit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub(crate) op: Op,
    pub(crate) action_key: Name,
    pub(crate) saga_id: Option<Name>,
}

impl Call {
    fn new(op: Op, action_key: &str) -> Self {
        Self { op, action_key: action_key.into(), saga_id: None }
    }

    /// The action with this key.
    pub fn action(key: &str) -> Self {
        Self::new(Op::Action, key)
    }

    /// The compensation of the action with this key.
    pub fn compensation(action_key: &str) -> Self {
        Self::new(Op::Compensate, action_key)
    }

    /// The lookup of the action with this key.
    pub fn lookup(action_key: &str) -> Self {
        Self::new(Op::Lookup, action_key)
    }

    /// The work with this key that follows a saga's commit.
    pub fn commit(key: &str) -> Self {
        Self::new(Op::Commit, key)
    }

    /// The handling of a message. Consumers with different names each handle it once.
    pub fn message(consumer: &str, id: &str) -> Self {
        Self::commit(&format!("{consumer}/{id}"))
    }

    /// Names the saga that sent the call.
    #[must_use]
    pub fn in_saga(self, id: &str) -> Self {
        Self { saga_id: Some(id.into()), ..self }
    }

    /// The key of the action, which its compensation and its lookup share.
    pub fn action_key(&self) -> &str {
        &self.action_key
    }

    /// The saga that sent the call, if one did.
    pub fn saga_id(&self) -> Option<&str> {
        self.saga_id.as_deref()
    }

    /// Refuses a call that asks for none of `ops`.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn expect(&self, ops: &[Op]) -> crate::StepResult<()> {
        #[derive(Debug, thiserror::Error)]
        #[error("a {0:?} call reached a handler for {1:?}; check how the step is wired")]
        struct WrongHandler(Op, Op);

        if ops.contains(&self.op) { Ok(()) } else { Err(WrongHandler(self.op, ops[0]).into()) }
    }
}

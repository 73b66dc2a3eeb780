//! The identity of a call, as a participant sees it.

use sagafold::{CallInfo, Cx, Name, Op};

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

    /// What the call asks for.
    pub fn op(&self) -> Op {
        self.op
    }

    /// Refuses a call that asks for none of `ops`.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn expect(&self, ops: &[Op]) -> Result<(), String> {
        let (asked, handled) = (self.op, ops[0]);
        let wrong =
            || format!("the handler is for {handled}, not {asked}; check the step's wiring");
        ops.contains(&asked).then_some(()).ok_or_else(wrong)
    }
}

impl From<&CallInfo> for Call {
    fn from(call: &CallInfo) -> Self {
        Self::new(call.op(), call.action_key()).in_saga(call.saga_id())
    }
}

impl<App> From<&Cx<App>> for Call {
    fn from(cx: &Cx<App>) -> Self {
        Self::from(&**cx)
    }
}

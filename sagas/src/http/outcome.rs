//! What a status means.

use sagafold::Op;

/// What a reply says of a call. [`Request::status`](super::Request::status) changes the table.
///
/// | Reply to an action or compensation | Outcome |
/// |---|---|
/// | 2xx | Done |
/// | No connection made; 401, 403, 425, 429 | Not yet |
/// | 408, 409, 3xx, 5xx, a timeout, a broken connection; 404 to a compensation | Unknown |
/// | Any other 4xx | Rejected |
///
/// A lookup has found the result on a 200 with a body other than `null`. It has not on `null`, 204
/// or 404, and is otherwise unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The body is the output. For a lookup, it is the result unless it is `null`.
    Done,
    /// Nothing happened and nothing will; the body is the reason. A lookup has found nothing.
    Rejected,
    /// Nothing happened; try later.
    NotYet,
    /// It may have happened.
    Unknown,
}

impl Outcome {
    pub(super) fn of(op: Op, status: u16) -> Self {
        match (op, status) {
            (Op::Lookup, 200) => Self::Done,
            (Op::Lookup, 204 | 404) => Self::Rejected,
            (Op::Lookup, _) => Self::Unknown,
            (_, 200..=299) => Self::Done,
            // Credentials expire and are mended, which is no reason to roll a saga back.
            (_, 401 | 403 | 425 | 429) => Self::NotYet,
            // A 409 often means that an earlier attempt is still running. A 404 to a compensation
            // may mean that its action has not arrived yet.
            (_, 408 | 409) | (Op::Compensate, 404) => Self::Unknown,
            (_, 400..=499) => Self::Rejected,
            _ => Self::Unknown,
        }
    }
}

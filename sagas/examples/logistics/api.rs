//! The requests and replies that the three processes share.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct NewOrder {
    pub member: String,
    /// The member's own number for the order. A member has one order for each.
    pub reference: String,
    pub origin: String,
    pub destination: String,
}

#[derive(Serialize, Deserialize)]
pub struct Placed {
    pub order: String,
    pub is_new: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub job: String,
    pub transport: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Payment {
    pub order: String,
    pub coupon: String,
}

/// What the order service tells the work service once a saga has committed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum News {
    Dispatch(String),
    Cancelled(String),
    PickedUp(String),
}

//! Read models, through the public API.

mod built_ins;
mod healing;
mod kills;
mod pauses;
mod queries;
mod rebuilds;
mod rig;

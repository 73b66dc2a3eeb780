//! Read models and audits over a Sagafold log.

pub mod replay;

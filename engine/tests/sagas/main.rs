//! The engine through its public API, in virtual time.

mod children;
mod control_flow;
mod deploys;
mod fan_out;
mod fold;
mod gates;
mod hosts;
mod kit;
mod lifecycle;
mod limits;
mod locks;
mod log;
mod mistakes;
mod monitoring;
mod operators;
mod outcomes;
mod plans;
mod recipes;
mod rig;
mod script;
mod signals;
mod starts;
mod store_faults;
mod stored_plans;
mod workers;

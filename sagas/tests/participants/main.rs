//! The participants' half, against real databases, brokers and processes.

mod barrier;
mod outbox;
mod rabbitmq;
mod support;
mod undo;

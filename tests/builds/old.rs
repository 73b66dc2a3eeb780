//! The deploy test's first build.

mod host;

use serde::{Deserialize, Serialize};

use host::{Options, call, host};

#[derive(Debug, Serialize, Deserialize)]
struct Booking {
    code: String,
}

fn main() -> std::process::ExitCode {
    let mut s = sagafold::Plan::<Options, String>::new("trip");
    let booking = s
        .step("book", s.input(), |cx, code| call(cx, (), Booking { code }))
        .compensate(|cx, _, booking| call(cx, booking, ()));
    s.step("charge", booking, |cx, booking| call(cx, booking, ()))
        .compensate(|cx, booking, _| call(cx, booking, ()));
    s.step("ticket", (), |cx, ()| call(cx, (), ())).pivot();
    host(s.finish(()).unwrap())
}

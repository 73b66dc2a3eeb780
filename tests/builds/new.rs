//! The deploy test's second build. It renames a field, and inserts a step that `charge` now reads.

mod host;

use serde::{Deserialize, Serialize};

use host::{Options, call, host};

#[derive(Debug, Serialize, Deserialize)]
struct Booking {
    reference: String,
}

#[derive(Serialize, Deserialize)]
struct OldBooking {
    code: String,
}

fn main() -> std::process::ExitCode {
    // Set, this is the build that someone writes who has forgotten the sagas in flight.
    let careless = std::env::var_os("CARELESS").is_some();

    let mut s = sagafold::Plan::<Options, String>::new("trip");
    let mut book = s.step("book", s.input(), |cx, reference| call(cx, (), Booking { reference }));
    if !careless {
        book = book.upcast(|old: OldBooking| Booking { reference: old.code });
    }
    let booking = book.compensate(|cx, _, booking| call(cx, booking, ()));
    let premium = s
        .step("insure", (), |cx, ()| call(cx, (), 500))
        .compensate(|cx, (), premium: Option<u32>| call(cx, premium, ()));
    s.step("charge", (booking, premium), |cx, both| call(cx, both, ()))
        .version(2)
        .compensate(|cx, both, _| call(cx, both, ()));
    s.step("ticket", (), |cx, ()| call(cx, (), ())).pivot();
    if !careless {
        s.retired(|s| {
            s.step("charge", booking, |cx, booking| call(cx, booking, ()))
                .compensate(|cx, booking, _| call(cx, booking, ()))
        });
    }
    host(s.finish(()).unwrap())
}

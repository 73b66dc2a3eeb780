//! Makes a stored log, its export and its seal, which between them hold every type of event.
//!
//!     cargo run -p sagafold-projections --example make_fixtures -- NEW_DIRECTORY

mod sagas;

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use chrono::Utc;
use sagafold::model::{Event, Note};
use sagafold::store::{EmbeddedLog, ExportFile, MemoryStore, Store};
use sagafold::{Engine, Op, Resolution, Start};
use sagafold_projections::audit::{Audit, Format, Import, Selection, release};
use sagafold_projections::{Projection, ViewError, Views};
use tokio::time::{Instant, sleep};

use sagas::Mishap::{Hang, NotYet, Reject, Unknown};
use sagas::{MINUTE, PAID, Services, Transfer};

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

const SECOND: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible {
    let dir = PathBuf::from(std::env::args_os().nth(1).ok_or("name a new directory")?);
    fs::create_dir(&dir)?;

    // A store that workers share, in virtual time, so that there are takeovers and long waits.
    let lived: Arc<dyn Store> = Arc::new(MemoryStore::shared());
    tokio::time::pause();
    live(&lived).await?;
    tokio::time::resume();
    skip_an_event(&lived).await?;

    let mut export = Vec::new();
    Audit::open(lived).await?.export(&Selection::default(), Format::JsonLines, &mut export).await?;
    let export = String::from_utf8(export)?.replace(&sagas::padding(), "…");
    fs::write(dir.join("export.jsonl"), &export)?;
    let export = ExportFile::read("the export", io::Cursor::new(export)).await?;
    let export = Audit::open(Arc::new(export)).await?;
    fs::write(dir.join("export.seal"), format!("{}\n", export.seal().await?))?;

    let log = Arc::new(EmbeddedLog::open(dir.join("store"), Duration::ZERO).await?);
    let note = Note::new("make_fixtures", "a sample of the stored format")?;
    Import::check(export, None).await?.run(log.clone(), &note).await?;
    release(&*log, &note).await?;
    Ok(log.close().await?)
}

async fn skip_an_event(store: &Arc<dyn Store>) -> Fallible {
    let ledger = Projection::new("ledger", 1, |fact, _| match fact.event {
        Event::FinishedEarly(_) => Err("no rule for this".into()),
        _ => Ok(()),
    });
    let views = Views::builder().view(ledger).open(store).await?;
    let ledger = views.get("ledger")?;
    if let Err(ViewError::Paused { pause, .. }) = ledger.caught_up().await {
        ledger.skip(&pause.stream, pause.version, &Note::new("on-call", "no money moved")?).await?;
    }
    views.close().await;
    Ok(())
}

async fn live(store: &Arc<dyn Store>) -> Fallible {
    let (transfer, cancel) = (sagas::transfer()?, sagas::cancel_activity()?);
    let (register, trip, mailing) = (sagas::register()?, sagas::trip()?, sagas::mailing()?);
    let (services, began, epoch) = (Arc::new(Services::default()), Utc::now(), Instant::now());
    let worker = || {
        let builder = Engine::builder(Arc::clone(&services)).clock(move || began + epoch.elapsed());
        let builder = builder.saga(&transfer).saga(&cancel).saga(&register);
        builder.saga(&trip).saga(&mailing).open_store(Arc::clone(store))
    };
    let order = |from: &str, amount: &str| {
        amount.parse().map(|amount| Transfer { from: from.into(), to: "Zürich-7".into(), amount })
    };
    let engine = worker().await?;

    // Two transfers take turns at one account, and a duplicate joins the second.
    let first = Start::id("transfer-1").by("web").key("order", 1001).deadline(5 * MINUTE);
    engine.start(&transfer, first, order("A-1", "12345678901234567890.10")?).await?;
    for id in ["transfer-2", "transfer-2-again"] {
        engine
            .start(&transfer, Start::id(id).dedup("rent", MINUTE), order("A-1", "950.00")?)
            .await?;
    }
    sleep(MINUTE).await;

    // A debit in doubt, a refused credit, and an undo that needs a person.
    services.next(Op::Action, "debit", [Unknown("connection reset")]);
    services.next(Op::Lookup, "debit", [Unknown("502 Bad Gateway")]);
    services.next(Op::Action, "credit", [Reject("account closed")]);
    services.next(
        Op::Compensate,
        "debit",
        [NotYet("ledger busy"), Reject("frozen"), Reject("frozen")],
    );
    let third = Start::id("transfer-3").by("web").key("order", 1003);
    engine.start(&transfer, third, order("A-2", "40.00")?).await?;
    sleep(12 * MINUTE).await;
    engine.operator("on-call", "the freeze should be over").retry("transfer-3").await?;
    sleep(3 * MINUTE).await;
    let by_hand = Resolution::compensated("debit");
    engine.operator("on-call", "refunded by hand").resolve("transfer-3", by_hand).await?;

    services.next(Op::Action, "refund[3]", [Reject("card expired")]);
    for (id, paid) in [("cancel-1", 4), ("cancel-2", 0), ("cancel-3", 2)] {
        engine.start(&cancel, id, paid).await?;
    }
    engine.start(&trip, "trip-1", "Lisbon".to_owned()).await?;
    engine.start(&mailing, Start::id("mailing-1").after(SECOND), 2).await?;
    sleep(MINUTE).await;
    services.next(Op::Action, "charge-card", [Reject("over the limit")]);
    services.next(Op::Action, "send-invoice", [Reject("no address")]);
    engine.start(&trip, "trip-2", "Oslo".to_owned()).await?;

    for id in ["register-1", "register-2"] {
        engine.start(&register, id, 2500).await?;
    }
    engine.start(&mailing, "mailing-2", 0).await?;
    sleep(11 * MINUTE).await;
    let support = |why| engine.operator("support", why);
    support("checking the card").pause("register-1").await?;
    engine.signal("register-1", PAID, "payment-77", 2500).await?;
    sleep(MINUTE).await;
    support("the card is good").resume("register-1").await?;
    support("the member asked").cancel("register-2").await?;
    support("sent by hand").abandon("mailing-2").await?;
    sleep(2 * MINUTE).await;

    // The worker dies in the middle of a call, and another takes over.
    services.next(Op::Action, "hold-seat", [Hang]);
    engine.start(&register, "register-3", 0).await?;
    sleep(SECOND).await;
    drop(engine);
    let engine = worker().await?;
    sleep(2 * MINUTE).await;

    // Left open: a stuck saga that holds a lock, two in line behind it, and a wait.
    services.next(Op::Action, "credit", [Unknown("timed out"), Reject("duplicate")]);
    for id in ["transfer-4", "transfer-6", "transfer-5"] {
        engine.start(&transfer, id, order("A-3", "7.50")?).await?;
        sleep(SECOND).await;
    }
    engine.start(&register, "register-4", 1800).await?;
    sleep(MINUTE).await;
    Ok(engine.shutdown(MINUTE).await?)
}

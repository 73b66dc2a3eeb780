//! The operator's commands: through a running application, by URL, and on the store itself.

use std::io::Read;
use std::net::TcpListener;
use std::time::Duration;

use sagafold::{Engine, Outcome, Payload, Plan, Signal, Start, Status, StepError};
use sagafold_admin::{Admin, Role};
use sagafold_projections::{Projection, Views};

use crate::shell::*;

/// A `refund` gets stuck in undoing its first step. An `order` waits for the signal `paid`.
async fn application(store: impl Into<sagafold::store::Location>) -> Engine {
    let mut refund = Plan::<(), ()>::new("refund");
    let closed = async |_, _, _| Err(StepError::reject("the account is closed"));
    refund.step("debit", (), async |_, ()| Ok(())).compensate(closed);
    refund.step("credit", (), async |_, ()| Err::<(), _>(StepError::reject("declined"))).pivot();
    let mut order = Plan::<(), ()>::new("order");
    let paid =
        order.wait("payment", Signal::<Payload>::new("paid"), Duration::from_secs(3600)).output();
    let engine = Engine::builder(()).saga(&refund.finish(()).unwrap());
    engine.saga(&order.finish(paid).unwrap()).open(store).await.unwrap()
}

async fn start(engine: &Engine, saga: &str, id: &str) {
    let run = engine.start_json(saga, Start::id(id).key("shop", 1), Payload::null()).await.unwrap();
    if saga == "refund" {
        _ = run.outcome_or_stuck().await.unwrap();
    }
}

async fn ending(engine: &Engine, id: &str) -> Status {
    engine.run_json(id).ended().await.unwrap()
}

/// Runs a command whose arguments have no spaces.
fn run(shell: &Shell, store: &str, command: &str) -> Ran {
    shell.run(store, &command.split(' ').collect::<Vec<_>>())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stuck_saga_is_found_and_resolved_through_the_running_application() {
    let shell = Shell::new();
    let engine = application(&shell.path("live")).await;
    start(&engine, "refund", "..").await;
    let run = |command| run(&shell, "live", command);
    let resolve = "resolve .. debit --compensated --why paid-by-hand";
    run(resolve).fails(1, "serves no admin API");

    let server = Admin::new(engine.clone()).serve(0).await.unwrap();
    assert_tells(&run("list --status stuck").ok(), &["..", "refund", "debit: rejected"]);
    run("resolve .. debit --compensated").fails(2, "--why");
    run("resolve .. debit --why x").fails(2, "--compensated");
    run("resolve .. debit --done r-88 --why x").fails(2, "its own quotes");
    run("resolve .. debit --not-done --why x").fails(1, "resolve its compensation");
    run("retry nobody --why x").fails(1, "no saga has the id");
    assert_eq!(run("resolve .. debit --compensated --dry-run").ok(), "..: would resolve\n");
    assert_eq!(run(resolve).ok(), "..: resolve recorded\n");
    assert_eq!(ending(&engine, "..").await, Status::Compensated);
    let user = whoami::username().unwrap_or("unknown".into());
    assert_tells(&run("show ..").ok(), &[&format!("  {user} "), "paid-by-hand"]);

    run("backup copy").ok();
    run("verify").ok();
    assert!(server.token_file().unwrap().exists() && !shell.path("copy/admin").exists());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stopped_store_takes_actions_in_bulk_for_the_next_start() {
    let shell = Shell::new();
    let engine = application(&shell.path("live")).await;
    for (saga, id) in [("order", "a"), ("order", "b"), ("order", "c"), ("refund", "r")] {
        start(&engine, saga, id).await;
    }
    engine.shutdown(Duration::from_secs(60)).await.unwrap();
    let run = |command| run(&shell, "live", command);

    let exact = r#"{"z":123456789012345678901234567890,"a":1.10}"#;
    let signal = format!("signal a paid --value {exact} --why lost --by night-shift");
    let signalled = run(&signal);
    assert_tells(&signalled.err, &["check the value's type", "The application is not running"]);
    assert_eq!(run(&signal).ok(), "a: it has this signal already\n");
    run("signal a paid --why x").fails(1, "no longer waits");
    assert_tells(&run("show a").ok(), &["from night-shift (lost)"]);

    let before = run("export").ok();
    run("cancel --why x").fails(2, "either a saga's id, or a filter");
    run("cancel a --saga order --why x").fails(2, "either a saga's id, or a filter");
    run("cancel --saga order --why x").fails(2, "--yes");
    run("cancel --saga order --by shop -y --why x").fails(2, "--started-by");
    run("resolve r --compensated --why x").fails(2, "and then the step");
    let rehearsal = run("retry --key shop=1 --dry-run").fails(1, "would fail for 3 of 4 sagas");
    assert_tells(
        &rehearsal,
        &["r ", "would retry", "c ", "no step is waiting", "Would retry 1 of 4"],
    );
    assert_eq!(run("export").ok(), before);

    assert_eq!(run("pause b c --why x --json").json().len(), 2);
    assert_eq!(run("list --paused").ok().matches("paused").count(), 2);
    assert_eq!(run("resume --paused --dry-run --json").json().len(), 2);
    assert_eq!(run("resume --saga order -y --why x --json").json()[2]["result"], "unchanged");
    assert_eq!(run("cancel b --why x --json").json()[0]["result"], "applied");
    assert_eq!(run("abandon --status stuck -y --operator ops --why x --json").json()[0]["id"], "r");

    let engine = application(&shell.path("live")).await;
    let output = engine.run_json("a").outcome().await.unwrap();
    assert_eq!(output, Outcome::Completed(exact.parse().unwrap()));
    assert_eq!(ending(&engine, "b").await, Status::Compensated);
    assert_eq!(ending(&engine, "r").await, Status::Abandoned);
}

/// `script` gives the program a terminal.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_confirmed_filter_acts_only_on_what_was_shown_and_still_matches() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    let shell = Shell::new();
    let engine = application(&shell.path("live")).await;
    let _server = Admin::new(engine.clone()).serve(0).await.unwrap();
    for id in ["shown", "healed"] {
        start(&engine, "refund", id).await;
    }
    let program = env!("CARGO_BIN_EXE_sagafold");
    let command = format!("'{program}' --store live abandon --status stuck --why x");
    let mut script = Command::new("script");
    script.args(["-qec", &command, "/dev/null"]).current_dir(shell.path("")).env("NO_COLOR", "1");
    let mut terminal = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut screen = BufReader::new(terminal.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(screen.any(|line| line.contains("Go ahead and abandon 2 sagas?")));

    start(&engine, "refund", "unseen").await;
    run(&shell, "live", "resolve healed debit --compensated --why x").ok();
    terminal.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    assert_tells(&screen.collect::<String>(), &["healed", "left alone", "for 1 of 2 sagas"]);
    assert!(terminal.wait().unwrap().success());
    assert_eq!(ending(&engine, "shown").await, Status::Abandoned);
    assert_eq!(engine.state("unseen").await.unwrap().status(), Status::Stuck);
}

async fn a_worker_takes_up_what_is_written_directly(url: &str) {
    let (shell, engine) = (Shell::new(), application(url).await);
    start(&engine, "refund", "r").await;
    let resolved = run(&shell, url, "resolve --status stuck debit --compensated -y --why x").ok();
    assert_tells(&resolved, &["r ", "Recorded the resolve for 1 of 1 saga."]);
    assert_eq!(ending(&engine, "r").await, Status::Compensated);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_eventstore_is_written_directly() {
    let server = fake_eventstore::Fake::start().await;
    a_worker_takes_up_what_is_written_directly(&server.url()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a PostgreSQL server: see tests/servers.sh"]
async fn postgres_is_written_directly_and_never_set_up() {
    let url = new_postgres_schema();
    for command in ["retry r --why x", "stats"] {
        run(&Shell::new(), &url, command).fails(1, "cannot use");
    }
    a_worker_takes_up_what_is_written_directly(&url).await;
}

#[test]
fn no_command_makes_a_store_or_writes_to_an_export() {
    let shell = Shell::new();
    std::fs::create_dir(shell.path("empty")).unwrap();
    for store in ["missing", "empty"] {
        for command in
            ["retry a --why x", "abandon --status open -y --why x", "projections retry sagas"]
        {
            run(&shell, store, command).fails(1, "there is no store there");
        }
    }
    assert!(!shell.path("missing").exists());
    assert_eq!(shell.path("empty").read_dir().unwrap().count(), 0);
    run(&shell, &fixture("export.jsonl"), "pause a --why x").fails(2, "only be read");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_url_takes_a_token_and_the_log_names_both() {
    let shell = Shell::new();
    let engine = application(&shell.path("live")).await;
    start(&engine, "order", "a").await;
    let admin = Admin::new(engine).token("ops", Role::Operate, "o").token("audit", Role::Read, "r");
    let server = admin.serve(0).await.unwrap();
    let pause = format!("pause a --why x --by night-shift --url {}/", server.url());
    run(&shell, "elsewhere", &pause).fails(2, "SAGAFOLD_TOKEN");
    let with_token = |token: &str| {
        shell.save("token", token);
        run(&shell, "elsewhere", &format!("{pause} --token-file token"))
    };
    with_token("x").fails(1, "does not know that token");
    with_token("r").fails(1, "this needs operate");
    with_token("\u{feff}o\r\n").ok();
    assert_tells(&run(&shell, "live", "show a").ok(), &["night-shift via ops paused"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_note_that_leads_to_a_stranger_gives_nothing_away() {
    let shell = Shell::new();
    let engine = application(&shell.path("live")).await;
    start(&engine, "order", "a").await;
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", stranger.local_addr().unwrap());
    let announcement = Admin::new(engine.clone()).announce(&url).unwrap();
    let heard = std::thread::spawn(move || {
        let (mut stream, mut request) = (stranger.accept().unwrap().0, String::new());
        let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 13\r\n\r\n{\"proof\":\"0\"}";
        let mut first = [0];
        stream.read_exact(&mut first).unwrap();
        std::io::Write::write_all(&mut stream, reply).unwrap();
        _ = stream.read_to_string(&mut request);
        (request, stranger)
    });
    run(&shell, "live", "cancel a --why x").fails(1, "something else answers");
    let (request, stranger) = heard.join().unwrap();
    assert!(request.contains("/api/proof") && !request.to_lowercase().contains("bearer"));

    // As after `kill -9`: the note is there, and its writer is not.
    let note = std::fs::read(shell.path("live/admin/contact.json")).unwrap();
    drop(announcement);
    engine.shutdown(Duration::from_secs(60)).await.unwrap();
    shell.save("live/admin/contact.json", note);
    assert_eq!(run(&shell, "live", "cancel a --why x --json").json()[0]["result"], "applied");
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.accept().is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_applications_own_view_is_mended_while_it_runs_and_while_it_is_stopped() {
    let shell = Shell::new();
    let open_views = async |engine: &Engine| {
        let picky = Projection::new("picky", 1, |fact, _| match fact.record.version {
            0 => Err("no starts, please".into()),
            _ => Ok(()),
        });
        Views::builder().view(picky).open(engine.store()).await.unwrap()
    };
    let engine = application(&shell.path("live")).await;
    start(&engine, "order", "a").await;
    start(&engine, "order", "b").await;
    let views = open_views(&engine).await;
    let picky = views.get("picky").unwrap();
    picky.caught_up().await.unwrap_err();
    let server = Admin::new(engine.clone()).views(views.clone()).serve(0).await.unwrap();
    let run = |command| run(&shell, "live", command);

    let listed = run("projections list").ok();
    assert_tells(&listed, &["picky", "application", "paused at stream \"saga-a\", version 0"]);
    assert_eq!(listed.matches("picky").count(), 1);
    run("projections retry picky").ok();
    picky.caught_up().await.unwrap_err();
    run("projections skip picky saga-b 0 --why x").fails(1, "is not paused at");
    run("projections skip picky saga-a 0 --why x").ok();
    picky.caught_up().await.unwrap_err();

    server.stop(Duration::ZERO).await;
    views.close().await;
    engine.shutdown(Duration::from_secs(60)).await.unwrap();
    run("projections retry picky").fails(1, "retries as it starts");
    run("projections skip picky saga-b 0 --why x").ok();

    let engine = application(&shell.path("live")).await;
    let _server =
        Admin::new(engine.clone()).views(open_views(&engine).await).serve(0).await.unwrap();
    assert_tells(&run("projections check picky").ok(), &["view \"picky\" is right"]);
    assert_tells(&run("projections rebuild picky").ok(), &["Began a rebuild"]);
}

#[test]
fn every_command_has_examples_and_completions() {
    let shell = Shell::new();
    let script = run(&shell, "none", "completions bash").ok();
    let mut pending = vec!["help".to_owned()];
    while let Some(command) = pending.pop() {
        let help = run(&shell, "none", &command).ok();
        assert!(help.contains("Examples:\n") && help.contains("sagafold "), "{command}: {help}");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        for name in listed.map_while(|line| line.split_whitespace().next()) {
            assert!(script.contains(name));
            pending.extend((name != "help").then(|| format!("{command} {name}")));
        }
    }
    assert!(script.contains("--not-compensated"));
}

//! What the system around the program does to it, and sees of it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use sagafold::Engine;
use sagafold_projections::Views;

use crate::shell::*;

/// Every command, each in a form that prints something, in an order in which they all succeed.
const COMMANDS: &[&str] = &[
    "import log.jsonl",
    "list",
    "show transfer-4",
    "graph transfer-4",
    "tail --no-follow",
    "stats",
    "verify",
    "seal",
    "export",
    "backup copy",
    "salvage salvaged",
    "projections list",
    "projections rebuild sagas",
    "projections check sagas",
    "resolve transfer-4 credit --done null --dry-run",
    "retry transfer-4 --why x",
    "pause transfer-4 --why x",
    "resume transfer-4 --why x",
    "signal register-4 paid --why x",
    "cancel transfer-5 --why x",
    "abandon transfer-5 --why x",
    "release --dry-run",
    "check nap.toml",
    "run nap.toml --input {} --store other",
    "ui",
    "completions bash",
    "help",
];

/// It goes on without a reader, and has a test of its own.
const SERVE: &str = "serve";

#[test]
fn a_closed_pipe_is_no_failure_for_any_command() {
    let help = Shell::new().run("live", &["--help"]).ok();
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|it| !it.is_empty());
    for name in listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        let tried = COMMANDS.iter().chain([&SERVE]).any(|it| it.split(' ').next() == Some(name));
        assert!(tried || name.is_empty(), "add `{name}` to this test");
    }
    for format in [None, Some("--json")] {
        let shell = Shell::new();
        std::fs::copy(fixture("export.jsonl"), shell.path("log.jsonl")).unwrap();
        shell.save("nap.toml", "name = 'nap'\n[[step]]\nname = 'nap'\nsleep = '1ms'");
        for command in COMMANDS {
            let arguments: Vec<_> = format.into_iter().chain(command.split(' ')).collect();
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let ran = shell.command("live", &arguments).stdout(writer).output().unwrap();
            // Nobody has seen the open sagas, so a release must say that it did not happen.
            let status = i32::from(command.starts_with("release"));
            let said = String::from_utf8_lossy(&ran.stderr);
            assert_eq!(ran.status.code(), Some(status), "{arguments:?}: {said}");
            assert!(status == 1 || !said.contains("pipe"), "{arguments:?}: {said}");
        }
    }
}

#[test]
fn a_server_goes_on_when_nobody_reads_its_output_or_its_log() {
    let shell = Shell::new();
    shell.save("nap.toml", "name = 'nap'\n[[step]]\nname = 'nap'\nsleep = '1ms'");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut serve = shell.command("live", &[SERVE, "--sagas", "nap.toml", "--listen", "0"]);
    let mut server = serve.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    while !shell.path("live/admin/contact.json").exists() {
        assert_eq!(server.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
    let rebuilt = shell.run("live", &["projections", "rebuild", "steps"]);
    kill_process(Pid::from_child(&server), Signal::TERM).unwrap();
    assert!(server.wait().unwrap().success());
    assert_tells(&rebuilt.ok(), &["Began a rebuild"]);
}

/// Counts the files under `path`, and checks that nobody else can read any that `exposed` leads to.
fn count_private(path: &Path, exposed: bool) -> usize {
    let exposed = exposed && path.metadata().unwrap().permissions().mode() & 0o077 != 0;
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| count_private(&entry.unwrap().path(), exposed)).sum(),
        Err(_) if exposed => panic!("others can read {path:?}"),
        Err(_) => 1,
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn stores_views_copies_and_caches_are_private_even_in_open_directories() {
    let (shell, server) = (Shell::new(), fake_eventstore::Fake::start().await);
    for open in ["live", "copy", "salvaged", "home", "home/.cache"] {
        std::fs::create_dir(shell.path(open)).unwrap();
        std::fs::set_permissions(shell.path(open), PermissionsExt::from_mode(0o755)).unwrap();
    }
    for store in ["live", &server.url()] {
        shell.run(store, &["import", &fixture("export.jsonl")]).ok();
        shell.run(store, &["list"]).ok();
    }
    shell.run("live", &["backup", "copy"]).ok();
    shell.run("live", &["salvage", "salvaged"]).ok();
    let engine = Engine::builder(()).open(&shell.path("live")).await.unwrap();
    Views::builder().built_ins().open(engine.store()).await.unwrap().close().await;
    for made in ["live/log", "live/views", "live/cache", "copy", "salvaged", "home"] {
        assert!(count_private(&shell.path(made), true) > 0, "{made} is empty");
    }
}

//! `serve`.

use std::io::{BufRead, BufReader, Read};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use sagafold_sagas::http::Http;
use serde_json::{Value, json};

use crate::service::{Service, TRANSFER};
use crate::shell::*;

const TOKEN: [(&str, &str); 1] = [("SAGAFOLD_TOKEN", "t0ken")];

struct Served {
    child: Child,
    ready: Value,
}

impl Served {
    fn start(shell: &Shell, store: &str, options: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut command = shell.command(store, &["--json", "serve", "--listen", "0"]);
        let mut child = command.args(options).envs(variables.iter().copied()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, ready: serde_json::from_str(&line.expect("it starts").unwrap()).unwrap() }
    }

    async fn ask(&self, token: &str, path: &str, body: Option<Value>) -> reqwest::Response {
        let client = reqwest::Client::from(Http::with(|it| it.no_proxy()).unwrap());
        let url = format!("{}{path}", self.ready["url"].as_str().unwrap());
        let request = body.map_or(client.get(&url), |body| client.post(&url).json(&body));
        request.bearer_auth(token).send().await.unwrap()
    }

    async fn transfer(&self, token: &str, id: &str, hold: &str) -> reqwest::Response {
        let body = json!({"saga": "transfer", "id": id, "input": {"from": id, "hold": hold}});
        self.ask(token, "/api/sagas", Some(body)).await
    }

    async fn settled(&self, token: &str, id: &str) -> Value {
        self.ask(token, &format!("/api/sagas/{id}?wait=90s"), None).await.json().await.unwrap()
    }

    /// Sends SIGTERM, and waits until the drain has begun. Gives the rest of the log.
    fn terminate(&mut self) -> impl Read + use<> {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        let mut log = BufReader::new(self.child.stderr.take().unwrap());
        assert!((&mut log).lines().any(|line| line.unwrap().contains("draining")));
        log
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A transfer whose calls can be held for as long as a test takes.
fn patient(shell: &Shell) -> &'static str {
    shell.save("t.toml", std::fs::read_to_string(TRANSFER).unwrap().replace("2s", "1h"));
    "t.toml"
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_full_server_refuses_and_a_drain_keeps_the_reply_in_flight() {
    let (shell, service) = (Shell::new(), Service::start().await);
    let options = ["--sagas", patient(&shell), "--service", &service.option, "--max-running", "1"];
    let mut server = Served::start(&shell, "store", &options, &[]);
    let token =
        std::fs::read_to_string(shell.path(server.ready["token_file"].as_str().unwrap())).unwrap();
    let token = token.trim();
    assert_eq!(server.transfer("guess", "a", "").await.status(), 401);
    assert_eq!(server.transfer(token, "a", "/debit").await.status(), 201);
    service.hears("a /debit").await;
    let refused = server.transfer(token, "b", "").await;
    assert!(refused.status() == 429 && refused.headers().contains_key("retry-after"));

    let _log = server.terminate();
    service.release();
    assert!(server.child.wait().unwrap().success());

    let server = Served::start(&shell, "store", &options, &[]);
    assert_eq!(server.settled(token, "a").await["status"], "completed");
    assert_eq!(service.calls(), ["a /debit", "a /credit"]);
    let listed = server.ask(token, "/api/sagas?status=completed", None).await.text().await.unwrap();
    assert_tells(&listed, &[r#""id":"a""#]);
    let metrics = server.ask(token, "/metrics", None).await.text().await.unwrap();
    assert_tells(&metrics, &[r#"saga="transfer""#]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn copies_share_an_eventstore() {
    let store = fake_eventstore::Fake::start().await;
    a_copy_that_never_had_the_file_finishes_a_dead_ones_saga(&store.url()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a PostgreSQL server: see tests/servers.sh"]
async fn copies_share_postgres() {
    a_copy_that_never_had_the_file_finishes_a_dead_ones_saga(&new_postgres_schema()).await;
}

async fn a_copy_that_never_had_the_file_finishes_a_dead_ones_saga(store: &str) {
    let (shell, service) = (Shell::new(), Service::start().await);
    std::fs::create_dir(shell.path("empty")).unwrap();
    let [first, second] = [patient(&shell), "empty"].map(|sagas| {
        let options = ["--sagas", sagas, "--service", &service.option, "--lease", "1s"];
        Served::start(&shell, store, &options, &TOKEN)
    });
    assert_eq!(first.transfer("t0ken", "a", "/credit").await.status(), 201);
    service.hears("a /credit").await;
    drop(first);
    service.release();
    assert_eq!(second.settled("t0ken", "a").await["status"], "completed");
    assert_eq!(service.calls().last().unwrap(), "a /credit");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn tokens_have_names_and_roles_and_no_secret_is_shown() {
    let (shell, service) = (Shell::new(), Service::start().await);
    let sample = std::fs::read_to_string(TRANSFER).unwrap();
    shell.save("t.toml", sample.replace("/credit", "/credit?key={{ secret.key }}"));
    let variables = [
        ("SAGAFOLD_TOKEN_START_WEB_SHOP", "hush-shop\r\n"),
        ("SAGAFOLD_TOKEN_READ_AUDIT", "hush-audit"),
        ("SAGAFOLD_SECRET_KEY", "hush-ledger"),
    ];
    let options = ["--sagas", "t.toml", "--service", &service.option, "--log", "debug"];
    let server = &mut Served::start(&shell, "store", &options, &variables);
    assert_eq!(server.transfer("hush-audit", "a", "").await.status(), 403);
    assert_eq!(server.transfer("hush-shop", "a", "").await.status(), 201);
    let saga = server.settled("hush-audit", "a").await;
    assert_eq!((&saga["status"], &saga["by"]), (&json!("completed"), &json!("web_shop")));

    kill_process(Pid::from_child(&server.child), Signal::INT).unwrap();
    let log = std::io::read_to_string(server.child.stderr.take().unwrap()).unwrap();
    assert_tells(&log, &["a saga ended", "stopped"]);
    let shown = log + &shell.run("store", &["export"]).ok();
    assert!(!shown.contains("hush") && !shown.contains("127.0.0.1"), "{shown}");
}

#[test]
fn a_server_that_could_not_work_does_not_start() {
    let shell = Shell::new();
    let serve = ["serve", "--listen", "0", "--sagas", TRANSFER];
    shell.run("store", &serve).fails(2, "transfer.toml:6: `service.ledger` is not set");
    for (variable, told) in
        [("SAGAFOLD_TOKEN", "is empty"), ("SAGAFOLD_TOKEN_ADMIN_X", "names no token")]
    {
        let ran = shell.command("store", &serve).env(variable, "").output().unwrap();
        assert_tells(&String::from_utf8_lossy(&ran.stderr), &[told]);
    }
    assert!(!shell.path("store").exists());
}

//! The web service's answers, and its draining.

use reqwest::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::process::{Site, assert_says, in_time};

const PATIENT: &str = "?wait_ms=20000";

struct Server {
    process: Child,
    url: String,
    client: Client,
}

impl Server {
    async fn start(site: &Site) -> Self {
        let mut process = site.command(env!("CARGO_BIN_EXE_web_app"), "--port 0").spawn().unwrap();
        let mut line = String::new();
        let mut stdout = BufReader::new(process.stdout.as_mut().unwrap());
        in_time(stdout.read_line(&mut line)).await.unwrap();
        let url = line.trim().strip_prefix("Listening on ").unwrap().to_owned();
        assert!(url.starts_with("http://127.0.0.1:"));
        #[allow(deprecated, reason = "reqwest wants a TLS provider even for plain HTTP")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Self { process, url, client: Client::builder().no_proxy().build().unwrap() }
    }

    fn cancel(&self, id: &str, activity: &str, query: &str) -> RequestBuilder {
        let body = json!({"activity": activity, "reason": "Rain"});
        self.client.put(format!("{}/cancellations/{id}{query}", self.url)).json(&body)
    }

    fn get(&self, path: &str, query: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}{query}", self.url))
    }

    async fn terminate(self) {
        let pid = Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap();
        kill_process(pid, Signal::TERM).unwrap();
        let output = in_time(self.process.wait_with_output()).await.unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

async fn send(request: RequestBuilder) -> (u16, Value) {
    let response = in_time(request.send()).await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn outcomes_and_errors_have_their_status_codes() {
    let site = Site::new();
    let server = Server::start(&site).await;
    let done = send(server.cancel("1", "picnic", PATIENT)).await;
    assert_eq!((done.0, &done.1["refunds"][2]["cents"]), (200, &json!(1500)));
    assert_eq!(send(server.cancel("1", "picnic", PATIENT)).await, done);
    assert_eq!(send(server.get("/cancellations/1", PATIENT)).await, done);

    let again = send(server.cancel("2", "picnic", PATIENT)).await;
    assert_eq!(again, (409, json!({"rejected": "already_cancelled"})));
    let (code, rolled_back) = send(server.cancel("3", "gala", PATIENT)).await;
    assert_eq!(code, 424);
    assert_says(&rolled_back.to_string(), &["short of funds"]);

    assert_eq!(send(server.cancel("1", "gala", PATIENT)).await.0, 422);
    assert_eq!(send(server.cancel(&"x".repeat(257), "gala", PATIENT)).await.0, 400);
    assert_eq!(send(server.get("/cancellations/4", PATIENT)).await.0, 404);
}

#[tokio::test]
async fn an_open_saga_answers_202_and_its_outcome_outlives_the_process() {
    let site = Site::new();
    let server = Server::start(&site).await;
    let accepted = server.cancel("a%20b", "regatta", "?wait_ms=0").send().await.unwrap();
    assert_eq!(accepted.status(), 202);
    server.terminate().await;

    let server = Server::start(&site).await;
    let location = accepted.headers()["location"].to_str().unwrap();
    assert_eq!(send(server.get(location, PATIENT)).await.0, 200);
    assert_eq!(site.number("payments", "SELECT sum(cents) FROM transfers").await, 4500);
}

#[tokio::test]
async fn sigterm_lets_a_request_in_flight_have_its_answer() {
    let site = Site::new();
    let server = Server::start(&site).await;
    let in_flight = tokio::spawn(send(server.cancel("1", "regatta", PATIENT)));
    in_time(async { while send(server.get("/cancellations/1", "?wait_ms=0")).await.0 == 404 {} })
        .await;
    server.terminate().await;
    assert_eq!(in_flight.await.unwrap().0, 200);
    assert!(site.log().await.iter().all(|record| record.kind != "RollbackStarted"));
}

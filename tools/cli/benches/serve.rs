//! The four-step workload through `sagafold serve`, with every start and every step a request over
//! loopback HTTP. Prints one JSON line.
//!
//! The callers are those of the peers' harnesses. They and the steps' service share this process.

use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::Parser;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use workload::{Input, act, measure, undo};

const TOKEN: &str = "benchmark";

#[derive(Parser)]
struct Options {
    /// Sagas in flight.
    #[arg(default_value_t = 64)]
    callers: usize,
    /// How long to measure, after a second of warming up.
    #[arg(default_value_t = 5)]
    seconds: u64,
    /// A directory or a URL. The default is a temporary directory.
    #[arg(long)]
    store: Option<String>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let steps = TcpListener::bind("127.0.0.1:0").await?;
    // Beside the build rather than in /tmp, which is often memory.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut server = tokio::process::Command::new(env!("CARGO_BIN_EXE_sagafold"))
        .args(["--json", "serve", "--listen", "0", "--log", "warn", "--sagas"])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/four-step.toml"))
        .env_clear()
        .env(
            "SAGAFOLD_STORE",
            options.store.map_or(scratch.path().into(), std::path::PathBuf::from),
        )
        .env("SAGAFOLD_SERVICE_STEPS", format!("http://{}", steps.local_addr()?))
        .env("SAGAFOLD_TOKEN", TOKEN)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    tokio::spawn(serve_steps(steps));
    let ready = BufReader::new(server.stdout.take().context("a pipe")?).lines().next_line().await?;
    let ready: serde_json::Value =
        serde_json::from_str(&ready.context("the server did not start")?)?;
    let address = ready["url"].as_str().context("a URL")?.trim_start_matches("http://").parse()?;

    let api = Arc::new(Api { address, idle: Mutex::default(), run: ulid::Ulid::new().to_string() });
    let saga = move |input| {
        let api = Arc::clone(&api);
        async move { api.run(input).await.expect("the saga settles") }
    };
    let mut report = measure(options.callers, Duration::from_secs(options.seconds), saga).await;
    // On Linux, the server's figure replaces the callers'.
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id().unwrap_or(0)));
    let peak = status.ok().and_then(|status| {
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()
    });
    report["peak_memory_mb"] = peak.map(|kilobytes| kilobytes * 1024 / 1_000_000).into();
    server.kill().await?;
    println!("{report}");
    Ok(())
}

async fn serve_steps(listener: TcpListener) -> Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(step)),
        );
    }
}

async fn step(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    #[derive(Deserialize)]
    struct Call {
        input: Input,
    }
    let step = request.uri().path()[1..].parse().ok();
    let Call { input } = serde_json::from_slice(&request.collect().await?.to_bytes())?;
    let (status, body) = match step.map(|step| act(step, &input)) {
        Some(Ok(output)) => (StatusCode::OK, serde_json::to_vec(&output)?),
        Some(Err(reason)) => (StatusCode::UNPROCESSABLE_ENTITY, serde_json::to_vec(&reason)?),
        None => {
            undo(&input);
            (StatusCode::NO_CONTENT, Vec::new())
        }
    };
    Ok(Response::builder().status(status).body(body.into())?)
}

struct Api {
    address: SocketAddr,
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
    /// Keeps the ids apart from those of an earlier run on the same store.
    run: String,
}

impl Api {
    /// Starts a saga, awaits its outcome, and says whether it completed.
    async fn run(&self, input: Input) -> Result<bool> {
        #[derive(Deserialize)]
        struct Answer {
            status: sagafold::Status,
        }
        let (id, input) = (format!("{}-{}", self.run, input.index), serde_json::to_string(&input)?);
        let request = Request::post("/api/sagas?wait=30s")
            .header("host", "localhost")
            .header("authorization", format!("Bearer {TOKEN}"))
            .header("content-type", "application/json")
            .body(format!(r#"{{"saga":"four-step","id":"{id}","input":{input}}}"#).into())?;
        let mut connection = self.connection().await?;
        let reply = connection.send_request(request).await?;
        let (status, body) = (reply.status(), reply.collect().await?.to_bytes());
        self.idle.lock().unwrap().push(connection);
        ensure!(status == StatusCode::CREATED, "{status}: {body:?}");
        let Answer { status } = serde_json::from_slice(&body)?;
        ensure!(status.is_ended(), "{body:?}");
        Ok(status == sagafold::Status::Completed)
    }

    async fn connection(&self) -> Result<SendRequest<Full<Bytes>>> {
        let idle = self.idle.lock().unwrap().pop();
        if let Some(mut connection) = idle {
            connection.ready().await?;
            return Ok(connection);
        }
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(connection)
    }
}

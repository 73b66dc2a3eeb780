//! The four-step workload through `sagafold serve`, with every start and every step a request over
//! loopback HTTP. Prints one JSON line.
//!
//! The callers are those of the peers' harnesses. They and the steps' service share this process, and
//! the server's cores, so they speak only as much HTTP as they must.

use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use httparse::{EMPTY_HEADER, Status, parse_headers};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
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

struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Connection {
    fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(4096) })
    }

    /// `head` is the first line and any headers.
    async fn send(&mut self, head: &str, body: &str) -> Result<()> {
        let message = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        Ok(self.stream.write_all(message.as_bytes()).await?)
    }

    /// The next message's path or status, and its body. Neither side sends two at once.
    async fn receive(&mut self) -> Result<(&str, &[u8])> {
        self.buffer.clear();
        let (line, body) = loop {
            ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the peer hung up");
            let Some(line) = self.buffer.iter().position(|&byte| byte == b'\n') else { continue };
            let mut headers = [EMPTY_HEADER; 16];
            let parsed = parse_headers(&self.buffer[line + 1..], &mut headers)?;
            let Status::Complete((size, headers)) = parsed else { continue };
            let length =
                headers.iter().find(|it| it.name == "content-length").context("a length")?;
            if self.buffer.len()
                >= line + 1 + size + str::from_utf8(length.value)?.parse::<usize>()?
            {
                break (line, line + 1 + size);
            }
        };
        let second_word = str::from_utf8(&self.buffer[..line])?.split(' ').nth(1);
        Ok((second_word.context("a first line")?, &self.buffer[body..]))
    }
}

async fn serve_steps(listener: TcpListener) -> Result<()> {
    loop {
        tokio::spawn(answer_calls(Connection::new(listener.accept().await?.0)?));
    }
}

async fn answer_calls(mut connection: Connection) -> Result<()> {
    #[derive(Deserialize)]
    struct Call {
        input: Input,
    }
    loop {
        let (path, body) = connection.receive().await?;
        let Call { input } = serde_json::from_slice(body)?;
        let (head, body) = match path[1..].parse().map(|step| act(step, &input)) {
            Ok(Ok(output)) => ("HTTP/1.1 200 OK", serde_json::to_string(&output)?),
            Ok(Err(reason)) => ("HTTP/1.1 422 Declined", serde_json::to_string(&reason)?),
            Err(_) => {
                undo(&input);
                ("HTTP/1.1 200 OK", String::new())
            }
        };
        connection.send(head, &body).await?;
    }
}

struct Api {
    address: SocketAddr,
    idle: Mutex<Vec<Connection>>,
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
        let head = format!(
            "POST /api/sagas?wait=30s HTTP/1.1\r\nhost: localhost\r\n\
             authorization: Bearer {TOKEN}\r\ncontent-type: application/json"
        );
        let idle = self.idle.lock().unwrap().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => Connection::new(TcpStream::connect(self.address).await?)?,
        };
        let start = format!(r#"{{"saga":"four-step","id":"{id}","input":{input}}}"#);
        connection.send(&head, &start).await?;
        let (code, body) = connection.receive().await?;
        ensure!(code == "201", "{code}: {}", body.escape_ascii());
        let Answer { status } = serde_json::from_slice(body)?;
        ensure!(status.is_ended(), "{}", body.escape_ascii());
        self.idle.lock().unwrap().push(connection);
        Ok(status == sagafold::Status::Completed)
    }
}

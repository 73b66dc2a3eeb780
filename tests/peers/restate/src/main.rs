//! Serves the four-step workflow to the Restate server that `run` has started, and calls it through
//! that server. Prints one JSON line.
//!
//!     peer-restate CALLERS SECONDS

use std::error::Error;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use workload::{Input, act, measure, undo};
use restate_sdk::prelude::*;

const ADMIN: &str = "http://127.0.0.1:21070";
const INGRESS: &str = "http://127.0.0.1:21080";
const SERVICE: &str = "127.0.0.1:21090";

struct FourStep;

#[workflow]
impl FourStep {
    #[handler]
    async fn run(&self, cx: WorkflowContext<'_>, Json(input): Json<Input>) -> HandlerResult<bool> {
        let input = &input;
        for step in 1..=4 {
            let action = || async move { Ok(Json(act(step, input).map_err(TerminalError::new)?)) };
            if cx.run(action).name(format!("step{step}")).await.is_err() {
                for done in (1..step).rev() {
                    let compensation = || async move {
                        undo(input);
                        Ok(())
                    };
                    cx.run(compensation).name(format!("undo{done}")).await?;
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[derive(Clone)]
struct Http(Client<HttpConnector, Full<Bytes>>);

impl Http {
    fn new() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self(Client::builder(TokioExecutor::new()).http2_only(true).build(connector))
    }

    async fn post(&self, url: &str, body: Bytes) -> Result<Bytes, Box<dyn Error + Send + Sync>> {
        let request = hyper::Request::post(url).header("content-type", "application/json");
        let reply = self.0.request(request.body(body.into())?).await?;
        let (status, body) = (reply.status(), reply.collect().await?.to_bytes());
        if status.is_success() { Ok(body) } else { Err(format!("{status}: {body:?}").into()) }
    }

    /// For a server that may still be starting.
    async fn post_until_taken(&self, url: &str, body: Bytes) {
        let began = Instant::now();
        while let Err(error) = self.post(url, body.clone()).await {
            assert!(began.elapsed() < Duration::from_secs(30), "{url}: {error}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

fn body(input: &Input) -> Bytes {
    serde_json::to_vec(input).expect("the input is JSON").into()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, callers, seconds] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give CALLERS SECONDS".into());
    };
    // The SDK's server does not set TCP_NODELAY. Its connections inherit that from this socket.
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind(SERVICE.parse()?)?;
    let server = HttpServer::new(Endpoint::builder().bind(FourStep).build());
    tokio::spawn(server.serve_with_cancel(socket.listen(1024)?, std::future::pending::<()>()));

    let http = Http::new();
    let deployment = format!(r#"{{"uri":"http://{SERVICE}"}}"#);
    http.post_until_taken(&format!("{ADMIN}/deployments"), deployment.into()).await;
    // Reaches every partition, so that none is still electing its leader when the clock starts.
    for key in 0..30 {
        let url = format!("{INGRESS}/FourStep/ready-{key}/run");
        http.post_until_taken(&url, body(&Input::new(0))).await;
    }

    let saga = move |input: Input| {
        let (http, url) = (http.clone(), format!("{INGRESS}/FourStep/saga-{}/run", input.index));
        async move { http.post(&url, body(&input)).await.expect("the workflow ends") == "true" }
    };
    println!("{}", measure(callers.parse()?, Duration::from_secs(seconds.parse()?), saga).await);
    Ok(())
}

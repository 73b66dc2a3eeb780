//! Checks the fake against exchanges recorded from a real server.
//!
//! `SAGAFOLD_TEST_EVENTSTORE_EXCHANGES` names their folder. Each file has a list `exchanges` of a
//! `request` (`method`, `host`, `path`, `headers`, `body`) and a `response` (`status`, `headers`, `body`).

use std::{collections::HashMap, path::PathBuf};

use serde_json::{Value, json};

use crate::{Fake, api};

/// Files that ran against one server, in order, each with the exchanges that are left out.
///
/// Those use what the store never does: other users, ETags, gzip, single events, `tryharder`,
/// filters, or a second client that appends during a long poll.
const ONE_NODE: &[(&str, &[usize])] = &[
    ("append-basic", &[]),
    ("append-wrong-expected-version", &[]),
    ("append-kurrent-names-on-old-server", &[]),
    ("append-bad-requests", &[]),
    ("append-idempotency", &[]),
    ("append-size", &[]),
    ("read-paging", &[]),
    ("read-etag-longpoll", &[1, 3, 5]),
    ("read-accept", &[2, 5, 8, 9]),
    ("auth", &[5, 7, 9]),
    ("read-all", &[]),
    ("metadata-truncate", &[1, 3]),
    ("delete-soft", &[]),
    ("delete-hard", &[]),
    ("stream-names", &[]),
    ("fidelity-dates", &[]),
    ("fidelity-numbers", &[]),
    ("fidelity-scalars", &[]),
    ("fidelity-structure", &[]),
    ("fidelity-text", &[]),
    ("fidelity-wrapped", &[]),
];

struct Replay {
    fake: Fake,
    /// Our position in `$all` for each recorded one.
    positions: HashMap<String, String>,
    compared: usize,
    differences: Vec<String>,
}

impl Replay {
    /// Sends a file's requests, each to the node that `prepare` returns, if any.
    async fn file(&mut self, name: &str, prepare: impl Fn(&Fake, usize) -> Option<usize>) {
        let folder = PathBuf::from(std::env::var("SAGAFOLD_TEST_EVENTSTORE_EXCHANGES").unwrap());
        let file = std::fs::read(folder.join(format!("{name}.json"))).unwrap();
        let file: Value = serde_json::from_slice(&file).unwrap();
        for (number, exchange) in file["exchanges"].as_array().unwrap().iter().enumerate() {
            let path = exchange["request"]["path"].as_str().unwrap();
            if let Some(node) = prepare(&self.fake, number).filter(|_| !path.contains("tryharder"))
            {
                let (ours, theirs) = self.exchange(node, exchange).await;
                self.compared += 1;
                if ours != theirs {
                    self.differences
                        .push(format!("{name} {number}: {ours:.400} for {theirs:.400}"));
                }
            }
        }
    }

    /// What matters in our reply and in the recorded one.
    async fn exchange(&mut self, node: usize, exchange: &Value) -> (String, String) {
        let (sent, recorded) = (&exchange["request"], &exchange["response"]);
        let path = sent["path"].as_str().unwrap();
        let path =
            self.positions.iter().fold(path.into(), |path: String, (a, b)| path.replace(a, b));
        let mut request =
            hyper::Request::builder().method(sent["method"].as_str().unwrap()).uri(&path);
        for (name, value) in sent["headers"].as_object().unwrap() {
            request = request.header(name, value.as_str().unwrap());
        }
        let request = request.body(body(sent).into()).unwrap();
        let reply = api::answer(&self.fake.shared, node, &request).await.unwrap();

        let header = |name| reply.headers().get(name).map(|value| value.to_str().unwrap());
        let ours = json!({
            "status": reply.status().as_u16(),
            "headers": {"Location": header("Location"), "ES-CurrentVersion": header("ES-CurrentVersion")},
            "body": str::from_utf8(reply.body()).unwrap(),
        });
        let in_log = path.contains("%24all/");
        if in_log && let (Some(theirs), Some(ours)) = (previous(recorded), previous(&ours)) {
            self.positions.insert(theirs, ours);
        }
        (essence(&ours, in_log), essence(recorded, in_log))
    }
}

/// A request's body. A huge one was recorded as its start and length, and is mostly padding.
fn body(sent: &Value) -> String {
    let Some(chars) = sent["body_chars"].as_u64() else {
        return sent["body"].as_str().unwrap_or_default().into();
    };
    let events = if chars / 1_000_000 == 9 { 3 } else { 1 };
    let event = |n| {
        let (id, padding) =
            (uuid::Uuid::from_u128(n), "x".repeat(chars as usize / events as usize));
        json!({"eventId": id, "eventType": "T", "data": {"s": padding}})
    };
    let mut body = Value::from_iter((1..=events).map(event));
    body[0]["eventId"] = sent["body_prefix"].as_str().unwrap().split('"').nth(3).into();
    body.to_string()
}

fn parsed_body(response: &Value) -> Value {
    serde_json::from_str(response["body"].as_str().unwrap_or_default()).unwrap_or_default()
}

fn previous(response: &Value) -> Option<String> {
    let body = parsed_body(response);
    let link = body["links"].as_array()?.iter().find(|link| link["relation"] == "previous")?;
    Some(link["uri"].as_str()?.rsplit('/').nth(2)?.into())
}

fn essence(response: &Value, in_log: bool) -> String {
    let (body, headers) = (parsed_body(response), &response["headers"]);
    let entry = |entry: &Value| {
        // The spelling of very large and small numbers is .NET's, so compare their values.
        let data = entry["data"].as_str().unwrap_or_default().split([' ', ',', '\n']).map(|word| {
            let number = word.parse::<f64>().ok().filter(|_| word.contains(['e', 'E']));
            number.map_or(word.into(), |number| number.to_string())
        });
        let fields =
            ["eventId", "eventType", "eventNumber", "streamId", "positionStreamId", "metaData"];
        json!([fields.map(|field| &entry[field]), data.collect::<Vec<_>>().join(" ")])
    };
    // Two logs differ in their offsets and system events.
    let comparable = |entry: &&Value| !in_log || entry["positionStreamId"] == "all-1";
    let entries = body["entries"].as_array().into_iter().flatten().filter(comparable).map(entry);
    json!([
        response["status"],
        headers["ES-CurrentVersion"],
        headers["Location"].as_str().and_then(|location| location.rsplit('/').next()),
        body["state"],
        body["headOfStream"],
        previous(response).map(|from| if in_log {
            from.ends_with("0000000").to_string()
        } else {
            from
        }),
        entries.collect::<Vec<_>>(),
    ])
    .to_string()
}

#[tokio::test(start_paused = true)]
#[ignore = "needs exchanges recorded from EventStoreDB"]
async fn fake_answers_as_the_real_server_did() {
    let (positions, differences) = Default::default();
    let mut replay = Replay { fake: Fake::cluster(2).await, positions, compared: 0, differences };
    for (name, left_out) in ONE_NODE {
        replay.file(name, |_, number| (!left_out.contains(&number)).then_some(0)).await;
    }
    // In the last exchange, the follower happened to have caught up.
    replay.file("cluster-follower", |_, number| (number < 4).then_some(1)).await;
    replay.file("cluster-read-all-on-each-node", |_, number| Some(usize::from(number > 1))).await;
    let stall = |fake: &Fake, number| {
        fake.state().stalled = number < 2;
        Some(0)
    };
    replay.file("cluster-write-timeout", stall).await;
    for (name, elected_from) in [("cluster-no-quorum", usize::MAX), ("startup-not-ready", 1)] {
        let elect = |fake: &Fake, number| {
            fake.elect((number >= elected_from).then_some(0));
            Some(0)
        };
        replay.file(name, elect).await;
    }
    assert!(replay.differences.is_empty(), "{}", replay.differences.join("\n"));
    println!("{} exchanges agree", replay.compared);
}

//! Gets a request to whichever node leads the cluster.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use percent_encoding::percent_decode_str;
use reqwest::{Client, RequestBuilder, Response, header, redirect};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::Deserialize;
use url::Url;

use crate::store::{
    StoreError,
    server::{Address, Place},
};

/// The last entry of the global log, which every server with AtomPub has.
pub const HEAD: &str = "%24all/head/backward/1";

const UNAUTHORIZED: &str = "it refused the user, who must be able to read $all and write streams";

/// The nodes that the URL names. It holds the password, so it has no `Debug`.
pub struct Cluster {
    pub place: Place,
    pub timeout: Duration,
    client: Client,
    login: Option<(String, String)>,
    nodes: Vec<Url>,
    /// An index into `nodes`: where the next request goes first.
    leader: AtomicUsize,
}

/// Why a node did not serve a request.
enum Miss {
    /// It names another as the leader.
    Redirected(Url),
    Failed(StoreError),
    /// It took the whole timeout, so this request gets no other node.
    Silent(StoreError),
}

impl Cluster {
    pub fn new(address: Address) -> Result<Self, StoreError> {
        let Address { place, url, settings, timeout } = address;
        if url.path() != "/" {
            return Err(place.unusable("give the server's address with no path"));
        }
        let first = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let others = settings.get("nodes").into_iter().flat_map(|nodes| nodes.split(','));
        let node = |host: &str| {
            let node = Url::parse(&format!("{}://{}", url.scheme(), host.trim())).ok();
            node.filter(|node| node.path() == "/" && node.username().is_empty())
                .ok_or_else(|| place.unusable("`nodes` must be host:port,host:port,…"))
        };
        let nodes = [first].into_iter().chain(others).map(node).collect::<Result<_, _>>()?;

        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (!url.username().is_empty())
            .then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        let tls = tls(&url, settings.get("ca")).map_err(|error| place.unusable(error))?;
        let client = Client::builder()
            .tls_backend_preconfigured(tls)
            // reqwest would follow a redirect anywhere, and drop the credentials on the way.
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(timeout / 4)
            .build()
            .map_err(|error| place.unusable(error))?;
        Ok(Self { place, timeout, client, login, nodes, leader: AtomicUsize::new(0) })
    }

    /// Sends a request for a path under `/streams/` to the leader, trying each node at most once.
    ///
    /// That is safe for an append too, since the server recognises one that it already has.
    pub async fn send(
        &self,
        path: &str,
        build: impl Fn(&Client, String) -> RequestBuilder,
    ) -> Result<Response, StoreError> {
        let mut untried: Vec<_> = (0..self.nodes.len()).collect();
        untried.rotate_left(self.leader.load(Relaxed));
        let mut failure = None;
        while !untried.is_empty() {
            let at = untried.remove(0);
            match self.ask(&self.nodes[at], path, &build).await {
                Ok(response) => {
                    self.leader.store(at, Relaxed);
                    return Ok(response);
                }
                Err(Miss::Redirected(to)) => {
                    // Only the nodes in the URL are trusted with the password.
                    match self.nodes.iter().position(|node| node.origin() == to.origin()) {
                        Some(leader) => untried.sort_by_key(|&node| node != leader),
                        None => {
                            let leader = to.origin().ascii_serialization();
                            let problem = format!("its leader is {leader}; add that to `nodes`");
                            failure = Some(self.place.unavailable(problem));
                        }
                    }
                }
                // A transient error wins, since it may hide an append that landed.
                Err(Miss::Failed(error)) => {
                    failure = failure.filter(StoreError::is_transient).or(Some(error))
                }
                Err(Miss::Silent(error)) => {
                    self.leader.store((at + 1) % self.nodes.len(), Relaxed);
                    return Err(error);
                }
            }
        }
        Err(failure.unwrap_or_else(|| self.place.unavailable("its nodes disagree on a leader")))
    }

    async fn ask(
        &self,
        node: &Url,
        path: &str,
        build: impl Fn(&Client, String) -> RequestBuilder,
    ) -> Result<Response, Miss> {
        let response = self.exchange(node, path, build).await?;
        let location = response.headers().get(header::LOCATION);
        let location = || node.join(location?.to_str().ok()?).ok();
        match response.status().as_u16() {
            // A read-only replica says 500.
            307 | 500 if let Some(leader) = location() => Err(Miss::Redirected(leader)),
            // Version 5 also says this while it boots or has no leader.
            401 => Err(Miss::Failed(self.place.unavailable(UNAUTHORIZED))),
            502..=504 => Err(Miss::Failed(self.place.unavailable(response.status().to_string()))),
            // Without AtomPub everything is missing, which must not pass for an empty stream.
            404 => match self.exchange(node, HEAD, Client::get).await?.status().as_u16() {
                200 => Ok(response),
                404 => Err(Miss::Failed(self.place.unusable(
                    "it has no AtomPub API; start EventStoreDB with --enable-atom-pub-over-http",
                ))),
                _ => Err(Miss::Failed(self.place.unavailable("it is not ready"))),
            },
            _ => Ok(response),
        }
    }

    async fn exchange(
        &self,
        node: &Url,
        path: &str,
        build: impl Fn(&Client, String) -> RequestBuilder,
    ) -> Result<Response, Miss> {
        // A follower's reads can be stale, so only the leader may answer.
        let mut request = build(&self.client, format!("{node}streams/{path}"))
            .header(header::ACCEPT, "application/vnd.eventstore.atom+json")
            .header("ES-RequireLeader", "true");
        // Version 5 knows only this spelling. It needs none for $all, where it would resolve links.
        if !path.starts_with("%24all") {
            request = request.header("ES-RequireMaster", "true");
        }
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password));
        }
        let mut request = request.build().map_err(|error| Miss::Failed(self.lost(error)))?;
        request.timeout_mut().get_or_insert(self.timeout);
        self.client.execute(request).await.map_err(|error| {
            let silent = error.is_timeout() && !error.is_connect();
            if silent { Miss::Silent(self.lost(error)) } else { Miss::Failed(self.lost(error)) }
        })
    }

    /// The error for a request that got no whole reply.
    pub fn lost(&self, error: reqwest::Error) -> StoreError {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        self.place.unavailable(causes.last().map(ToString::to_string).unwrap_or_default())
    }

    /// Checks that the cluster will serve us, and tells a wrong password from a passing refusal.
    pub async fn check(&self) -> Result<(), StoreError> {
        let refused = |reply: &Result<_, _>| matches!(reply, Err(StoreError::Unavailable { cause, .. }) if cause.to_string() == UNAUTHORIZED);
        let mut reply = self.send(HEAD, Client::get).await;
        if refused(&reply) {
            if !self.has_leader().await {
                return Err(self.place.unavailable("it is starting, or has no leader"));
            }
            // The leader may have been elected since.
            reply = self.send(HEAD, Client::get).await;
        }
        if refused(&reply) { Err(self.place.unusable(UNAUTHORIZED)) } else { reply.map(drop) }
    }

    async fn has_leader(&self) -> bool {
        #[derive(Deserialize)]
        struct Info {
            state: String,
        }
        let state = async |node: &Url| {
            let request = self.client.get(format!("{node}info")).timeout(self.timeout);
            let response = request.header(header::ACCEPT, "application/json").send().await.ok()?;
            serde_json::from_slice::<Info>(&response.bytes().await.ok()?).ok()
        };
        let states = futures_util::future::join_all(self.nodes.iter().map(state)).await;
        let settled = ["master", "slave", "leader", "follower"];
        states.into_iter().flatten().any(|info| settled.contains(&info.state.as_str()))
    }
}

/// Trusts only the CAs in the file `ca`, or else the system's.
fn tls(url: &Url, ca: Option<&String>) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    match (url.scheme(), ca) {
        ("https", Some(ca)) => {
            let file = CertificateDer::pem_file_iter(ca);
            let file = file.map_err(|error| format!("cannot read `ca`: {error}"))?;
            if roots.add_parsable_certificates(file.flatten()).0 == 0 {
                return Err("`ca` holds no PEM certificate".into());
            }
        }
        ("https", None) => {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        (_, Some(_)) => return Err("`ca` needs an https:// URL".into()),
        (_, None) => {}
    }
    // Not the process's default provider, which is the application's to choose.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    Ok(config.with_root_certificates(roots).with_no_client_auth())
}

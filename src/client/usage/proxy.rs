//! Relays requests to a model API, and records what each answer says that it used.
//!
//! Keys and content pass through memory only.

use std::error::Error;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Path as UrlParts, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use reqwest::{Client, Url};
use serde::Deserialize;

use super::meter::Meter;
use super::tokens::ModelCall;

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const CHAT_HEADER: &str = "x-claude-code-session-id";
/// Headers about one connection, which a proxy must not pass on.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Where one provider's requests go.
#[derive(Clone)]
pub struct Upstream {
    base: String,
    client: Client,
}

impl Upstream {
    /// The error gives the cause and the cure.
    pub fn parse(base: &str) -> Result<Self, String> {
        let url = Url::parse(base).map_err(|error| format!("{error}; write it as https://HOST"))?;
        let local = url.host_str().is_some_and(is_loopback);
        if !(url.scheme() == "https" || url.scheme() == "http" && local) {
            return Err(
                "API keys would travel unencrypted; use https, or a loopback address".into(),
            );
        }
        if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
            return Err("give only a host and a path; the agent sends the rest".into());
        }
        #[expect(
            deprecated,
            reason = "ring lacks only post-quantum key exchange, and is quick to build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT);
        let builder = if local { builder.no_proxy() } else { builder };
        Ok(Self {
            base: url.as_str().trim_end_matches('/').to_owned(),
            client: builder
                .build()
                .map_err(|error| format!("{}; install ca-certificates", causes(&error)))?,
        })
    }
}

pub struct Proxy {
    anthropic: Upstream,
    openai: Upstream,
    record: PathBuf,
    warn: fn(String),
}

#[derive(Deserialize)]
struct Route {
    session: Option<String>,
    provider: String,
}

impl Proxy {
    /// It records for the checkout at `repo_root`. `warn` hears of calls that it could not record.
    pub fn new(
        state_home: &Path,
        repo_root: &Path,
        anthropic: Upstream,
        openai: Upstream,
        warn: fn(String),
    ) -> io::Result<Self> {
        let record = super::proxy_record(state_home, repo_root);
        append(&record, b"")?;
        Ok(Self {
            anthropic,
            openai,
            record,
            warn,
        })
    }

    pub fn into_router(self) -> Router {
        Router::new()
            .route("/{provider}/{*rest}", any(relay))
            .route("/session/{session}/{provider}/{*rest}", any(relay))
            .fallback(async || no_such_route())
            .with_state(Arc::new(self))
    }
}

async fn relay(
    State(proxy): State<Arc<Proxy>>,
    UrlParts(route): UrlParts<Route>,
    request: Request,
) -> Response {
    if !is_from_a_local_program(request.headers()) {
        return failure(
            StatusCode::FORBIDDEN,
            "only programs on this machine may call, at 127.0.0.1 or localhost, and no web page",
        );
    }
    let upstream = match route.provider.as_str() {
        "anthropic" => &proxy.anthropic,
        "openai" => &proxy.openai,
        _ => return no_such_route(),
    };
    let (mut head, body) = request.into_parts();
    // Cut from the raw target, so that its escapes stay as they are.
    let target = head
        .uri
        .path_and_query()
        .map_or("", |target| target.as_str());
    let own_parts = if route.session.is_some() { 4 } else { 2 };
    let rest = target.splitn(own_parts + 1, '/').last().unwrap_or_default();
    let chat_id = head
        .headers
        .get(CHAT_HEADER)
        .and_then(|id| id.to_str().ok());
    let chat_id = chat_id
        .or(route.session.as_deref())
        .unwrap_or(&route.provider)
        .to_owned();
    let is_call = head.method == Method::POST;

    drop_hop_by_hop(&mut head.headers);
    // A compressed answer could not be metered.
    head.headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
    let mut outgoing = upstream
        .client
        .request(head.method, format!("{}/{rest}", upstream.base))
        .headers(head.headers);
    if !body.is_end_stream() {
        outgoing = outgoing.body(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    let answer = match outgoing.send().await {
        Ok(answer) => answer,
        Err(error) => {
            // The URL's query may hold a key.
            let why = causes(&error.without_url());
            return failure(
                StatusCode::BAD_GATEWAY,
                &format!("cannot reach {}: {why}", upstream.base),
            );
        }
    };

    let (status, mut headers) = (answer.status(), answer.headers().clone());
    drop_hop_by_hop(&mut headers);
    let streamed = headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let mut recorder = (is_call && status.is_success()).then(|| Recorder {
        proxy: proxy.clone(),
        meter: Meter::new(streamed),
        chat_id,
        session: route.session,
    });
    let chunks = answer.bytes_stream().inspect_ok(move |chunk| {
        if let Some(recorder) = &mut recorder {
            recorder.meter.feed(chunk);
        }
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}

/// Records when dropped, since an answer that either side cuts short is still paid for.
struct Recorder {
    proxy: Arc<Proxy>,
    meter: Meter,
    chat_id: String,
    session: Option<String>,
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let reading = self.meter.finish();
        let Some(model) = reading.model else { return };
        let at = Timestamp::now();
        let call = ModelCall {
            id: reading.id.unwrap_or_else(|| at.to_string()),
            at,
            chat_id: std::mem::take(&mut self.chat_id),
            session: self.session.take(),
            model,
            counts: reading.counts,
        };
        let record = &self.proxy.record;
        let line = serde_json::to_string(&call).map_err(io::Error::from);
        if let Err(error) = line.and_then(|line| append(record, (line + "\n").as_bytes())) {
            (self.proxy.warn)(format!(
                "a call went unrecorded: {}: {error}",
                record.display()
            ));
        }
    }
}

fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
    }
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?
        .write_all(bytes)
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

/// A browser adds `Origin`, and a page that points its own name at loopback shows in `Host`.
fn is_from_a_local_program(headers: &HeaderMap) -> bool {
    let host = headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let name = host.rsplit_once(':').map_or(host, |(name, _port)| name);
    is_loopback(name) && !headers.contains_key(header::ORIGIN)
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

fn no_such_route() -> Response {
    failure(
        StatusCode::NOT_FOUND,
        "the base URL must end in /anthropic or /openai/v1, optionally after /session/NAME",
    )
}

/// In the shape that both providers' clients print.
fn failure(status: StatusCode, message: &str) -> Response {
    let error =
        serde_json::json!({"type": "api_error", "message": format!("leasefs proxy: {message}")});
    (
        status,
        Json(serde_json::json!({"type": "error", "error": error})),
    )
        .into_response()
}

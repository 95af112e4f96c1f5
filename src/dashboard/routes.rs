//! The HTTP side. `/protection` and `/api/protection` are kept for good; the routes below
//! `/protection/` belong to the page's script.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, Request as HttpRequest, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;

use super::access::{Access, Rejection, Visitor, Wish};
use super::observe::{Selection, observe};
use super::view::{Diff, Live, Page, Spend};
use crate::api::{Client, Decision, DraftText, Failure, Figure, RepoPath, Report, Request};
use crate::policy::parse_duration;
use crate::usage::Usage;

const DEFAULT_WINDOW: &str = "24h";
const SECRET_HEADER: &str = "x-leasefs-secret";

/// On every response. Nothing inline runs, and no other site can frame the buttons.
const PRECAUTIONS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Site {
    pub access: Access,
    pub client: Client,
    pub usage: Mutex<Usage>,
}

type Shared = State<Arc<Site>>;

pub fn router(site: Site) -> Router {
    let site = Arc::new(site);
    Router::new()
        .route("/", get(home))
        .route("/protection", get(page))
        .route("/api/protection", get(report))
        .route("/protection/live", get(live))
        .route("/protection/usage", get(usage))
        .route("/protection/drafts/{id}", get(draft))
        .route("/protection/actions", post(act))
        .route("/assets/{name}", get(asset))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site)
}

async fn guard(State(site): Shared, request: HttpRequest, next: Next) -> Response {
    let mut response = match admit(&site.access, &request) {
        Ok(()) => next.run(request).await,
        Err(rejection @ Rejection::Token) => {
            let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
            (StatusCode::UNAUTHORIZED, challenge, rejection.to_string()).into_response()
        }
        Err(rejection) => (StatusCode::FORBIDDEN, rejection.to_string()).into_response(),
    };
    for (name, value) in PRECAUTIONS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn admit(access: &Access, request: &HttpRequest) -> Result<(), Rejection> {
    let header = |name| Some(request.headers().get(name)?.to_str().unwrap_or_default());
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    let bearer = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
    let visitor = Visitor {
        host: header("host"),
        origin: header("origin"),
        token: bearer.or_else(|| parameters.find_map(|pair| pair.strip_prefix("token="))),
        secret: header(SECRET_HEADER),
    };
    let wish = match *request.method() {
        Method::GET | Method::HEAD if request.uri().path().starts_with("/assets/") => Wish::Asset,
        Method::GET | Method::HEAD => Wish::Look,
        _ => Wish::Act,
    };
    access.check(visitor, wish)
}

/// An answer in plain text, with the cause and the cure.
struct Problem(StatusCode, String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::Error(_) => StatusCode::SERVICE_UNAVAILABLE,
            Failure::Denied(_) | Failure::Refused(_) => StatusCode::CONFLICT,
        };
        Self(status, failure.to_string())
    }
}

/// Calls to the daemon block, so they leave the thread that serves connections.
async fn blocking<T: Send + 'static>(
    site: Arc<Site>,
    work: impl FnOnce(&Site) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(move || work(&site)).await;
    done.map_err(Failure::from_error)?
}

fn html(template: &impl Template) -> Result<Html<String>, Problem> {
    Ok(Html(template.render().map_err(Failure::from_error)?))
}

#[derive(Deserialize)]
struct Choice {
    window: Option<String>,
    figure: Option<Figure>,
}

impl Choice {
    fn selection(&self) -> Result<Selection, Problem> {
        let window = parse_duration(self.window.as_deref().unwrap_or(DEFAULT_WINDOW));
        Ok(Selection {
            window: window.map_err(|error| Problem(StatusCode::BAD_REQUEST, error))?,
            figure: self.figure,
        })
    }

    async fn live(&self, site: Arc<Site>) -> Result<Live, Problem> {
        let selection = self.selection()?;
        let observed = blocking(site, move |site| observe(&site.client, selection)).await?;
        Ok(Live::new(&observed))
    }
}

async fn home(request: HttpRequest) -> Redirect {
    Redirect::temporary(&match request.uri().query() {
        Some(query) => format!("/protection?{query}"),
        None => "/protection".to_owned(),
    })
}

/// Without a daemon the page still loads, says why it is empty, and keeps trying.
async fn page(State(site): Shared, Query(choice): Query<Choice>) -> Result<Html<String>, Problem> {
    choice.selection()?;
    let live = choice.live(site.clone()).await;
    html(&Page::new(
        site.client.root(),
        live.map_err(|problem| problem.1),
    ))
}

async fn live(State(site): Shared, Query(choice): Query<Choice>) -> Result<Html<String>, Problem> {
    html(&choice.live(site).await?)
}

async fn report(
    State(site): Shared,
    Query(choice): Query<Choice>,
) -> Result<Json<Report>, Problem> {
    let window = choice.selection()?.window;
    let report = blocking(site, move |site| {
        site.client.ask(Request::Report { window })
    });
    Ok(Json(report.await?))
}

async fn usage(State(site): Shared, Query(choice): Query<Choice>) -> Result<Html<String>, Problem> {
    let selection = choice.selection()?;
    let spend = blocking(site, move |site| {
        let report = site.usage.lock().refresh(selection.start());
        let status = site.client.ask(Request::Status)?;
        Ok(Spend::new(&report, &status, selection, Timestamp::now()))
    });
    html(&spend.await?)
}

async fn draft(State(site): Shared, Path(id): Path<u64>) -> Result<Html<String>, Problem> {
    let draft: DraftText =
        blocking(site, move |site| site.client.ask(Request::Draft { id })).await?;
    html(&Diff::new(id, &draft.diff))
}

/// All that the page can make the daemon do.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", tag = "action")]
enum Action {
    Approve { negotiation: u64 },
    Decline { negotiation: u64 },
    Yield { target: RepoPath },
    Break { target: RepoPath },
    Send { session: String, text: String },
}

impl From<Action> for Request {
    fn from(action: Action) -> Self {
        let decide = |negotiation, decision| Self::Decide {
            negotiation,
            decision,
        };
        match action {
            Action::Approve { negotiation } => decide(negotiation, Decision::Approve),
            Action::Decline { negotiation } => decide(negotiation, Decision::Decline),
            Action::Yield { target } => Self::Yield { target },
            Action::Break { target } => Self::Release {
                target: Some(target),
                force: true,
            },
            Action::Send { session, text } => Self::Send { session, text },
        }
    }
}

async fn act(State(site): Shared, Json(action): Json<Action>) -> Result<String, Problem> {
    let reply = blocking(site, |site| site.client.call(action.into())).await?;
    Ok(reply.to_string())
}

async fn asset(Path(name): Path<String>) -> Response {
    let (kind, content) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("assets/style.css")),
        "page.js" => (
            "text/javascript; charset=utf-8",
            include_str!("assets/page.js"),
        ),
        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::CONTENT_TYPE, kind)], content).into_response()
}

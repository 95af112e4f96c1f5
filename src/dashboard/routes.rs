//! The HTTP side. `/protection` and `/api/protection` are kept for good; the routes below
//! `/protection/` belong to the page's script.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{ConnectInfo, FromRequestParts, Path, Query, Request as HttpRequest, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use leasefs_api::{Failure, Report, Request};
use serde::Deserialize;

use super::access::{Rejection, Visitor, Wish};
use super::actions::{Action, Outcome, perform};
use super::address::{Address, Parameters};
use super::peer::Peer;
use super::site::{Contest, Question, Site};
use super::view::{Document, WorkspaceDiff};
use super::workspaces;

/// After this the page is sent without its content, which its script then waits for.
const PAGE_PATIENCE: Duration = Duration::from_secs(3);
const REPORT_PATIENCE: Duration = Duration::from_secs(10);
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

type Shared = State<Arc<Site>>;

pub fn router(site: Site) -> Router {
    let site = Arc::new(site);
    Router::new()
        .route("/", get(home))
        .route("/protection", get(page))
        .route("/api/protection", get(report))
        .route("/protection/live", get(live))
        .route("/protection/usage", get(usage))
        .route("/protection/cost", get(cost))
        .route("/protection/changes", get(changes))
        .route("/protection/drafts/{id}", get(draft))
        .route("/protection/tries/{id}", get(tries))
        .route("/protection/workspace", get(workspace))
        .route("/protection/evidence", get(evidence))
        .route("/protection/dialog", get(dialog))
        .route("/protection/actions", post(act))
        .route("/protection/cancel", post(cancel))
        .route("/assets/{name}", get(asset))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site)
}

async fn guard(State(site): Shared, request: HttpRequest, next: Next) -> Response {
    let mut response = match admit(&site, &request) {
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

fn admit(site: &Site, request: &HttpRequest) -> Result<(), Rejection> {
    let user = (request.extensions().get::<ConnectInfo<Peer>>()).and_then(|peer| peer.user);
    let header = |name| Some(request.headers().get(name)?.to_str().unwrap_or_default());
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    let bearer = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
    let visitor = Visitor {
        is_owner: user.is_some_and(|user| site.owners.contains(&user)),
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
    site.access.check(visitor, wish)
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

/// Calls to the engine block, so they leave the thread that serves connections.
async fn blocking<T: Send + 'static>(
    site: Arc<Site>,
    work: impl FnOnce(&Site) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(move || work(&site)).await;
    done.map_err(Failure::from_error)?
}

async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let silent = "leasefs does not answer. `leasefs restart` replaces an engine that hangs.";
    let done = tokio::time::timeout(patience, work).await;
    done.map_err(|_| Failure::Error(silent.to_owned()))?
}

type Rendered = Result<Html<String>, Problem>;

async fn render<T: Template>(
    site: Arc<Site>,
    part: impl FnOnce(&Site) -> Result<T, Failure> + Send + 'static,
) -> Rendered {
    let html = blocking(site, |site| {
        part(site)?.render().map_err(Failure::from_error)
    });
    Ok(Html(html.await?))
}

impl<S: Sync> FromRequestParts<S> for Address {
    type Rejection = (StatusCode, String);

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let query = Query::<Parameters>::try_from_uri(&parts.uri).map_err(|it| it.to_string());
        (query.and_then(|Query(parameters)| Self::new(parameters)))
            .map_err(|complaint| (StatusCode::BAD_REQUEST, complaint))
    }
}

async fn home(request: HttpRequest) -> Redirect {
    Redirect::temporary(&match request.uri().query() {
        Some(query) => format!("/protection?{query}"),
        None => "/protection".to_owned(),
    })
}

/// Without an engine the page still loads, says why it is empty, and keeps trying.
async fn page(State(site): Shared, address: Address) -> Rendered {
    let wanted = address.clone();
    let live = blocking(site.clone(), move |site| site.live(&wanted));
    let live = within(PAGE_PATIENCE, live).await;
    let document = Document::new(site.client.root(), &address, live);
    Ok(Html(document.render().map_err(Failure::from_error)?))
}

async fn report(State(site): Shared, address: Address) -> Result<Json<Report>, Problem> {
    let window = address.window;
    let report = blocking(site, move |site| {
        site.client.ask(Request::Report { window })
    });
    Ok(Json(within(REPORT_PATIENCE, report).await?))
}

async fn live(State(site): Shared, address: Address) -> Rendered {
    render(site, move |site| site.live(&address)).await
}

async fn usage(State(site): Shared, address: Address) -> Rendered {
    render(site, move |site| site.spend(&address)).await
}

async fn cost(State(site): Shared, address: Address) -> Rendered {
    render(site, move |site| Ok(site.spend(&address)?.into_cost())).await
}

async fn changes(State(site): Shared, address: Address) -> Rendered {
    render(site, move |site| site.changes(&address)).await
}

async fn draft(State(site): Shared, Path(id): Path<u64>, address: Address) -> Rendered {
    render(site, move |site| site.draft(id, false, &address)).await
}

/// A draft, and the same session's earlier ones of its file.
async fn tries(State(site): Shared, Path(id): Path<u64>, address: Address) -> Rendered {
    render(site, move |site| site.draft(id, true, &address)).await
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

async fn workspace(State(site): Shared, Query(Named { name }): Query<Named>) -> Rendered {
    render(site, move |site| {
        Ok(WorkspaceDiff::new(workspaces::changes(
            &site.client,
            &name,
        )?))
    })
    .await
}

async fn evidence(State(site): Shared, Query(contest): Query<Contest>) -> Rendered {
    render(site, move |site| site.evidence(&contest)).await
}

async fn dialog(State(site): Shared, Query(question): Query<Question>) -> Rendered {
    render(site, move |site| site.dialog(&question)).await
}

/// The page names each action that it posts, so that it can cancel it.
#[derive(Deserialize)]
struct Job {
    #[serde(default)]
    job: String,
}

async fn cancel(State(site): Shared, Query(Job { job }): Query<Job>) {
    site.jobs.cancel(&job);
}

async fn act(
    State(site): Shared,
    Query(Job { job }): Query<Job>,
    Json(action): Json<Action>,
) -> Result<String, Problem> {
    let outcome = blocking(site, move |site| {
        site.jobs.run(&job, |cancel| perform(site, action, cancel))
    });
    match outcome.await? {
        Outcome::Done(message) => Ok(message),
        Outcome::Changed => Err(Problem(
            StatusCode::PRECONDITION_FAILED,
            "Nothing was done, because this has changed since you looked. It is now as shown here."
                .to_owned(),
        )),
    }
}

async fn asset(Path(name): Path<String>) -> Response {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    let (kind, content) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("assets/style.css")),
        "page.js" => (SCRIPT, include_str!("assets/page.js")),
        "actions.js" => (SCRIPT, include_str!("assets/actions.js")),
        "aim.js" => (SCRIPT, include_str!("assets/aim.js")),
        "live.js" => (SCRIPT, include_str!("assets/live.js")),
        "morph.js" => (SCRIPT, include_str!("assets/morph.js")),
        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::CONTENT_TYPE, kind)], content).into_response()
}

//! The one way to a handler: who is asking, whether they may, and only then what they sent.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::header::{self, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use banto_core::notice;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use schemars::SchemaGenerator;
use serde_json::json;

use crate::error::{Error, Result};
use crate::shapes::{Input, NoContent, Reply, Shape};
use crate::visit::Visit;
use crate::{Web, pages, table};

/// Room for the longest message even if JSON escapes every byte of it.
const USUAL_BODY_BYTES: usize = 2 << 20;
const OPEN_BODY_BYTES: usize = 16 << 10;
const BODY_PATIENCE: Duration = Duration::from_secs(300);

/// Nothing from another host, and no script or style but the console's own files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Anyone,
    /// Any user, even one who has yet to change the password that they were given.
    SignedIn,
    Member,
    Admin,
    /// An admin, or `API_SERVER_KEY`.
    Service,
}

type Handler = Box<dyn Fn(Arc<Visit>, &[u8]) -> Result<BoxFuture<'static, Result<Response>>> + Send + Sync>;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub summary: &'static str,
    pub most_bytes: usize,
    pub takes: fn(&mut SchemaGenerator) -> Vec<Shape>,
    pub gives: fn(&mut SchemaGenerator) -> Vec<Shape>,
    handler: Handler,
}

impl Route {
    pub fn new<I: Input + 'static, R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
        method: Method,
        path: &'static str,
        access: Access,
        handle: fn(Arc<Visit>, I) -> F,
        summary: &'static str,
    ) -> Self {
        let handler: Handler = Box::new(move |visit, body| {
            let input = I::read(visit.uri.query().unwrap_or_default(), body)?;
            Ok(handle(visit, input).map(|reply| reply.map(R::into_response)).boxed())
        });
        let most_bytes = if access == Access::Anyone { OPEN_BODY_BYTES } else { USUAL_BODY_BYTES };
        Self { method, path, access, summary, most_bytes, takes: I::shapes, gives: R::shapes, handler }
    }

    /// It takes attachments, in base64.
    pub fn roomy(self) -> Self {
        Self { most_bytes: 24 << 20, ..self }
    }

    pub fn is_page(&self) -> bool {
        !["/api/", "/v1/", "/config/", "/metrics", "/health"].iter().any(|start| self.path.starts_with(start))
    }
}

pub fn router(web: Web) -> Router {
    router_of(web, table::routes())
}

/// For a process that takes no work in.
pub fn monitoring_router(web: Web) -> Router {
    router_of(
        web,
        table::routes().into_iter().filter(|route| ["/healthz", "/health", "/metrics"].contains(&route.path)),
    )
}

fn router_of(web: Web, routes: impl IntoIterator<Item = Route>) -> Router {
    let web = Arc::new(web);
    let handler = |route: Route| {
        let (web, route) = (web.clone(), Arc::new(route));
        move |request: Request| answer(web.clone(), route.clone(), request)
    };
    let mut router = Router::new();
    for route in routes {
        let (path, method) = (route.path, MethodFilter::try_from(route.method.clone()).unwrap_or(MethodFilter::GET));
        router = router.route(path, on(method, handler(route)));
    }
    // Only someone who has signed in learns which routes there are not.
    let refusal = |refuse| handler(Route::new(Method::GET, "/api/", Access::SignedIn, refuse, ""));
    // Those that are set up have routes of their own, which win.
    let webhook = Route::new(Method::POST, "/api/", Access::Anyone, no_webhook, "");
    let router = router.route("/webhooks/{name}", on(MethodFilter::POST, handler(webhook)));
    router.method_not_allowed_fallback(refusal(no_method)).fallback(refusal(no_route))
}

fn no_route(_: Arc<Visit>, (): ()) -> Ready<Result<NoContent>> {
    ready(Err(Error::missing(notice!("There is no such route.", "そのページはありません。"))))
}

fn no_webhook(_: Arc<Visit>, (): ()) -> Ready<Result<NoContent>> {
    ready(Err(Error::missing(notice!(
        "This webhook is off. A forge's needs its token and a secret, such as GITHUB_WEBHOOK_SECRET, and Discord's needs the bot's token.",
        "この Webhook は無効です。リポジトリ側にはトークンとシークレット（GITHUB_WEBHOOK_SECRET など）が、Discord にはボットのトークンが必要です。"
    ))))
}

fn no_method(_: Arc<Visit>, (): ()) -> Ready<Result<NoContent>> {
    let why = notice!("This route has no such method.", "このルートにそのメソッドはありません。");
    ready(Err(Error(StatusCode::METHOD_NOT_ALLOWED, why)))
}

async fn answer(web: Arc<Web>, route: Arc<Route>, request: Request) -> Response {
    // Boxed, so that a request that waits for a model does not hold on to the room that this took.
    let (visit, handling) = Box::pin(begin(web, &route, request)).await;
    let handled = match handling {
        Ok(handling) => handling.await,
        Err(error) => Err(error),
    };
    let mut response = handled.unwrap_or_else(|error| explain(&visit, &route, error));
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

async fn begin(
    web: Arc<Web>,
    route: &Route,
    request: Request,
) -> (Arc<Visit>, Result<BoxFuture<'static, Result<Response>>>) {
    let (mut head, body) = request.into_parts();
    let mut visit = Visit::new(web, &head);
    let body = async {
        visit.admit(route, &mut head).await?;
        let body = read(body, route.most_bytes).await?;
        // A body can be held back for minutes, in which a user may have lost their role.
        if visit.signed.is_some() && !head.method.is_safe() {
            visit.admit(route, &mut head).await?;
        }
        Ok(body)
    };
    let body: Result<_> = body.await;
    let visit = Arc::new(visit);
    (visit.clone(), body.and_then(|body| (route.handler)(visit, &body)))
}

async fn read(body: axum::body::Body, most: usize) -> Result<Vec<u8>> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let cut_off = || Error::bad(notice!("The body did not arrive whole.", "本文を最後まで受信できませんでした。"));
    let deadline = tokio::time::Instant::now() + BODY_PATIENCE;
    while let Some(chunk) = tokio::time::timeout_at(deadline, chunks.next()).await.map_err(|_| cut_off())? {
        bytes.extend_from_slice(&chunk.map_err(|_| cut_off())?);
        if bytes.len() > most {
            let why =
                notice!("The body is over the limit of {most} bytes.", "本文が上限の {most} バイトを超えています。");
            return Err(Error(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
    }
    Ok(bytes)
}

/// In the form that the route's clients know.
fn explain(visit: &Visit, route: &Route, Error(status, why): Error) -> Response {
    let why = visit.web.redactor.redact(why.text(visit.lang));
    if route.is_page() || (visit.wants_html && visit.signed.is_some()) {
        return pages::error(visit, status, &why);
    }
    let body = match route.access {
        _ if visit.uri.path().starts_with("/v1/") => crate::api::openai::error(status, &why),
        Access::Service => json!({"error": why, "detail": why}),
        _ => json!({"error": why}),
    };
    // OpenAI's clients would otherwise send a failed message again, and its tools would run again.
    let mut response = (status, [("x-should-retry", "false")], axum::Json(body)).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

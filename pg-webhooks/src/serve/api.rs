//! The JSON API. `routes` describes it, and both the router and the OpenAPI document are made from that.

mod answer;
mod events;
mod field;
mod input;
mod openapi;
mod route;
mod routes;
mod shapes;

use super::database::Session;
use super::problem::Problem;
use super::{App, body, metrics};
use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, on};
use input::Input;
use route::{Action, Route};
use std::sync::Arc;

type Path = Result<RawPathParams, RawPathParamsRejection>;

pub fn router() -> Router<Arc<App>> {
    let routes = routes::all();
    let document = Bytes::from(openapi::document(&routes).to_string());
    let router = Router::new()
        .route("/openapi.json", get(|| async { json(StatusCode::OK, document) }))
        .route("/healthz", get(healthz))
        .route("/metrics", get(prometheus));
    routes.into_iter().map(Arc::new).fold(router, |router, route| {
        let (path, method) = (route.path.clone(), route.method.clone().try_into().expect("a usual method"));
        let handler = move |State(app): State<Arc<App>>, path: Path, request: Request| async move {
            handle(&app, &route, path, request).await
        };
        router.route(&path, on(method, handler))
    })
}

async fn healthz(State(app): State<Arc<App>>) -> Result<Response, Problem> {
    app.database.ping().await.map(|()| json(StatusCode::OK, r#"{"ok":true}"#))
}

async fn prometheus(State(app): State<Arc<App>>, headers: HeaderMap) -> Result<Response, Problem> {
    let text = metrics::render(&app, &app.database.session(bearer_token(&headers)?, None)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

async fn handle(app: &App, route: &Route, path: Path, request: Request) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let token = bearer_token(&head.headers)?;
    let path = path.map_err(|_| Problem::new(StatusCode::NOT_FOUND, "the path is not UTF-8"))?;
    // The router lets it match, and to SQL it means something else: an empty endpoint stands for the whole account.
    if let Some((name, _)) = path.iter().find(|(_, value)| value.is_empty()) {
        let mut problem = Problem::new(StatusCode::NOT_FOUND, format!("the path has an empty {name}"));
        problem.field = Some(name.into());
        return Err(problem);
    }
    let session = app.database.session(token, path.iter().find(|(name, _)| *name == "account").map(|(_, value)| value));
    let emits = matches!(route.action, Action::Emit);
    let body = app.bodies.read(body, if emits { app.bodies.events_limit } else { body::USUAL_LIMIT }, &session).await?;
    let (query, mut input) = (head.uri.query().unwrap_or_default(), Input::from_path(route, &path));
    if emits {
        let parsed = input.add_query(&[], query).and_then(|()| events::parse(route, &head.headers, &body.bytes));
        return events::emit(&session, input, after_token(&session, parsed).await?).await;
    }
    let parsed = match route.method {
        Method::GET => input.add_query(&route.input, query),
        _ => input.add_query(&[], query).and_then(|()| input.add_body(&route.input, &body.bytes)),
    };
    after_token(&session, parsed).await?;
    answer::answer(route, if route.is_slow { session.slow() } else { session }, input).await
}

/// A bad token is told of before bad input.
async fn after_token<T>(session: &Session, parsed: Result<T, Problem>) -> Result<T, Problem> {
    if parsed.is_err() {
        session.check().await?;
    }
    parsed
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, Problem> {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token).ok_or_else(|| {
        Problem::new(StatusCode::UNAUTHORIZED, "the request has no token")
            .hint("Send \"Authorization: Bearer <token>\".")
    })
}

fn json(status: StatusCode, body: impl Into<Bytes>) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

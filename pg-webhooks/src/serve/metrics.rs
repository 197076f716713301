//! Prometheus text, under the names that `monitoring/queries.yaml` gives, so that the same alerts work.

use super::App;
use super::database::{Query, Session};
use super::problem::Problem;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

/// How many responses have had each status.
#[derive(Default)]
pub struct Responses(Mutex<BTreeMap<u16, u64>>);

/// Counts and logs each response. The log has the route and not the path, which may hold anything.
pub async fn count(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (method, route, began) = (request.method().clone(), request.extensions().get().cloned(), Instant::now());
    let mut response = next.run(request).await;
    let (status, route) = (response.status().as_u16(), route.as_ref().map_or("-", MatchedPath::as_str));
    *app.responses.0.lock().entry(status).or_default() += 1;
    match status {
        500 => tracing::error!("{method} {route} {status} {:.1?}", began.elapsed()),
        _ => tracing::debug!("{method} {route} {status} {:.1?}", began.elapsed()),
    }
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub async fn render(app: &App, session: &Session) -> Result<String, Problem> {
    let answer = session.slow().run(vec![Query::new(include_str!("metrics.sql"))]).await?;
    let mut text = answer.results.concat().concat();
    text += "# HELP webhooks_http_responses_total This program's responses.\n# TYPE webhooks_http_responses_total counter\n";
    for (status, count) in app.responses.0.lock().iter() {
        text += &format!("webhooks_http_responses_total{{status=\"{status}\"}} {count}\n");
    }
    Ok(text)
}

//! The one error type. The API shows it as an RFC 9457 problem.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::json;
use std::ops::{Deref, DerefMut};
use tokio_postgres::error::DbError;

#[derive(Clone, Debug)]
pub struct Problem(Box<Fields>);

/// A warning has these too.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Fields {
    #[serde(skip)]
    pub status: StatusCode,
    pub message: String,
    #[serde(skip)]
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// The parameter at fault.
    pub field: Option<String>,
    #[serde(skip)]
    pub sqlstate: Option<String>,
    /// How many rows the statement had given, if it failed while it ran.
    #[serde(skip)]
    pub rows_before: Option<usize>,
    /// The event at fault, in an array.
    #[serde(skip)]
    pub index: Option<usize>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(Box::new(Fields { status, message: message.into(), ..Fields::default() }))
    }

    pub fn invalid(field: &str, message: impl Into<String>) -> Self {
        let mut problem = Self::new(StatusCode::UNPROCESSABLE_ENTITY, message);
        problem.field = Some(field.into());
        problem
    }

    pub fn unavailable(message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message).hint("Try again shortly.")
    }

    /// What a body's field names may not exist, and the resource is there all the same.
    pub fn about_body(mut self, fields: &[&str]) -> Self {
        if self.status == StatusCode::NOT_FOUND && self.field.as_deref().is_some_and(|field| fields.contains(&field)) {
            self.status = StatusCode::UNPROCESSABLE_ENTITY;
        }
        self
    }

    pub fn about_event(mut self, index: usize) -> Self {
        let before = self.detail.take().map(|detail| detail + " ").unwrap_or_default();
        (self.detail, self.index) = (Some(format!("{before}The event's index is {index}.")), Some(index));
        self
    }

    pub fn hint(mut self, hint: &str) -> Self {
        self.0.hint = Some(hint.into());
        self
    }
}

impl Deref for Problem {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl DerefMut for Problem {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.0
    }
}

impl From<&DbError> for Problem {
    fn from(error: &DbError) -> Self {
        let sqlstate = error.code().code();
        let status = match (&sqlstate[..2], sqlstate, error.column()) {
            (_, "28000", _) => StatusCode::UNAUTHORIZED,
            (_, "42501", _) => StatusCode::FORBIDDEN,
            (_, "42704", _) => StatusCode::NOT_FOUND,
            (_, "53400", _) => StatusCode::TOO_MANY_REQUESTS,
            (_, "54000", Some("data")) => StatusCode::PAYLOAD_TOO_LARGE,
            ("22" | "54", ..) => StatusCode::UNPROCESSABLE_ENTITY,
            // It lost a race or a wait for a lock, and did nothing. Clients take a 409 for "done already".
            ("40", ..) | (_, "55P03", _) => StatusCode::SERVICE_UNAVAILABLE,
            ("23" | "55", ..) | (_, "42710", _) => StatusCode::CONFLICT,
            // The server is going away, short of something or read-only, or lacks this version of the extension.
            ("08" | "25" | "3F" | "42" | "53" | "57" | "58" | "F0", ..) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(Box::new(Fields {
            status,
            message: error.message().into(),
            detail: error.detail().map(Into::into),
            hint: error.hint().map(Into::into),
            field: error.column().map(Into::into),
            sqlstate: Some(sqlstate.into()),
            ..Fields::default()
        }))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Fields { status, message, detail, hint, field, sqlstate, index, .. } = *self.0;
        let body = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": detail.map_or_else(|| message.clone(), |detail| format!("{message}. {detail}")),
            "message": message,
            "hint": hint,
            "field": field,
            "sqlstate": sqlstate,
            "index": index,
        });
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], body.to_string()).into_response();
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "2"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

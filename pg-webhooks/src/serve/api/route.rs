//! What a route is made of.

use super::field::{Field, Kind, Shape, fields};
use axum::http::{Method, StatusCode};

pub struct Route {
    pub method: Method,
    pub path: String,
    /// The parameters in the path, which have the names of SQL parameters or columns.
    pub path_names: Vec<&'static str>,
    /// The name of its method in a generated client.
    pub name: &'static str,
    pub summary: &'static str,
    pub action: Action,
    /// The query string of a `GET`, and the body of the others.
    pub input: Vec<Field>,
    pub output: Option<&'static Shape>,
    pub status: StatusCode,
    pub is_slow: bool,
    /// Whether the answer has the call's warnings.
    pub warns: bool,
}

/// In each piece of SQL, `$1` and `$2` are the parameters in the path.
#[derive(Clone, Copy)]
pub enum Action {
    /// Calls the function, with the path and the input as its named arguments.
    Call(&'static str),
    /// The same, and then answers as `One` does.
    CallAndRead(&'static str, &'static str),
    /// The same, for all accounts.
    CallForAll(&'static str),
    /// Answers with the statement's row, or with 404.
    One(&'static str),
    /// A page of the statement's rows, in the order of a unique column. Other input must equal its column.
    Page(&'static str, &'static str),
    All(&'static str),
    Search,
    Emit,
}

impl Route {
    /// `request` is a method and a path, in which `~` stands for an account's.
    pub fn new(request: &'static str, name: &'static str, summary: &'static str, action: Action) -> Self {
        let (method, path) = request.split_once(' ').expect("a method and a path");
        let names = path.split(['{', '}']).skip(1).step_by(2);
        Self {
            method: method.parse().expect("a method"),
            path: format!("/v1{}", path.replace('~', "/accounts/{account}")),
            path_names: path.starts_with('~').then_some("account").into_iter().chain(names).collect(),
            name,
            summary,
            action,
            input: match action {
                Action::Page(..) => Vec::from(*fields![after: Kind::Text, max_rows: Kind::Integer]),
                _ => Vec::new(),
            },
            output: None,
            status: StatusCode::NO_CONTENT,
            is_slow: false,
            warns: false,
        }
    }

    /// A route that has the name of the function that it calls.
    pub fn call(request: &'static str, function: &'static str, summary: &'static str) -> Self {
        Self::new(request, function, summary, Action::Call(function))
    }

    pub fn takes(mut self, fields: &[Field]) -> Self {
        self.input.extend(fields);
        self
    }

    pub fn gives(self, shape: &'static Shape) -> Self {
        Self { output: Some(shape), status: StatusCode::OK, ..self }
    }

    pub fn creates(self, shape: &'static Shape) -> Self {
        Self { output: Some(shape), status: StatusCode::CREATED, ..self }
    }

    pub fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    pub fn warns(self) -> Self {
        Self { warns: true, ..self }
    }

    /// No `GET` of ours calls a function that returns one row.
    pub fn gives_list(&self) -> bool {
        self.method == Method::GET && !matches!(self.action, Action::One(_))
    }
}

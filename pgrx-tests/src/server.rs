//! A running `pg-webhooks serve`, and a client of its API.

use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use crate::process::free_port;
use crate::{Cluster, Daemon, sandbox};

pub struct Server {
    pub port: u16,
    pub daemon: Daemon,
    log: PathBuf,
}

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    base: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Server {
    /// Makes the login `console`, which has only `webhooks_client`, and serves as that.
    #[track_caller]
    pub fn start(cluster: &Cluster, options: &[&str]) -> Self {
        cluster.create_user("console", "IN ROLE webhooks_client");
        Self::with_url(&Self::url_of(cluster, "console"), options)
    }

    pub fn url_of(cluster: &Cluster, user: &str) -> String {
        format!("postgres://{user}@/postgres?host={}", cluster.dir().display())
    }

    #[track_caller]
    pub fn with_url(database_url: &str, options: &[&str]) -> Self {
        let mut command = sandbox::command("pg-webhooks");
        command.env("WEBHOOKS_DATABASE_URL", database_url).arg("serve").args(options);
        let port = free_port();
        let log = sandbox::root().join(format!("serve-{port}.log"));
        command
            .args(["--listen", &format!("127.0.0.1:{port}")])
            .stderr(File::create(&log).expect("a writable sandbox"));
        Self { port, daemon: Daemon::start(&mut command, port), log }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// An empty token sends no `Authorization` header.
    pub fn client(&self, token: &str) -> Client {
        let config = Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        Client { agent: config.build().into(), base: self.url(""), token: token.into() }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("the log")
    }
}

impl Client {
    /// `request` is a method and a path, such as `GET /v1/token`.
    #[track_caller]
    pub fn send(&self, request: &str, body: impl ToString) -> Response {
        self.try_send(request, &[], &body.to_string()).expect(request)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send(&format!("GET {path}"), "")
    }

    pub fn try_send(&self, request: &str, headers: &[(&str, &str)], body: &str) -> Result<Response, ureq::Error> {
        let (method, path) = request.split_once(' ').expect("a method and a path");
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.base));
        if !self.token.is_empty() {
            request = request.header("Authorization", format!("Bearer {}", self.token));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = match method {
            "GET" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        let (head, mut body) = response?.into_parts();
        let text = body.with_config().limit(u64::MAX).read_to_string()?;
        Ok(Response { status: head.status.as_u16(), headers: head.headers, text })
    }
}

impl Response {
    /// The body, which is null if there is none.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        if self.text.is_empty() { Value::Null } else { serde_json::from_str(&self.text).expect("JSON") }
    }

    /// It must be an RFC 9457 problem about this field, or about none if that is empty.
    #[track_caller]
    pub fn expect_problem(&self, status: u16, field: &str) -> Value {
        let problem = self.expect(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(
            (problem["status"].as_u64(), problem["field"].as_str().unwrap_or_default()),
            (Some(status.into()), field),
            "{problem}"
        );
        problem
    }
}

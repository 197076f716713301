//! The usual start of a test: a cluster with the extension, a secret, and a receiver it trusts.

use std::fs;

use crate::wait::{PATIENCE, poll};
use crate::{Cluster, ClusterBuilder, Db, Receiver, certificates, quote, sandbox};

pub struct Fixture {
    /// A superuser's session in the `postgres` database.
    pub db: Db,
    pub cluster: Cluster,
    pub receiver: Receiver,
    /// The default account's secret.
    pub secret: String,
}

impl ClusterBuilder {
    /// Trusts the test CA, and lets `internal` endpoints reach any port of localhost.
    pub fn trusting_receivers(self) -> Self {
        self.setting("webhooks.ca_file", certificates::ca_file())
            .setting("webhooks.allowed_origins", "https://localhost:*, http://localhost:*")
    }
}

impl Db {
    /// Creates the extension and the default account's secret, and returns the secret.
    #[track_caller]
    pub fn install(&self) -> String {
        self.execute("CREATE EXTENSION webhooks");
        let secret = self.value("SELECT webhooks.generate_secret()");
        self.take_notices();
        secret
    }

    /// Creates an `internal` endpoint. `options` are further named arguments, such as
    /// `profile => 'standard'`, or empty. Returns the endpoint's own secret, or `NULL`.
    #[track_caller]
    pub fn create_endpoint(&self, id: &str, url: &str, options: &str) -> String {
        let (id, url) = (quote(id), quote(url));
        let comma = if options.is_empty() { "" } else { ", " };
        self.value(&format!(
            "SELECT secret FROM webhooks.create_endpoint(
                {url}, id => {id}, internal => true{comma}{options})"
        ))
    }

    /// Creates an ordinary endpoint, as a tenant would.
    #[track_caller]
    pub fn create_public_endpoint(&self, id: &str, url: &str) {
        let (id, url) = (quote(id), quote(url));
        self.execute(&format!("SELECT webhooks.create_endpoint({url}, id => {id})"));
    }

    /// Returns the new delivery's id.
    #[track_caller]
    pub fn replay(&self, delivery: &str) -> String {
        self.value(&format!("SELECT webhooks.replay({})", quote(delivery)))
    }

    /// Returns how many deliveries became due.
    #[track_caller]
    pub fn retry_now(&self, delivery: &str) -> i64 {
        self.int(&format!("SELECT webhooks.retry_now({})", quote(delivery)))
    }

    /// Returns the event's id.
    #[track_caller]
    pub fn emit(&self, event_type: &str, data: &str) -> String {
        let (event_type, data) = (quote(event_type), quote(data));
        self.value(&format!("SELECT webhooks.emit({event_type}, {data})"))
    }

    /// Emits `{"n": 1}` to `{"n": count}` in one statement.
    #[track_caller]
    pub fn emit_many(&self, event_type: &str, count: usize) {
        self.execute(&format!(
            "SELECT count(webhooks.emit({}, json_build_object('n', n)))
             FROM generate_series(1, {count}) n",
            quote(event_type)
        ));
    }

    /// Runs a script of the source tree that holds plain SQL, such as `examples/subscribers.sql`.
    #[track_caller]
    pub fn run_project_file(&self, relative: &str) {
        self.execute(&fs::read_to_string(sandbox::project_file(relative)).expect(relative));
    }

    /// Waits until a delivery meets a condition on `webhooks.deliveries`, and returns its id.
    /// `id` is the delivery's own or its event's.
    #[track_caller]
    pub fn wait_for_delivery(&self, id: &str, condition: &str) -> String {
        let id = quote(id);
        let from = format!("webhooks.deliveries d WHERE (id = {id} OR event_id = {id})");
        let query = format!("SELECT id FROM {from} AND ({condition})");
        match poll(PATIENCE, || self.lines(&query).pop().ok_or(())) {
            Ok(delivery) => delivery,
            Err(()) => panic!(
                "no delivery of {id} reached {condition}: {:#?}",
                self.lines(&format!("SELECT to_json(d) FROM {from}"))
            ),
        }
    }

    /// Waits until no delivery is pending.
    #[track_caller]
    pub fn wait_until_drained(&self) {
        let pending = "SELECT count(*) FROM webhooks.deliveries WHERE state = 'pending'";
        self.wait_for(pending, "0");
    }
}

impl Fixture {
    #[expect(clippy::new_without_default, reason = "starting a cluster is no default value")]
    #[track_caller]
    pub fn new() -> Self {
        Self::with_settings(&[])
    }

    #[track_caller]
    pub fn with_settings(settings: &[(&str, &str)]) -> Self {
        let mut builder = Cluster::builder().trusting_receivers();
        for (name, value) in settings {
            builder = builder.setting(name, value);
        }
        Self::on(builder.start())
    }

    /// With one endpoint, which sends to the receiver's path `/<id>`.
    #[track_caller]
    pub fn with_endpoint(id: &str) -> Self {
        let fixture = Self::new();
        fixture.endpoint(id);
        fixture
    }

    /// Emits an `order.paid`, and waits until a delivery of it meets a condition on
    /// `webhooks.deliveries`. Returns the event's id and the delivery's.
    #[track_caller]
    pub fn emit_and_wait(&self, condition: &str) -> (String, String) {
        let event = self.db.emit("order.paid", r#"{"order": 42}"#);
        let delivery = self.db.wait_for_delivery(&event, condition);
        (event, delivery)
    }

    /// On a cluster built with `trusting_receivers`.
    #[track_caller]
    pub fn on(cluster: Cluster) -> Self {
        let db = cluster.connect();
        Self { secret: db.install(), db, cluster, receiver: Receiver::start() }
    }

    /// Creates an endpoint that sends to the receiver's path `/<id>`.
    #[track_caller]
    pub fn endpoint(&self, id: &str) {
        self.endpoint_with(id, "");
    }

    /// The same with further named arguments. Returns the endpoint's own secret, or `NULL`.
    #[track_caller]
    pub fn endpoint_with(&self, id: &str, options: &str) -> String {
        let url = self.receiver.url(&format!("/{id}"));
        self.db.create_endpoint(id, &url, options)
    }
}

//! The usual start of a test: a cluster with the extension, a secret, and a receiver it trusts.

use crate::{Cluster, ClusterBuilder, Db, Receiver, Request, certificates};

/// A profile's timeout that outlasts the harness's patience, so that whatever waits for it fails the test.
pub const PATIENT: &str = "timeout => '5 minutes'";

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

    /// The same on a profile of its own, which has the endpoint's name and these fields, such as `timeout => '2 s'`.
    #[track_caller]
    pub fn endpoint_with_profile(&self, id: &str, fields: &str) -> String {
        self.db.call(&format!("define_profile('{id}', {fields})"));
        self.endpoint_with(id, &format!("profile => '{id}'"))
    }

    /// Emits an `order.paid`, and waits until a delivery of it meets a condition on
    /// `webhooks.deliveries`. Returns the event's id and the delivery's.
    #[track_caller]
    pub fn emit_and_wait(&self, condition: &str) -> (String, String) {
        let event = self.db.emit("order.paid", r#"{"order": 42}"#);
        let delivery = self.db.wait_for_delivery(&event, condition);
        (event, delivery)
    }

    /// Emits an event, and returns the request that it makes to the endpoint, once that is recorded.
    #[track_caller]
    pub fn next_request(&self, endpoint: &str) -> Request {
        self.emit_and_wait(&format!("endpoint = '{endpoint}' AND state = 'success'"));
        self.last_request(endpoint)
    }

    #[track_caller]
    pub fn last_request(&self, endpoint: &str) -> Request {
        self.receiver.requests_to(&format!("/{endpoint}")).pop().expect("a request")
    }
}

impl Db {
    /// Adds endpoints like this one, far more quickly than `create_endpoint` would. It must use its account's secret.
    #[track_caller]
    pub fn copy_endpoint(&self, id: &str, copies: usize) {
        self.execute(&format!(
            "WITH original AS (SELECT * FROM webhooks_internal.endpoint WHERE id = '{id}'),
             copy AS MATERIALIZED (
               SELECT n, nextval(pg_get_serial_sequence('webhooks_internal.endpoint', 'key')) AS key,
                 nextval(pg_get_serial_sequence('webhooks_internal.revision', 'id')) AS revision
               FROM generate_series(1, {copies}) n),
             revisions AS (
               INSERT INTO webhooks_internal.revision SELECT new.*
               FROM original o JOIN webhooks_internal.revision r ON r.id = o.revision, copy c,
                 jsonb_populate_record(r, jsonb_build_object('id', c.revision, 'endpoint', c.key)) new),
             subscriptions AS (
               INSERT INTO webhooks_internal.subscription SELECT s.account, s.pattern, c.key
               FROM original o JOIN webhooks_internal.subscription s ON s.endpoint = o.key, copy c)
             INSERT INTO webhooks_internal.endpoint SELECT new.* FROM webhooks_internal.endpoint e, copy c,
               jsonb_populate_record(e, jsonb_build_object('key', c.key, 'id', e.id || c.n, 'revision', c.revision)) new
             WHERE e.key = (SELECT key FROM original)"
        ));
    }
}

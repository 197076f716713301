//! A shard that was set up before there were tokens.

use webhooks_e2e::{Cluster, Fixture, wait_for};

#[test]
fn a_shard_makes_no_token_that_it_could_not_revoke_and_health_fails_until_it_has_the_managers() {
    let manager = Fixture::with_settings(&[("wal_level", "logical")]);
    let tables = ["custom_profile", "event_type", "endpoint", "revision", "subscription", "secret"];
    let tables = tables.map(|table| format!("webhooks_internal.{table}")).join(", ");
    manager.db.execute(&format!(
        "CREATE PUBLICATION webhooks_configuration FOR TABLE {tables}; CREATE ROLE webhooks_replicator LOGIN REPLICATION;
         GRANT USAGE ON SCHEMA webhooks_internal TO webhooks_replicator; GRANT SELECT ON {tables} TO webhooks_replicator"
    ));
    let cluster = Cluster::builder().setting("wal_retrieve_retry_interval", "50ms").start();
    let shard = cluster.connect();
    let address = format!("host={} dbname=postgres user=webhooks_replicator", manager.cluster.dir().display());
    shard.execute("CREATE EXTENSION webhooks");
    shard.execute(&format!("CREATE SUBSCRIPTION shard CONNECTION '{address}' PUBLICATION webhooks_configuration"));
    for call in ["create_token('acme')", "create_operator_token('manage')"] {
        shard.error(&format!("SELECT webhooks.{call}")).assert_sqlstate("55000").assert_mentions("\"shard\"");
    }

    let token = manager.db.value("SELECT token FROM webhooks.create_token('acme')");
    assert!(manager.db.wait_for_failing_check("replication").contains("grant SELECT"));
    manager.db.execute("ALTER PUBLICATION webhooks_configuration ADD TABLE webhooks_internal.token");
    shard.execute("ALTER SUBSCRIPTION shard REFRESH PUBLICATION");
    wait_for("the denial", || cluster.log().contains("permission denied for table token").then_some(()));
    assert!(shard.wait_for_failing_check("replication").contains("webhooks_internal.token"));
    manager.db.execute("GRANT SELECT ON webhooks_internal.token TO webhooks_replicator");
    shard.wait_for("SELECT count(*) FROM webhooks.health WHERE name = 'replication' AND ok", "1");
    shard.call(&format!("use_token('{token}')"));
}

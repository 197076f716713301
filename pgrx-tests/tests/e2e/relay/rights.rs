//! Who may do what, on both sides.

use webhooks_e2e::cluster::POSTGRES;
use webhooks_e2e::relay::source_sql;

use super::Pair;

#[test]
fn the_sources_sql_grants_nothing_and_keeps_events_and_grants_when_run_again() {
    let pair = Pair::new();
    pair.app.execute("BEGIN");
    pair.app.emit("order.paid", "1");
    pair.owner.execute(&format!("SET lock_timeout = '10 s'; {}", source_sql()));
    pair.app.execute("COMMIT");
    pair.app.emit("order.paid", "2");
    assert_eq!(pair.owner.count("webhooks_outbox.event"), 2);

    let schemas = "('webhooks'::regnamespace, 'webhooks_outbox'::regnamespace)";
    let open = format!(
        "SELECT proname FROM pg_proc WHERE pronamespace IN {schemas} AND has_function_privilege('public', oid, 'EXECUTE')
         UNION ALL SELECT nspname FROM pg_namespace WHERE oid IN {schemas} AND has_schema_privilege('public', oid, 'USAGE')"
    );
    assert_eq!(pair.owner.lines(&open), [""; 0]);
    pair.app.error("TABLE webhooks_outbox.event").assert_sqlstate("42501");
    pair.source.connect_as(POSTGRES, "relay").error("SELECT webhooks.emit('a.b', '1')").assert_sqlstate("42501");
    pair.hub.db.error(&source_sql()).assert_mentions("has the webhooks extension");
}

#[test]
fn the_relays_role_can_only_feed_the_sources_that_admit_it() {
    let pair = Pair::new();
    let hub = &pair.hub.db;
    let allowed = "SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text LIKE 'webhooks%'
          AND has_function_privilege('webhooks_relay', oid, 'EXECUTE') AND NOT has_function_privilege('public', oid, 'EXECUTE')
        UNION SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text LIKE 'webhooks%'
          AND has_table_privilege('webhooks_relay', oid, 'SELECT, INSERT, UPDATE, DELETE') ORDER BY 1";
    assert_eq!(hub.lines(allowed), ["claim_source", "feed_source", "release_source"]);

    hub.call("define_source('shop', accounts => '{acme}', login => 'postgres')");
    let relay = pair.relay();
    relay.wait_for_log("permission denied for source");
    hub.call("define_source('SHOP', login => 'relay')");
    relay.wait_for_log("relaying");
    assert_eq!(hub.value("SELECT name, accounts, login FROM webhooks.sources"), "shop|{acme}|relay");

    hub.assert_refuses("define_source('my shop')", "name", "letters, digits");
    hub.assert_refuses("define_source('shop', '{}')", "accounts", "1 to 1000");
    hub.assert_refuses("define_source('shop', '{NULL}')", "accounts", "null");
    hub.assert_refuses("define_source('shop', '{a}', true)", "all_accounts", "together");
    hub.assert_refuses("define_source('shop', login => 'nobody')", "login", "role");
    hub.assert_refuses("delete_source('other')", "name", "does not exist");
}

//! What the pages ask of the database costs the same however many endpoints, notices and deliveries there are.

use webhooks_e2e::Fixture;
use webhooks_e2e::manual::read_file;

use crate::query_plans::pages;

/// Copies of the first endpoint, a minute apart. Each has a notice, and the first 60 fail.
fn grow(fx: &Fixture, first: usize, last: usize) {
    fx.db.execute(&format!(
        "SET session_replication_role = replica;
         INSERT INTO webhooks_internal.endpoint SELECT copy.* FROM webhooks_internal.endpoint e, generate_series({first}, {last}) n,
           json_populate_record(e, json_build_object('key', n, 'id', n, 'created_at', e.created_at + n * interval '1 minute')) copy
         WHERE e.key = 1;
         INSERT INTO webhooks_internal.endpoint_state (endpoint, resumes, consecutive_failures)
         SELECT n, 0, (n < 70)::integer FROM generate_series({first}, {last}) n;
         INSERT INTO webhooks_internal.notification SELECT now(), n, 'delivery_dead', '' FROM generate_series({first}, {last}) n;
         RESET session_replication_role; ANALYZE"
    ));
}

#[test]
fn lists_read_no_more_as_the_endpoints_multiply() {
    let fx = Fixture::with_settings(&[("autovacuum", "off"), ("webhooks.enabled", "off")]);
    fx.endpoint("crm");
    let file = |name| read_file(&format!("pg-webhooks/src/serve/pages/{name}.sql"));
    let queries = [
        file("failing").replace("$1", "'none'").replace("$2", "0").replace("$3", "51"),
        file("pauses").replace("$1", "'default'").replace("$2", "''"),
        "SELECT * FROM webhooks.list_endpoints()".into(),
        "SELECT * FROM webhooks.activity(all_accounts => true)".into(),
        "SELECT * FROM webhooks.list_notifications()".into(),
        "SELECT * FROM webhooks.list_notifications(endpoint => '10')".into(),
        "SELECT * FROM webhooks.list_notifications(all_accounts => true)".into(),
        "SELECT * FROM webhooks.secrets WHERE account = 'default' AND endpoint IS NULL AND state = 'ready'".into(),
        "SELECT * FROM webhooks.secrets WHERE account = 'default' AND endpoint IS NOT NULL LIMIT 1".into(),
    ];
    grow(&fx, 10, 2000);
    let before = queries.each_ref().map(|query| pages(&fx.db, query));
    grow(&fx, 2001, 20_000);
    for (query, before) in queries.iter().zip(before) {
        let now = pages(&fx.db, query);
        assert!(now <= 2 * before + 20, "{query} grew from {before} pages to {now}");
    }

    assert_eq!(fx.db.lines("SELECT id FROM webhooks.list_endpoints(max_rows => 2, skip => 1)"), ["10", "11"]);
    assert_eq!(
        fx.db.lines("SELECT endpoint FROM webhooks.list_notifications(before => 4, max_rows => 2)"),
        ["12", "11"]
    );
    assert_eq!(fx.db.lines("SELECT id FROM webhooks.list_notifications(endpoint => '11')"), ["2"]);
    fx.db.execute(
        "SELECT webhooks.enable_endpoint('10'), webhooks.disable_endpoint('11'), webhooks.delete_endpoint('12')",
    );
    assert_eq!(fx.db.value("SELECT count(*), min(endpoint) FROM webhooks.failing_endpoints"), "57|13");
    fx.db.emit("order.paid", "{}");
    assert_eq!(fx.db.value("TABLE webhooks.accounts"), "default|19991|57|1");
}

#[test]
fn a_search_that_finds_nothing_reads_no_more_as_the_history_grows() {
    let fx = Fixture::with_settings(&[("autovacuum", "off"), ("webhooks.enabled", "off")]);
    (0..20).for_each(|n| fx.endpoint(&format!("crm{n}")));
    let [before, now] = [100, 1000].map(|events| {
        fx.db.emit_many("order.paid", events);
        fx.db.execute("SELECT webhooks.cancel(endpoint => id) FROM webhooks.endpoints");
        pages(&fx.db, "SELECT * FROM webhooks.search(type => 'order.lost', state => 'failed')")
    });
    assert!(now <= before * 3 / 2, "it grew from {before} pages to {now}");
}

#[test]
fn no_call_spends_its_time_compiling_a_query() {
    let fx = Fixture::new();
    fx.db.execute(
        "LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_nested_statements = on;
         SET auto_explain.log_level = notice; SET jit = on; SET jit_above_cost = 1",
    );
    fx.endpoint("crm");
    let plans = fx.db.take_notices();
    let compiled =
        Vec::from_iter(plans.iter().filter(|plan| !plan.context.is_empty() && plan.message.contains("JIT:")));
    assert!(!plans.is_empty() && compiled.is_empty(), "{compiled:#?}");
}

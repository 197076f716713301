//! Postgres forks its sessions, and spreads a query over several processes.

use std::collections::HashSet;

use webhooks_e2e::{Cluster, Fixture};

#[test]
fn sessions_of_a_started_backup_draw_different_random_numbers() {
    let original = Cluster::builder().start();
    original.connect().install();
    let copy = original.base_backup(&[]);
    copy.start();
    let draw = || copy.connect().value("SELECT right(webhooks.emit('order.paid', '{}'), 10)");
    assert_eq!(HashSet::from([draw(), draw(), draw()]).len(), 3);
}

#[test]
fn a_client_uses_its_own_rights_in_a_parallel_query() {
    let fx = Fixture::with_endpoint("crm");
    let both = fx.cluster.create_user("both_roles", "IN ROLE webhooks_client, webhooks_admin");
    fx.db.execute("CREATE TABLE orders AS SELECT generate_series(1, 1000) AS id; GRANT SELECT ON orders TO both_roles");
    both.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    let query = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM webhooks.endpoints)";
    assert!(both.lines(&format!("EXPLAIN {query}")).concat().contains("Gather"));
    assert_eq!(both.row(query), ["1000", "1"]);
    fx.db.execute("REVOKE webhooks_admin FROM both_roles");
    both.error(query).assert_sqlstate("42501");
}

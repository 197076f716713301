//! A role gains our rights only if it is meant to, and not by its name alone.

use webhooks_e2e::{Cluster, Run};

const INSTALL: &str = "CREATE EXTENSION webhooks";

#[test]
fn an_unrelated_role_with_one_of_our_names_is_refused_until_it_is_marked() {
    let cluster = Cluster::builder().start();
    let db = cluster.connect();
    db.execute("CREATE ROLE stranger LOGIN CREATEROLE");
    for (role, options) in [
        ("webhooks_admin", "LOGIN"),
        ("webhooks_emitter", "REPLICATION"),
        ("webhooks_monitor", "ADMIN stranger"),
        ("webhooks_client", "LOGIN"),
        ("webhooks_relay", "ROLE stranger"),
    ] {
        let create = format!("CREATE ROLE {role} {options}");
        let error = db.error(&format!("{create}; {INSTALL}"));
        error.assert_sqlstate("42710").assert_mentions(role);
        let mark = error.hint.split_once("run ").unwrap().1.strip_suffix(" instead.").unwrap();
        let warnings = db.warnings_of(&format!("BEGIN; {create}; {mark}; {INSTALL}; ROLLBACK"));
        assert_eq!(warnings.contains("stranger"), options.starts_with("ADMIN"), "{warnings}");
    }
    // These look like the first release's roles, which had no comment.
    let linked = "CREATE ROLE webhooks_emitter; CREATE ROLE webhooks_monitor; CREATE ROLE webhooks_admin IN ROLE webhooks_emitter, webhooks_monitor";
    for (options, named) in [("", ""), ("LOGIN", "webhooks_admin"), ("ROLE stranger", "stranger")] {
        let warnings = db.warnings_of(&format!("BEGIN; {linked} {options}; {INSTALL}; ROLLBACK"));
        assert!(warnings.contains(named) && warnings.is_empty() == named.is_empty(), "{warnings}");
    }
    // As the first release allowed.
    let warnings = db.warnings_of(&format!("CREATE ROLE webhooks_emitter ROLE stranger; {INSTALL}"));
    assert!(warnings.contains("stranger"), "{warnings}");
    cluster.connect_as("postgres", "stranger").emit("order.paid", "{}");
}

#[test]
fn our_own_roles_serve_a_second_database_and_a_restored_cluster() {
    let cluster = Cluster::builder().start();
    cluster.connect().execute(&format!(
        "{INSTALL}; CREATE ROLE shop LOGIN IN ROLE webhooks_admin, webhooks_client, webhooks_relay;
         ALTER ROLE webhooks_monitor LOGIN; COMMENT ON ROLE webhooks_emitter IS NULL"
    ));
    let dump = cluster.command("pg_dumpall").run().replace("CREATE ROLE postgres;", "");
    assert_eq!(cluster.create_database("second").warnings_of(INSTALL), "");
    let restored = Cluster::builder().start();
    restored.psql("postgres", &dump);
    restored.connect_as("postgres", "shop").emit("order.paid", "{}");
}

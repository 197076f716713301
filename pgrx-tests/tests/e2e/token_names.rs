//! No rename frees a client from needing a token.

use webhooks_e2e::Fixture;

#[test]
fn the_clients_role_and_our_schemas_keep_their_names() {
    let fx = Fixture::with_endpoint("crm");
    let client = fx.cluster.create_user("client", "IN ROLE webhooks_client");
    for object in ["ROLE webhooks_client", "SCHEMA webhooks", "SCHEMA webhooks_internal"] {
        fx.db.error(&format!("ALTER {object} RENAME TO other")).assert_sqlstate("2BP01");
    }
    let elsewhere = fx.cluster.create_database("elsewhere");
    elsewhere.error("ALTER ROLE webhooks_client RENAME TO other").assert_sqlstate("2BP01");
    client.error("TABLE webhooks.endpoints").assert_sqlstate("42501");

    elsewhere.execute("CREATE SCHEMA webhooks; ALTER SCHEMA webhooks RENAME TO other");
    fx.db.execute(
        "CREATE ROLE keeper SUPERUSER; ALTER SCHEMA webhooks OWNER TO keeper; ALTER ROLE keeper RENAME TO owner;
         ALTER ROLE webhooks_client CONNECTION LIMIT 5",
    );
}

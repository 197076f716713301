//! Making and revoking tokens, and what an account's token may store.

use webhooks_e2e::{Db, Fixture, Host, Receiver, Scheme, SqlError};

pub struct Tenant {
    db: Db,
    pub token: String,
}

impl Tenant {
    pub fn of(fx: &Fixture, arguments: &str) -> Self {
        let token = fx.db.value(&format!("SELECT token FROM webhooks.create_token({arguments})"));
        let name = format!("client_{}", &token[6..16]);
        Self { db: fx.cluster.create_user(&name, "IN ROLE webhooks_client"), token }
    }

    fn statement(&self, select: &str) -> String {
        format!("SELECT WHERE webhooks.use_token('{}') IS NULL; SELECT {select}", self.token)
    }

    #[track_caller]
    pub fn select(&self, select: &str) -> String {
        self.db.lines(&self.statement(select)).join("\n")
    }

    #[track_caller]
    pub fn refused(&self, call: &str) -> SqlError {
        self.db.error(&self.statement(&format!("webhooks.{call}")))
    }
}

#[test]
fn a_tenant_goes_from_nothing_to_a_verified_delivery_without_naming_its_account() {
    let fx = Fixture::new();
    let (host, tenant, emitter) = (Host::unique(), Tenant::of(&fx, "'acme'"), Tenant::of(&fx, "'acme', ' Emit '"));
    let receiver = Receiver::public(&host);
    assert_eq!(tenant.select("account, endpoint, state FROM webhooks.secrets"), "acme|NULL|missing");
    let secret = tenant.select("webhooks.generate_secret()");
    tenant.select(&format!("webhooks.create_endpoint('{}', id => 'crm')", host.url("/crm?key=1")));
    let event = emitter.select("webhooks.emit('order.paid', '{\"n\":  1}', idempotency_key => 'once')");
    let delivery = fx.db.wait_for_delivery(&event, "state = 'success' AND account = 'acme'");
    let request = receiver.request_for(&event);
    assert!(Scheme::DEFAULT.verifies(&request, &secret));
    assert_eq!(tenant.select(&format!("webhooks.delivery_payload('{delivery}')")), request.text());
    assert_eq!(tenant.select(&format!("http_status FROM webhooks.delivery_attempts('{delivery}')")), "200");
    assert_eq!(tenant.select("url FROM webhooks.endpoints"), host.url("/crm?key=1"));
    tenant.select(&format!("webhooks.replay('{delivery}')"));
    receiver.wait_for(2);
    emitter.refused("emit('order.paid', '{}', 'default')").assert_sqlstate("42704");

    // The application's own tables, and their watches, are none of the token's business.
    fx.db.execute("CREATE TABLE orders (id int PRIMARY KEY); GRANT ALL ON orders TO PUBLIC");
    fx.db.call("watch('orders', '{*}', account => 'acme', at_commit => true)");
    tenant.select("1; INSERT INTO orders VALUES (1)");
    assert_eq!(receiver.wait_for(3)[2].event_type(), "orders.created");
}

#[test]
fn only_a_digest_is_stored_and_a_revoked_or_expired_token_stops_at_its_next_use() {
    let fx = Fixture::new();
    let [lasting, brief, revoked, leaked] = ["", ", expires_in => '1 ms'", ", description => 'old'", ""]
        .map(|more| Tenant::of(&fx, &format!("'acme'{more}")));
    assert!(!fx.cluster.dump(&[]).contains(&lasting.token[6..]));
    fx.db.wait_for("SELECT count(*) FROM webhooks.tokens WHERE expired", "1");
    brief.refused("search()").assert_sqlstate("28000").assert_mentions("expired");

    revoked.db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    fx.db.execute("SELECT webhooks.revoke_token(id) FROM webhooks.tokens WHERE description = 'old'");
    fx.db.call(&format!("revoke_token('{}')", leaked.token));
    for tenant in [&revoked, &leaked] {
        tenant.refused("search()").assert_sqlstate("28000").assert_mentions("revoked");
    }
    assert!(!fx.cluster.log().contains(&leaked.token[6..]));
    for bad in ["NULL", "''", "'whtok_'"] {
        lasting.db.error(&format!("SELECT webhooks.use_token({bad})")).assert_sqlstate("28000");
    }
    fx.db.assert_refuses("create_token('acme', 'admin')", "access", "read, manage, emit");
    fx.db.assert_refuses("create_token('acme', expires_in => '0')", "expires_in", "above 0");
    fx.db.assert_refuses("create_token(NULL)", "account", "null");
    fx.db.assert_refuses("create_token('acme', profiles => '{nope}')", "profiles", "does not exist");

    let copy = fx.cluster.restore("copy", &fx.cluster.dump(&[]));
    assert_eq!(copy.lines(&lasting.statement("account, access FROM webhooks.current_token")), ["acme|manage"]);
    fx.db.call("delete_account('acme')");
    lasting.refused("search()").assert_sqlstate("28000");
}

#[test]
fn a_tenant_stays_within_its_profiles_concurrency_and_number_of_endpoints() {
    let fx = Fixture::with_settings(&[("webhooks.max_tenant_endpoints", "2")]);
    fx.db.execute("SELECT webhooks.define_profile('ours'), webhooks.define_profile('theirs')");
    let tenant = Tenant::of(&fx, "'acme', profiles => '{Ours}'");
    let create = |options: &str| format!("create_endpoint('https://hooks.example.com', {options})");
    for (options, parameter) in [("max_concurrency => 65", "max_concurrency"), ("internal => true", "internal")] {
        tenant.refused(&create(options)).assert_sqlstate("42501").assert_column(parameter);
    }
    tenant.refused(&create("profile => 'theirs'")).assert_sqlstate("42704");
    let long = create("filter => jsonb_build_object('a', repeat('x', 4096))");
    tenant.refused(&long).assert_sqlstate("54000").assert_column("filter");
    assert_eq!(tenant.select("name FROM webhooks.profiles WHERE NOT builtin"), "ours");

    fx.db.call(&create("id => 'given', account => 'acme', profile => 'theirs', max_concurrency => 500"));
    tenant.select("webhooks.update_endpoint('given', description => 'a', profile => 'theirs', max_concurrency => 500)");
    tenant.refused(&create("profile => 'theirs'")).assert_sqlstate("42501").assert_column("profile");
    tenant.refused("update_endpoint('given', max_concurrency => 501)").assert_sqlstate("42501");
    tenant.refused("update_endpoint('given', internal => true)").assert_sqlstate("42501");

    let rival = Tenant::of(&fx, "'acme'");
    tenant.db.execute(&format!("BEGIN; {}", tenant.statement(&format!("webhooks.{}", create("profile => 'ours'")))));
    let refusal = tenant.db.race("COMMIT", || rival.refused(&create("profile => 'standard'")));
    refusal.assert_sqlstate("54000").assert_mentions("2 endpoints");
    tenant.select("webhooks.delete_endpoint('given')");
    rival.db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    tenant.select(&format!("webhooks.{}", create("profile => 'standard'")));
    rival.refused(&create("profile => 'standard'")).assert_sqlstate("40001");
}

#[test]
fn a_rollback_does_not_give_back_the_rate_and_other_accounts_keep_theirs() {
    let fx = Fixture::with_settings(&[("webhooks.max_tenant_rate", "2")]);
    let [tenant, second_token, neighbour] = ["'acme'", "'acme'", "'other'"].map(|account| Tenant::of(&fx, account));
    tenant.db.execute(&format!("BEGIN; {}; ROLLBACK", tenant.statement("webhooks.generate_secret()")));
    tenant.refused("test_endpoint('none')").assert_sqlstate("42704");
    second_token.refused("generate_secret()").assert_sqlstate("53400");
    assert_eq!(tenant.select("count(*) FROM webhooks.search()"), "0");
    neighbour.select("webhooks.generate_secret()");
}

#[test]
fn a_tenant_gets_neither_the_secret_nor_the_events_of_an_internal_endpoint() {
    let fx = Fixture::new();
    fx.endpoint_with("audit", "account => 'acme', events => '{audit.*}'");
    let (host, tenant) = (Host::unique(), Tenant::of(&fx, "'acme'"));
    let _receiver = Receiver::public(&host);
    tenant
        .refused(&format!("create_endpoint('{}', id => 'audit', if_not_exists => true)", host.url("/")))
        .assert_sqlstate("42710");
    tenant.refused("generate_secret()").assert_sqlstate("42501");
    fx.db.call("generate_secret('acme')");
    Tenant::of(&fx, "'acme', 'emit'").refused("emit('a.b', '{}', endpoint => 'audit')").assert_sqlstate("42704");
    tenant.refused("rotate_secret()").assert_sqlstate("42501");

    tenant.select(&format!(
        "webhooks.create_endpoint('{}', '{{none}}', id => 'crm', profile => 'standard')",
        host.url("/")
    ));
    tenant.select("webhooks.rotate_secret(endpoint => 'crm')");
    fx.db.execute("SELECT webhooks.emit('audit.login', '{}', 'acme'), webhooks.emit('order.paid', '{}', 'acme')");
    tenant.select("webhooks.update_endpoint('crm', events => '{*}')");
    assert_eq!(tenant.select("webhooks.recover('crm', '-infinity')"), "1");
    assert_eq!(tenant.select("event_type FROM webhooks.search()"), "order.paid");

    // Its earlier deliveries still name the internal URL.
    fx.db.call(&format!("update_endpoint('audit', '{}', internal => false, account => 'acme')", host.url("/")));
    assert_eq!(tenant.select("id FROM webhooks.endpoints"), "crm");
}

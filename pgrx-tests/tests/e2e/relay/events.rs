//! What becomes of each event.

use webhooks_e2e::Scheme;
use webhooks_e2e::cluster::POSTGRES;
use webhooks_e2e::relay::{self, Relay};

use super::{Pair, managed_server};

#[test]
fn an_event_keeps_its_id_time_and_bytes_and_a_repeated_key_is_dropped() {
    let pair = Pair::new();
    let Pair { app, owner, hub, .. } = &pair;
    let signatures = "SELECT pg_get_function_arguments(oid) FROM pg_proc WHERE proname = 'emit' ORDER BY 1";
    // The source has no tokens.
    let default_account = "COALESCE(webhooks_internal.token_account(), 'default'::text)";
    assert_eq!(
        app.lines(signatures).join("\n"),
        hub.db.lines(signatures).join("\n").replace(default_account, "'default'::text")
    );

    hub.endpoint_with("eu", r#"filter => '{"region": ["eu"]}'"#);
    let data = r#"{ "b": 1.10, "a": "Zoë \\ \"x\" NULL" }"#;
    let first =
        app.call(&format!(r#"emit('order.paid', '{data}', labels => '{{"region": "EU"}}', idempotency_key => 'k')"#));
    app.call("emit('order.paid', '2'::json, idempotency_key => 'k')");
    app.execute("BEGIN; SELECT webhooks.emit('order.paid', '3'); ROLLBACK");
    app.execute("SELECT webhooks.emit('order.sent', to_jsonb(n), 'acme', 'NULL') FROM generate_series(1, 4500) n");
    let times = |rows: &str| format!("SELECT id, extract(epoch FROM {rows}");
    let mut emitted = owner.lines(&times("queued_at) FROM webhooks_outbox.event ORDER BY number"));
    emitted.remove(1);

    let _relay = pair.relay();
    pair.wait_until_relayed();
    assert_eq!(
        hub.db.lines(&times("webhooks_internal.id_time(id)) FROM webhooks.events ORDER BY created_at")),
        emitted
    );
    assert_eq!(hub.db.count("webhooks.events WHERE account = 'acme' AND subject = 'NULL' AND labels IS NULL"), 4500);
    let request = hub.receiver.wait_for_path("/eu", 1).remove(0);
    assert_eq!(request.event_id(), first);
    assert!(request.text().ends_with(&format!("{data}}}")) && Scheme::DEFAULT.verifies(&request, &hub.secret));
}

#[test]
fn a_late_commit_is_not_missed_and_an_open_transaction_stalls_nothing() {
    let pair = Pair::on(managed_server().setting("max_prepared_transactions", "1"));
    let [idle, late, prepared] = [(); 3].map(|()| pair.source.connect_as(POSTGRES, "app"));
    let _relay = pair.relay();
    let mut expected = Vec::new();
    let mut emit_and_check = |committed: &[&String]| {
        expected.extend(committed.iter().map(|id| id.to_string()));
        expected.push(pair.app.emit("order.paid", "{}"));
        pair.wait_until_relayed();
        assert_eq!(pair.entered(), expected);
    };
    emit_and_check(&[]);
    let [idle_id, late_id, prepared_id] = [&idle, &late, &prepared].map(|session| {
        session.execute("BEGIN; SAVEPOINT s");
        session.emit("order.paid", "{}")
    });
    prepared.execute("PREPARE TRANSACTION 'p'");
    emit_and_check(&[]);
    emit_and_check(&[]);
    late.execute("COMMIT");
    emit_and_check(&[&late_id]);
    prepared.execute("COMMIT PREPARED 'p'");
    emit_and_check(&[&prepared_id]);
    idle.execute("COMMIT");
    pair.wait_until_relayed();
    assert_eq!(pair.entered().last(), Some(&idle_id));
}

/// Snapshots do not list a transaction that is newer than all that have ended.
#[test]
fn the_newest_transaction_is_not_missed_and_an_idle_source_uses_no_transaction_ids() {
    let pair = Pair::new();
    let read = |place: &str| {
        pair.owner.row(&format!("SELECT quote_literal(place), ids FROM webhooks_outbox.read({place}, 10, 1000)"))
    };
    pair.app.execute("BEGIN");
    let id = pair.app.emit("order.paid", "{}");
    let passed = read("NULL");
    assert_eq!(passed[1], "NULL");
    let next_xid = || pair.owner.value("SELECT pg_snapshot_xmax(pg_current_snapshot())");
    let before = next_xid();
    assert_eq!((read(&passed[0]), next_xid()), (passed.clone(), before));
    pair.app.execute("COMMIT");
    assert_eq!(read(&passed[0])[1], format!("{{{id}}}"));
}

#[test]
fn refused_events_are_set_aside_block_nothing_and_can_be_sent_again() {
    let pair = Pair::new();
    let Pair { app, owner, hub, .. } = &pair;
    hub.db.call(
        "define_source('shop', accounts => '{default}'), webhooks.define_event_type('order.lost', available => false)",
    );
    let ahead = hub.db.value("SELECT webhooks_internal.first_id('evt_', now() + '2 days')");
    let refusals = [
        ("'order paid', '1'", "event type"),
        ("'order.lost', '1'", "is not available"),
        ("'order.paid', to_json(repeat('x', 9000000))", "exceeds the limit"),
        ("'order.paid', '1', labels => '[1]'", "labels"),
        ("'order.paid', '1', idempotency_key => ''", "must not be empty"),
        ("'order.paid', '1', account => 'acme'", "may not emit for this account"),
        ("'order.forged', '1'", "is not an event's"),
        ("'order.ahead', '1'", "more than a day ahead"),
    ];
    let ids = refusals.map(|(arguments, _)| app.call(&format!("emit({arguments}, subject => 'order:1')")));
    owner.execute(&format!(
        "UPDATE webhooks_outbox.event SET id = replace(id, 'evt_', 'evt_test_') WHERE type = 'order.forged';
         UPDATE webhooks_outbox.event SET id = '{ahead}' WHERE type = 'order.ahead'"
    ));
    let good = app.call("emit('order.paid', '1', subject => 'order:1')");
    let relay = pair.relay();
    pair.wait_until_relayed();
    assert_eq!(pair.entered(), [good.as_str()]);
    let reasons = owner.lines("SELECT reason FROM webhooks_outbox.refused ORDER BY number");
    assert_eq!(reasons.len(), refusals.len());
    for (reason, (_, expected)) in reasons.iter().zip(refusals) {
        assert!(reason.contains(expected), "{reason}");
    }
    hub.db.wait_for("SELECT state, set_aside, relayed FROM webhooks.sources", "set_aside|8|1");
    assert!(hub.db.wait_for_failing_check("sources").contains("webhooks_outbox.resend"));

    hub.db.call("define_source('shop', all_accounts => true)");
    owner.execute(&format!("SELECT webhooks_outbox.resend(' {} ')", ids[5].to_uppercase()));
    owner.error(&format!("SELECT webhooks_outbox.resend('{good}')")).assert_sqlstate("42704");
    owner.execute("DELETE FROM webhooks_outbox.refused");
    pair.wait_until_relayed();
    assert_eq!(pair.entered(), [good, ids[5].clone()]);
    hub.db.wait_until("SELECT ok FROM webhooks.health WHERE name = 'sources'");
    assert!(!relay.log().contains("xxx"));
}

#[test]
fn in_the_outbox_what_is_erased_is_dropped_and_what_is_retracted_is_set_aside() {
    let pair = Pair::new();
    let Pair { app, owner, hub, .. } = &pair;
    let emit = |arguments: &str| app.call(&format!("emit({arguments})"));
    let mut kept = vec![emit("'price.set', '1'")];
    let since = hub.db.value("SELECT quote_literal(clock_timestamp())");
    let withdrawn = ["'user.left', '1', subject => 'user:1'", "'a.b', '1', 'gone', 'x'", "' Price.set ', '1', 'acme'"];
    let [_, _, retracted] = withdrawn.map(emit);
    // No delay of the relay's can put these two after the erasure.
    owner.execute(
        "UPDATE webhooks_outbox.event SET queued_at = queued_at - interval '1 hour' WHERE subject IS NOT NULL",
    );
    kept.extend(["'user.left', '1', 'acme', 'user:1'", "'user.left', '1', subject => 'user:2'"].map(emit));
    hub.db.call("erase('user:1'), webhooks.delete_account('gone'), webhooks.retract(type => '*', dry_run => true)");
    hub.db.call(&format!("retract(type => 'price.*', since => {since}, all_accounts => true)"));
    kept.extend(withdrawn.map(emit));

    let _relay = pair.relay();
    pair.wait_until_relayed();
    assert_eq!(pair.entered(), kept);
    assert_eq!(
        owner.lines("SELECT id FROM webhooks_outbox.refused WHERE reason ~ 'erased' ORDER BY number"),
        [retracted]
    );
    // Until the next report, those two make the source look an hour behind.
    hub.db.wait_for("SELECT state FROM webhooks.sources", "set_aside");
    assert!(hub.db.wait_for_failing_check("sources").contains("Delete the rows of erased"));
    owner.error("SELECT webhooks_outbox.resend(id) FROM webhooks_outbox.refused").assert_column("force");
    owner.execute("DELETE FROM webhooks_outbox.refused");
    hub.db
        .execute("UPDATE webhooks_internal.withdrawal SET made_at = made_at - interval '2 days' WHERE pattern IS NULL");
    hub.db.wait_for("SELECT pattern FROM webhooks_internal.withdrawal", "price.*");
}

#[test]
fn a_source_clock_that_is_behind_drops_no_event_that_came_after_an_erasure() {
    let pair = Pair::new();
    let db = &pair.hub.db;
    db.call("erase('user:1')");
    let step = db.value("SELECT step FROM webhooks.claim_source('shop', 'relay', '{}', '1 minute')");
    let reason = db.value(&format!(
        "SELECT (webhooks.feed_source('shop', 'relay', {step}, lag => '0', set_aside => 0, batches => 0, numbers => '{{1}}',
           ids => ARRAY[webhooks_internal.new_id('evt_')], types => '{{user.joined}}', data => '{{1}}', accounts => '{{default}}',
           subjects => '{{user:1}}', labels => NULL, idempotency_keys => NULL, endpoints => NULL, send_ats => NULL,
           queued_ats => ARRAY[now() - interval '1 hour']))[1]"
    ));
    assert!(reason.starts_with("withdrawn:"), "{reason}");
}

#[test]
fn an_event_that_is_retracted_while_it_is_set_aside_is_resent_only_by_force() {
    let pair = Pair::new();
    let Pair { app, owner, hub, .. } = &pair;
    hub.db.call("define_source('shop', accounts => '{default}')");
    let event = app.call("emit('user.left', '1', 'acme', 'user:1')");
    let _relay = pair.relay();
    pair.wait_for_state("set_aside");
    // The hub counts a refusal before the source has moved its row.
    pair.wait_until_relayed();
    hub.db.execute(
        "SELECT webhooks.retract(subject => 'user:1', account => 'acme'), webhooks.define_source('shop', all_accounts => true);
         UPDATE webhooks_internal.withdrawal SET made_at = made_at - interval '2 days';
         SELECT webhooks_internal.expire_withdrawals()",
    );
    owner.execute(
        "UPDATE webhooks_outbox.refused SET queued_at = queued_at - interval '2 days';
         SELECT webhooks_outbox.resend(id) FROM webhooks_outbox.refused",
    );
    pair.wait_until_relayed();
    assert_eq!(owner.count("webhooks_outbox.refused WHERE reason LIKE 'withdrawn:%'"), 1);
    owner.execute("SELECT webhooks_outbox.resend(id, force => true) FROM webhooks_outbox.refused");
    pair.wait_until_relayed();
    assert_eq!(pair.entered(), [event]);
}

#[test]
fn an_event_that_is_retracted_in_the_outbox_holds_its_key_as_long_as_a_stored_one() {
    let pair = Pair::new();
    let Pair { app, owner, hub, .. } = &pair;
    let emit = |name: &str| app.call(&format!("emit('a.b', '1', subject => '{name}', idempotency_key => '{name}')"));
    let [_, _, _, forced] = ["erased", "retracted", "erased later", "forced"].map(emit);
    app.call(
        "emit('a.b', '1', idempotency_key => (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 999) n))",
    );
    hub.db.call("retract(type => 'a.b'), webhooks.erase('erased')");
    let [after_erasure, ..] = ["erased", "retracted", "erased later", "forced"].map(emit);
    let _relay = pair.relay();
    pair.wait_until_relayed();
    owner.execute(&format!("SELECT webhooks_outbox.resend('{forced}', force => true)"));
    pair.wait_until_relayed();
    assert_eq!(pair.entered(), [after_erasure, forced]);

    let keys = || hub.db.lines("SELECT key FROM webhooks_internal.idempotency ORDER BY key");
    hub.db.call("erase('erased later'), webhooks.purge()");
    assert_eq!(keys(), ["erased", "forced", "retracted"]);
    hub.db.execute("UPDATE webhooks_internal.retracted_key SET claimed_at = claimed_at - interval '1 year'");
    hub.db.call("purge()");
    assert_eq!(keys(), ["erased", "forced"]);
}

#[test]
fn an_event_that_is_refused_again_is_counted_once() {
    let pair = Pair::new();
    pair.app.emit("order paid", "1");
    // With this lease, the next regular report is 12 seconds away.
    let [source, hub] = [&pair.source, &pair.hub.cluster].map(|cluster| relay::url(cluster, POSTGRES));
    let _relay = Relay::spawn(Relay::command("shop", &source, &hub).arg("--lease=60"));
    pair.wait_until_relayed();
    pair.owner.execute("SELECT webhooks_outbox.resend(id) FROM webhooks_outbox.refused");
    pair.wait_until_relayed();
    pair.app.emit("order.paid", "2");
    pair.wait_until_relayed();
    assert_eq!(pair.hub.db.value("SELECT set_aside FROM webhooks.sources"), "1");
}

#[test]
fn text_that_one_side_cannot_hold_stops_no_other_event() {
    let pair = Pair::new();
    let hub = pair.hub.cluster.create_database_in("latin", "LATIN1");
    hub.install();
    relay::admit(&hub, "shop");
    let source = pair.source.create_database_in("bytes", "SQL_ASCII");
    relay::install_outbox(&pair.source, "bytes");
    source.error(r#"SELECT webhooks.emit('order.paid', E'"\xe9"')"#).assert_sqlstate("22021");
    source.execute(
        r#"SELECT webhooks.emit('order.paid', CASE n WHEN 37 THEN '"日本"' ELSE '"Zoë"' END) FROM generate_series(1, 100) n"#,
    );
    let _relay = Relay::start("shop", &relay::url(&pair.source, "bytes"), &relay::url(&pair.hub.cluster, "latin"));
    source.wait_for("SELECT count(*) FROM webhooks_outbox.event", "0");
    assert_eq!(source.value("SELECT data, reason LIKE '%LATIN1%' FROM webhooks_outbox.refused"), "\"日本\"|t");
    assert_eq!(hub.count("webhooks.events WHERE payload LIKE '%Zoë%'"), 99);
}

#[test]
fn the_source_refuses_what_the_relay_could_not_carry() {
    let pair = Pair::new();
    for (arguments, parameter) in
        [("NULL, '1'", "type"), ("'a.b', NULL::jsonb", "data"), ("'a.b', '1', NULL", "account")]
    {
        pair.app.error(&format!("SELECT webhooks.emit({arguments})")).assert_sqlstate("22004").assert_column(parameter);
    }
    pair.app.error("SELECT webhooks.emit('a.b', '{')").assert_sqlstate("22P02");
    pair.app.error("SELECT webhooks.emit('a.b', '1', subject => repeat('x', 1 << 26))").assert_sqlstate("54000");
}

#[test]
fn retention_and_recover_count_from_the_arrival() {
    let pair = Pair::new();
    let Pair { app, owner, hub, .. } = &pair;
    hub.db.call("disable_endpoint('crm')");
    let old = hub.db.value("SELECT webhooks_internal.first_id('evt_', '2020-01-02 03:04:05Z')");
    app.emit("order.paid", "{}");
    owner.execute(&format!("UPDATE webhooks_outbox.event SET id = '{old}', queued_at = now() - interval '1 hour'"));
    // The relay reports the lag, and then waits to clear the row.
    owner.execute("BEGIN; SELECT FROM webhooks_outbox.event FOR KEY SHARE");
    let _relay = pair.relay();
    pair.wait_for_state("lagging");
    hub.db.wait_for_failing_check("sources");
    owner.execute("COMMIT");
    pair.wait_for_state("ok");

    hub.db.call("purge()");
    hub.db.call("enable_endpoint('crm')");
    assert_eq!(hub.db.call("recover('crm', now() - interval '5 minutes')"), "1");
    let request = hub.receiver.wait_for(1).remove(0);
    assert_eq!((request.event_id(), &request.json()["created_at"]), (old, &"2020-01-02T03:04:05Z".into()));
    assert_eq!(request.text(), hub.db.value("SELECT payload FROM webhooks.events"));
}

#[test]
fn emit_leaves_lastval_as_it_was_or_has_it_refused() {
    let pair = Pair::new();
    pair.source.connect().execute(
        "CREATE SEQUENCE shared START 700; GRANT USAGE ON shared TO app, owner; CREATE SEQUENCE own; GRANT USAGE ON own TO app",
    );
    let emit_twice = "SELECT webhooks.emit('order.paid', '{}') FROM generate_series(1, 2)";
    pair.app.execute(&format!("{emit_twice}; SELECT nextval('shared'); {emit_twice}"));
    assert_eq!(pair.app.int("SELECT lastval()"), 700);
    assert_eq!(pair.owner.count("pg_sequences WHERE schemaname = 'webhooks_outbox' AND last_value = 700"), 0);

    pair.app.execute(&format!("SELECT nextval('own'); {emit_twice}"));
    assert_eq!(pair.app.error("SELECT lastval()").sqlstate, "42501");
}

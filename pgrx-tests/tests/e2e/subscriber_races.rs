//! Whichever transactions change a subscriber at once, its last event shows it as it ends up.

use std::thread;

use webhooks_e2e::{Db, Fixture};

const RENAME: &str = "UPDATE people SET email = email || '.' WHERE id = 1";
const LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];
const STALE: &str = "
    SELECT p.id FROM people p, LATERAL (
      SELECT payload::jsonb #> '{data,subscriber}' FROM webhooks.events WHERE subject = 'subscriber:' || p.id ORDER BY id DESC LIMIT 1
    ) AS last (sent)
    WHERE sent ->> 'email' <> p.email
      OR jsonb_path_query_array(sent, '$.tags.id') <> to_jsonb(ARRAY(SELECT tag_id FROM links WHERE subscriber_id = p.id ORDER BY 1))";

fn people(settings: &[(&str, &str)]) -> Fixture {
    let fx = Fixture::with_settings(settings);
    fx.db.execute(
        "CREATE TABLE people (id int PRIMARY KEY, email text, first_name text, status text, registered_at date);
         CREATE TABLE tags (id int PRIMARY KEY, name text);
         CREATE TABLE links (subscriber_id int, tag_id int REFERENCES tags INITIALLY DEFERRED, PRIMARY KEY (subscriber_id, tag_id));
         SELECT webhooks.watch_subscribers('people', tags => 'tags', subscriber_tags => 'links');
         INSERT INTO tags SELECT n, n FROM generate_series(0, 9) n; INSERT INTO people SELECT n, n FROM generate_series(1, 30) n",
    );
    fx
}

#[track_caller]
fn assert_none_is_stale(db: &Db) {
    assert_eq!(db.lines(STALE), [""; 0]);
}

/// Between reading the subscriber and committing, until advisory lock 1 is released. Subscriber 2 passes.
fn hold_up_commits(fx: &Fixture) {
    fx.db.execute(
        "CREATE OR REPLACE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END $$;
         CREATE OR REPLACE TRIGGER stall BEFORE INSERT ON webhooks_internal.event FOR EACH ROW
         WHEN (NEW.subject <> 'subscriber:2') EXECUTE FUNCTION stall();
         SELECT pg_advisory_lock(1)",
    );
}

/// The first is held up while the second runs.
fn overlap(fx: &Fixture, first: &str, second: &str) {
    hold_up_commits(fx);
    thread::scope(|scope| {
        for (waiting, sql) in [("1", first), ("2", second)] {
            let db = fx.cluster.connect();
            db.execute("SET lock_timeout = '40 s'");
            scope.spawn(move || db.execute(sql));
            fx.db.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted", waiting);
        }
        fx.db.execute("SELECT pg_advisory_unlock(1)");
    });
}

#[test]
fn the_later_of_two_commits_shows_both_changes() {
    let fx = people(&[]);
    for (tag, level) in LEVELS.iter().enumerate() {
        let [rename, link] = [RENAME, &format!("INSERT INTO links VALUES (1, {tag})")]
            .map(|change| format!("BEGIN ISOLATION LEVEL {level}; {change}; COMMIT"));
        overlap(&fx, &rename, &link);
        assert_none_is_stale(&fx.db);
    }
    overlap(&fx, "DELETE FROM links", "CALL webhooks.backfill('people')");
    assert_none_is_stale(&fx.db);
}

#[test]
fn events_that_were_made_early_hold_up_nobody_and_are_put_right_at_commit() {
    let fx = people(&[]);
    let other = fx.cluster.connect();
    other.execute("SET statement_timeout = '20 s'");
    for (tag, flush) in ["SELECT webhooks.flush_watches()", "SET CONSTRAINTS ALL IMMEDIATE"].iter().enumerate() {
        assert_eq!(fx.db.types_of(&format!("BEGIN; {RENAME}; {flush}; COMMIT")), "subscriber.updated");
        assert_eq!(
            fx.db.types_of(&format!("BEGIN; INSERT INTO links VALUES (1, {tag}); {flush}")),
            "subscriber.tag_added"
        );
        other.execute(RENAME);
        assert_eq!(fx.db.types_of("COMMIT"), "subscriber.updated");
        assert_none_is_stale(&fx.db);
    }
    fx.db.execute("BEGIN; DELETE FROM links; SELECT webhooks.flush_watches(); SELECT webhooks.erase('subscriber:1')");
    other.execute(RENAME);
    assert_eq!(fx.db.types_of("COMMIT"), "");
}

#[test]
fn a_subscriber_that_changes_account_after_an_early_event_is_sent_again_to_the_new_one() {
    let fx = people(&[]);
    fx.db.execute("ALTER TABLE people ADD account text DEFAULT 'a'");
    fx.db.call("watch_subscribers('people', tags => 'tags', subscriber_tags => 'links')");
    fx.db.execute("BEGIN; INSERT INTO links VALUES (1, 1); SET CONSTRAINTS ALL IMMEDIATE");
    fx.cluster.connect().execute("UPDATE people SET account = 'b' WHERE id = 1");
    assert_eq!(fx.db.summary_of("COMMIT", &["subscriber,tags,0,id"]), ["b|subscriber.updated|subscriber:1|1"]);
}

#[test]
fn a_link_that_made_no_early_event_is_checked_again_at_commit() {
    let fx = people(&[]);
    let other = fx.cluster.connect();
    let around = |change: &str, meanwhile: &str| {
        fx.db.execute(&format!("BEGIN; {change}; SELECT webhooks.flush_watches()"));
        other.execute(meanwhile);
        fx.db.summary_of("COMMIT", &["subscriber,tags"])
    };
    let tagged = r#"[{"id":1,"name":"1"}]"#;
    let sent = around("INSERT INTO links VALUES (31, 1), (32, 1)", "INSERT INTO people VALUES (31)");
    assert_eq!(sent, [format!("default|subscriber.updated|subscriber:31|{tagged}")]);
    let sent = around("DELETE FROM links WHERE subscriber_id = 32", "INSERT INTO people VALUES (32)");
    assert_eq!(sent, ["default|subscriber.updated|subscriber:32|[]"]);
    fx.db.execute("ALTER TABLE links DROP CONSTRAINT links_pkey; INSERT INTO links VALUES (1, 1), (1, 1)");
    let unlink =
        |end| format!("DELETE FROM links WHERE ctid = (SELECT {end}(ctid) FROM links WHERE subscriber_id = 1)");
    assert_eq!(around(&unlink("min"), &unlink("max")), ["default|subscriber.updated|subscriber:1|[]"]);

    fx.db.execute(
        "ALTER TABLE people DROP CONSTRAINT people_pkey, ADD account text DEFAULT 'a'; ALTER TABLE links ADD account text;
         SELECT webhooks.watch_subscribers('people', tags => 'tags', subscriber_tags => 'links')",
    );
    let sent =
        around("INSERT INTO links VALUES (2, 1, 'b'), (3, 1, 'b')", "INSERT INTO people (id, account) VALUES (2, 'b')");
    assert_eq!(sent, [format!("b|subscriber.updated|subscriber:2|{tagged}")]);
}

#[test]
fn a_new_subscriber_takes_a_turn_only_if_another_transaction_could_link_to_it() {
    let fx = people(&[]);
    overlap(&fx, "INSERT INTO people VALUES (31, 'new')", "INSERT INTO links VALUES (31, 1)");
    assert_none_is_stale(&fx.db);
    fx.db.execute("DROP TRIGGER stall ON webhooks_internal.event");

    let takes_turn = |change: &str| {
        fx.db.execute("TRUNCATE webhooks_internal.subscriber_turn");
        assert_ne!(fx.db.types_of(change), "");
        fx.db.int("SELECT pg_relation_size('webhooks_internal.subscriber_turn')") > 0
    };
    let insert = "INSERT INTO people SELECT max(id) + 1, 'new' FROM people";
    for (kind, is_needed) in [("NOT VALID", true), ("DEFERRABLE", true), ("", false)] {
        fx.db.execute(&format!("ALTER TABLE links ADD FOREIGN KEY (subscriber_id) REFERENCES people {kind}"));
        assert_eq!(takes_turn(insert), is_needed, "{kind}");
    }
    for (mode, which) in [("DISABLE", "tgisinternal"), ("ENABLE ALWAYS", "NOT tgisinternal")] {
        for name in fx.db.lines(&format!("SELECT tgname FROM pg_trigger WHERE tgrelid = 'links'::regclass AND {which}"))
        {
            fx.db.execute(&format!("ALTER TABLE links {mode} TRIGGER \"{name}\""));
        }
        assert!(takes_turn(insert), "{mode}");
        fx.db.execute("ALTER TABLE links ENABLE TRIGGER ALL");
        assert!(!takes_turn(insert), "{mode}");
    }
    fx.db.execute("ALTER TABLE people ADD account text DEFAULT 'a'");
    fx.db.call("watch_subscribers('people', tags => 'tags', subscriber_tags => 'links')");
    assert!(takes_turn(RENAME) && takes_turn("UPDATE people SET account = 'b' WHERE id = 1"));
    fx.cluster.connect().execute("ALTER TABLE people DROP CONSTRAINT people_pkey CASCADE");
    assert!(takes_turn(insert));
    fx.db.call("watch_subscribers('people')");
    assert!(!takes_turn(RENAME));
}

#[test]
fn a_commit_waits_for_a_prepared_transaction_about_its_subscriber_as_for_a_row_lock() {
    let fx = people(&[("max_prepared_transactions", "2")]);
    fx.db.execute(&format!("BEGIN; {RENAME}; PREPARE TRANSACTION 'first'"));
    fx.cluster.crash_and_recover();
    let [db, other] = [(); 2].map(|()| fx.cluster.connect());
    db.execute("INSERT INTO links VALUES (2, 1)");
    db.error("SET LOCAL lock_timeout = 100; INSERT INTO links VALUES (1, 1)")
        .assert_sqlstate("55P03")
        .assert_mentions("prepared transaction \"first\"");
    thread::scope(|scope| {
        scope.spawn(move || other.execute("INSERT INTO links VALUES (1, 1)"));
        db.wait_until("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
        db.execute("COMMIT PREPARED 'first'");
    });
    assert_none_is_stale(&db);
}

#[test]
fn a_slow_commit_is_waited_for_beyond_lock_timeout_whatever_else_is_prepared() {
    let fx = people(&[("max_prepared_transactions", "2")]);
    let [slow, hasty] = [(); 2].map(|()| fx.cluster.connect());
    hold_up_commits(&fx);
    slow.execute("BEGIN; INSERT INTO links VALUES (2, 1); PREPARE TRANSACTION 'other'");
    thread::scope(|scope| {
        scope.spawn(move || slow.execute(RENAME));
        fx.db.wait_until_blocking();
        scope.spawn(move || hasty.execute("SET lock_timeout = 100; INSERT INTO links VALUES (1, 1)"));
        let waits = "FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'transactionid' AND NOT granted";
        fx.db.wait_until(&format!("SELECT EXISTS (SELECT {waits} AND waitstart > xact_start + '300 ms')"));
        fx.db.execute("SELECT pg_advisory_unlock(1)");
    });
    assert_none_is_stale(&fx.db);
}

#[test]
fn writers_that_change_many_subscribers_in_any_order_never_deadlock() {
    let fx = people(&[]);
    let writers = Vec::from_iter((0..4).map(|_| fx.cluster.connect()));
    for round in 0..12 {
        thread::scope(|scope| {
            for (writer, db) in writers.iter().enumerate() {
                let mut random = fastrand::Rng::with_seed(round * 4 + writer as u64);
                let change = |id| match writer {
                    0 => format!("UPDATE people SET email = '{round}' WHERE id = {id};"),
                    _ if round % 3 == 2 => {
                        format!("DELETE FROM links WHERE (subscriber_id, tag_id) = ({id}, {writer});")
                    }
                    _ => format!("INSERT INTO links VALUES ({id}, {writer}) ON CONFLICT DO NOTHING;"),
                };
                let changes: String = (0..20).map(|_| change(random.u8(1..=30))).collect();
                let level = LEVELS[random.usize(..2)];
                scope.spawn(move || db.execute(&format!("BEGIN ISOLATION LEVEL {level}; {changes} COMMIT")));
            }
        });
        assert_none_is_stale(&fx.db);
    }
}

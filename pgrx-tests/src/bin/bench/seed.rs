//! Writes rows as `emit` and the worker would have, for states that would take hours to reach.

use crate::figure::commas;
use crate::load::usual_payload;
use crate::sender::Ours;

/// Adds events that are 100 µs apart, the first of them `age` old.
pub fn events(ours: &Ours, count: usize, age: &str) {
    let sql = format!(
        "INSERT INTO webhooks_internal.event (created_at, id, account, type, schema_version, data)
         SELECT at, webhooks_internal.first_id('evt_', at), 'default', 'order.paid', '1', {}
         FROM (SELECT generate_series(1, {count}) n) numbers, LATERAL (SELECT now() - interval '{age}' + n * interval '100 us') t (at)",
        usual_payload("n")
    );
    ours.seconds_for(&format!("seed {} events", commas(count)), &sql);
}

/// Each seeded event with each endpoint, of which there may be up to 99.
const DELIVERIES: &str = "
    FROM webhooks_internal.event v CROSS JOIN webhooks_internal.endpoint e,
      LATERAL (SELECT webhooks_internal.first_id('dlv_', v.created_at + e.key * interval '1 us'),
        (hashtext(v.id) # e.key) % 100 = 0) d (id, failed)
    WHERE v.created_at < e.created_at";

/// Gives every seeded event a finished delivery to every endpoint. One in a hundred has failed.
pub fn history(ours: &Ours) {
    let sql = format!(
        "INSERT INTO webhooks_internal.history (created_at, finished_at, attempted_at, endpoint, revision, state,
           duration_ms, http_status, attempts, livemode, envelope, id, event_id, error)
         SELECT v.created_at, v.created_at, v.created_at, e.key, e.revision,
           CASE WHEN failed THEN 'failed' ELSE 'success' END,
           1, CASE WHEN failed THEN 400 ELSE 204 END, 1, true, true, d.id, v.id, CASE WHEN failed THEN 'HTTP 400' END
         {DELIVERIES}"
    );
    ours.seconds_for("seed history", &sql);
}

/// Gives every seeded event a delivery to every endpoint that waits for a retry tomorrow.
pub fn retries(ours: &Ours) {
    let sql = format!(
        "INSERT INTO webhooks_internal.queue (created_at, due_at, endpoint, revision, epoch, size, attempts, envelope, id, event_id)
         SELECT v.created_at, v.created_at + interval '1 day', e.key, e.revision, e.epoch, octet_length(v.data), 1, true, d.id, v.id
         {DELIVERIES}"
    );
    ours.seconds_for("seed retries", &sql);
}

/// Fills the history with no WAL and builds its indexes afterwards. Reading it costs the same.
pub fn large_history(ours: &Ours, event_count: usize) {
    const TABLE: &str = "webhooks_internal.history";
    let indexes = ours.rows(&format!(
        "SELECT coalesce('ALTER TABLE {TABLE} DROP CONSTRAINT ' || conname, 'DROP INDEX ' || indexrelid::regclass),
           coalesce('ALTER TABLE {TABLE} ADD ' || pg_get_constraintdef(c.oid), pg_get_indexdef(indexrelid))
         FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid WHERE indrelid = '{TABLE}'::regclass"
    ));
    let session = ours.another_session();
    session.execute("SET maintenance_work_mem = '1GB'");
    session.execute(&format!("ALTER TABLE {TABLE} SET UNLOGGED; ALTER TABLE webhooks_internal.event SET UNLOGGED"));
    indexes.iter().for_each(|index| session.execute(&index[0]));
    events(ours, event_count, "1 day");
    history(ours);
    for index in &indexes {
        eprintln!("  {}", index[1]);
        session.execute(&index[1]);
    }
    session.execute("ANALYZE");
}

/// Leaves as many dead rows in the endpoint's queue and history as long use would.
pub fn dead_rows(ours: &Ours, endpoint: &str, count: usize) {
    let rows = format!(
        "FROM webhooks_internal.endpoint e, generate_series(1, {count}) n,
           LATERAL (SELECT now() - interval '100 days' + n * interval '100 us') t (at),
           webhooks_internal.first_id('dlv_', at) d (id)
         WHERE e.id = '{endpoint}'"
    );
    let sql = format!(
        "INSERT INTO webhooks_internal.queue (created_at, due_at, endpoint, revision, epoch, size, attempts, envelope, id, event_id)
         SELECT at, at, e.key, e.revision, e.epoch, 0, 0, true, d.id, d.id {rows};
         INSERT INTO webhooks_internal.history (created_at, finished_at, endpoint, revision, state, attempts, livemode, envelope, id, event_id)
         SELECT at, at, e.key, e.revision, 'success', 1, true, true, d.id, d.id {rows};
         DELETE FROM webhooks_internal.queue; DELETE FROM webhooks_internal.history"
    );
    ours.seconds_for(&format!("seed {} dead rows", commas(count)), &sql);
}

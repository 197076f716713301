//! Whether reads slow down as the history grows.

use crate::figure::commas;
use crate::lab::Lab;
use crate::report::{MILLISECONDS, Row, Target};
use crate::seed;
use crate::sender::Ours;

const ENDPOINTS: usize = 10;
const REPEATS: usize = 101;

/// `$delivery` and `$event` are ids from all over the history, other ones for each statement.
const READS: [(&str, &str); 7] = [
    ("`history`", "SELECT * FROM webhooks.history('crm1')"),
    ("`history` of failures", "SELECT count(*) FROM webhooks.history('crm1', state => 'failed')"),
    ("A lookup by event id", "SELECT * FROM webhooks.deliveries WHERE event_id = '$event'"),
    ("A lookup by delivery id", "SELECT * FROM webhooks.deliveries WHERE id = '$delivery'"),
    ("`endpoint_stats`", "SELECT * FROM webhooks.endpoint_stats"),
    ("`health`", "SELECT * FROM webhooks.health"),
    ("`replay`", "SELECT webhooks.replay('$delivery')"),
];

pub fn reads(lab: &Lab) -> Vec<Row> {
    let [large, small] = [10_000_000, 100_000].map(|size| lab.scaled(size / ENDPOINTS) * ENDPOINTS);
    let times_with = |deliveries: usize| {
        let ours = Ours::new(lab);
        ours.create_endpoints(ENDPOINTS, &lab.nginx.url("/"), "id => 'crm' || n");
        seed::large_history(&ours, deliveries / ENDPOINTS);
        lab.rounds(1, || {
            READS.map(|(_, sql)| {
                let fill = |ids: &Vec<String>| sql.replace("$delivery", &ids[0]).replace("$event", &ids[1]);
                ours.milliseconds_each(random_ids(&ours).iter().map(fill))
            })
        })
    };
    let figures = times_with(large).into_iter().zip(times_with(small));
    let rows = READS.iter().zip(figures).map(|((name, _), (with_large, with_small))| {
        let row = Row::new(format!("{name} with {} deliveries", commas(large)), with_large, MILLISECONDS);
        row.against(format!("with {}", commas(small)), with_small, Target::AtMost(2.0))
    });
    rows.collect()
}

/// Takes one row from each of some random pages, which warms none of the indexes.
fn random_ids(ours: &Ours) -> Vec<Vec<String>> {
    ours.rows(&format!(
        "SELECT id, event_id FROM webhooks_internal.history WHERE ctid = ANY (ARRAY(
           SELECT format('(%s,1)', floor(random() * pg_relation_size('webhooks_internal.history') / 8192))::tid
           FROM generate_series(1, {REPEATS})))"
    ))
}

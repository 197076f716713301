//! The calls of a settings page, each in its own transaction, among few endpoints and among many.

use crate::figure::commas;
use crate::lab::Lab;
use crate::report::{MILLISECONDS, Row, Target};
use crate::sender::{Ours, Sender};

const REPEATS: usize = 21;

/// Each runs once for each of several endpoints, whose id is `$id`, and in this order.
const CALLS: [(&str, &str); 9] = [
    ("`create_endpoint`", "SELECT webhooks.create_endpoint($url, id => $id, internal => true, profile => 'standard')"),
    ("`update_endpoint`", r#"SELECT webhooks.update_endpoint($id, headers => '{"Authorization": "Bearer abc"}')"#),
    ("`rotate_secret`", "SELECT webhooks.rotate_secret(endpoint => $id)"),
    ("`test_endpoint`", "SELECT FROM webhooks.test_endpoint($id) WHERE success"),
    ("One account's `endpoints`", "SELECT * FROM webhooks.endpoints WHERE account = 'default'"),
    ("One account's `endpoint_stats`", "SELECT * FROM webhooks.endpoint_stats WHERE account = 'default'"),
    ("`health`", "SELECT * FROM webhooks.health"),
    ("`disable_endpoint`", "SELECT webhooks.disable_endpoint($id)"),
    ("`delete_endpoint`", "SELECT webhooks.delete_endpoint($id)"),
];

pub fn calls(lab: &Lab) -> Vec<Row> {
    let (many, url) = (lab.scaled(7300), lab.nginx.url("/"));
    let times_among = |others| {
        lab.rounds(1, || {
            let ours = Ours::new(lab);
            ours.create_endpoints(others, &url, "account => 'account' || n, profile => 'standard'");
            ours.execute("ANALYZE");
            ours.release();
            CALLS.map(|(_, sql)| {
                let sql = sql.replace("$url", &format!("'{url}'"));
                ours.milliseconds_each((0..REPEATS).map(|n| sql.replace("$id", &format!("'mine{n}'"))))
            })
        })
    };
    let figures = times_among(many).into_iter().zip(times_among(10));
    let rows = CALLS.iter().zip(figures).map(|((name, _), (crowded, quiet))| {
        let what = format!("{name} among {} endpoints", commas(many));
        Row::new(what, crowded, MILLISECONDS).against("among 10", quiet, Target::None)
    });
    rows.collect()
}

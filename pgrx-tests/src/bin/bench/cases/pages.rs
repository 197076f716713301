//! How long each page of `pg-webhooks serve` takes on a large installation.

use std::time::Instant;

use super::api::serve;
use crate::figure::{Figure, commas};
use crate::lab::Lab;
use crate::report::{MILLISECONDS, Row};
use crate::seed;
use crate::sender::Ours;

const BUSY: usize = 20;
const OTHERS: usize = 100_000;
const REPEATS: usize = 11;

/// Each page's name and path, and some text that shows that it found its rows.
const PAGES: [(&str, &str, &str); 17] = [
    ("An account", "/accounts/default", "Older"),
    ("An endpoint's failures", "/accounts/default?endpoint=crm7&state=unsuccessful", "HTTP 400"),
    ("An endpoint", "/accounts/default/endpoints/crm7?period=month", "Mean latency"),
    ("An endpoint's form", "/accounts/default/endpoints/crm7/edit", "Save"),
    ("A delivery", "/accounts/default/deliveries/$delivery", "Attempt 1"),
    ("An account's deliveries", "/accounts/default/deliveries", "Older"),
    ("A search that finds nothing", "/accounts/default/deliveries?email=nobody@example.com", "class=\"empty\""),
    ("A month's activity", "/accounts/default/activity?period=month", "Mean latency"),
    ("The catalog", "/accounts/default/catalog", "Send example"),
    ("The operator's overview", "/operator?period=month", "Mean latency"),
    ("A search of accounts", "/operator/accounts?q=account7", "Next"),
    ("Failing endpoints", "/operator/failing", "Next"),
    ("A search of failing endpoints", "/operator/failing?q=account9990", "in a row"),
    ("Notices", "/operator/notices", "Older"),
    ("Watches", "/operator/watches", "No table"),
    ("Tokens", "/operator/tokens", "Older"),
    ("Retract", "/operator/retract", "Count events"),
];

/// One account has 20 endpoints and the whole history. The others have 10 each, and one in a hundred of those fails.
pub fn each(lab: &Lab) -> Vec<Row> {
    let events = lab.scaled(10_000_000 / BUSY);
    let ours = Ours::new(lab);
    ours.create_endpoints(BUSY, &lab.nginx.url("/"), "id => 'crm' || n");
    seed::large_history(&ours, events);
    ours.seconds_for("seed the other accounts", &include_str!("pages.sql").replace("$others", &OTHERS.to_string()));
    ours.execute(
        "VACUUM ANALYZE webhooks_internal.endpoint, webhooks_internal.endpoint_state, webhooks_internal.revision,
        webhooks_internal.secret, webhooks_internal.activity, webhooks_internal.notification, webhooks_internal.token",
    );
    let delivery = ours.value("SELECT min(id) FROM webhooks_internal.history");
    let (server, token) = serve(&ours, "create_operator_token('manage')");
    let (client, cookie) = (server.client(""), format!("webhooks_session={token}"));
    let size = format!("{} deliveries and {} endpoints", commas(events * BUSY), commas(OTHERS));
    let row = |(name, path, proof): (&str, &str, &str)| {
        let request = format!("GET {}", path.replace("$delivery", &delivery));
        let milliseconds = (0..REPEATS).map(|_| {
            let began = Instant::now();
            let page = client.try_send(&request, &[("Cookie", &cookie)], "").expect("a page");
            assert!(page.status == 200 && page.text.contains(proof), "{path} gave {}", page.text);
            began.elapsed().as_secs_f64() * 1e3
        });
        Row::new(format!("{name} with {size}"), Figure::from_iter(milliseconds).median(), MILLISECONDS).under(100.0)
    };
    PAGES.map(row).into()
}

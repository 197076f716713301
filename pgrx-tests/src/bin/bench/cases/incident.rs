//! The incident tools, on a backlog and on a tenth of it.

use crate::figure::commas;
use crate::lab::Lab;
use crate::report::{Row, SECONDS, Target};
use crate::seed;
use crate::sender::Ours;

/// In the order of an incident. Those with `true` return how many deliveries or events they touched.
const TOOLS: [(&str, &str, bool); 10] = [
    ("`hold`", "hold('crm')", false),
    ("`retry_now`", "retry_now(endpoint => 'crm')", true),
    (
        "`apply_to_pending`",
        r#"update_endpoint('crm', headers => '{"X-Token": "new"}', apply_to_pending => true)"#,
        false,
    ),
    ("`cancel`", "cancel(endpoint => 'crm')", true),
    ("`recover` with `dry_run`", "recover('crm', now() - interval '1 day', dry_run => true)", true),
    ("`recover`", "recover('crm', now() - interval '1 day')", true),
    ("`retract` with `dry_run`", "retract(type => 'order.*', dry_run => true)", true),
    ("`retract`", "retract(type => 'order.*')", true),
    ("`release`", "release('crm')", false),
    ("`delete_account`", "delete_account('default')", true),
];

pub fn tools(lab: &Lab) -> Vec<Row> {
    let tenth = lab.scaled(100_000);
    let times_with = |count: usize| {
        lab.rounds(1, || {
            let ours = Ours::with_endpoint(lab, "");
            seed::events(&ours, count, "6 hours");
            seed::retries(&ours);
            ours.execute("ANALYZE");
            TOOLS.map(|(name, call, counts)| {
                let seconds =
                    ours.seconds_for(name, &format!("SELECT set_config('bench.result', webhooks.{call}::text, false)"));
                assert!(!counts || ours.int("SHOW bench.result") == count as i64, "{name} missed some deliveries");
                seconds
            })
        })
    };
    let figures = times_with(tenth * 10).into_iter().zip(times_with(tenth));
    let rows = TOOLS.iter().zip(figures).map(|((name, ..), (whole, part))| {
        let row = Row::new(format!("{name} on {} deliveries", commas(tenth * 10)), whole, SECONDS);
        row.against(format!("on {}", commas(tenth)), part, Target::linear(10))
    });
    rows.collect()
}

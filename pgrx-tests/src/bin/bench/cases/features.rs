//! What each feature costs, at a size that nothing was tuned for.

use crate::figure::commas;
use crate::lab::Lab;
use crate::load::usual_payload;
use crate::nginx::FAILING;
use crate::report::{PER_SECOND, Row, Target};
use crate::sender::{Ours, Sender};

const SIZE: usize = 37_000;
const ORDERED: &str = "ordered => true";
const MANY_SUBJECTS: &str = ", subject => 'order:' || n % 1300";
const ONE_SUBJECT: &str = ", subject => 'order:first'";

struct Feature {
    name: &'static str,
    /// Further arguments of `create_endpoint`, and of `emit`.
    endpoint: &'static str,
    event: &'static str,
    size: usize,
}

const NONE: Feature = Feature { name: "split scheme", endpoint: "", event: "", size: SIZE };

const FEATURES: [Feature; 6] = [
    Feature { name: "Combined scheme", endpoint: "profile => 'mailland'", ..NONE },
    Feature { name: "Standard scheme", endpoint: "profile => 'standard'", ..NONE },
    Feature {
        name: "20 custom headers",
        endpoint: "headers => (SELECT jsonb_object_agg('X-Custom-' || n, md5(n::text)) FROM generate_series(1, 20) n)",
        ..NONE
    },
    Feature {
        name: "A filter on two labels",
        endpoint: r#"filter => '{"product": ["marketing"], "domain": ["a.example", "b.example"]}'"#,
        event: r#", labels => '{"product": "marketing", "domain": "b.example"}'"#,
        ..NONE
    },
    Feature { name: "Ordered, 1,300 subjects", endpoint: ORDERED, event: MANY_SUBJECTS, ..NONE },
    Feature { name: "Ordered, one subject", endpoint: ORDERED, event: ONE_SUBJECT, size: 1700 },
];

pub fn each(lab: &Lab) -> Vec<Row> {
    let rates = |feature: &Feature| {
        eprintln!("{}", feature.name);
        lab.rounds(1, || {
            let (ours, count) = (Ours::with_endpoint(lab, feature.endpoint), lab.scaled(feature.size));
            [count as f64 / emit(&ours, count, feature.event), ours.drain(count).rate]
        })
    };
    let [usual_emit, usual_drain] = rates(&NONE);
    let drained = |what, rate| Row::new(what, rate, PER_SECOND).against(NONE.name, usual_drain.clone(), Target::None);
    let mut rows = Vec::new();
    for feature in &FEATURES {
        let [emit, drain] = rates(feature);
        rows.push(drained(format!("{}: drain", feature.name), drain));
        if !feature.event.is_empty() {
            let row = Row::new(format!("{}: `emit`", feature.name), emit, PER_SECOND);
            rows.push(row.against("a plain event", usual_emit.clone(), Target::None));
        }
    }
    let [storm] = lab.rounds(1, || [failure_storm(lab)]);
    rows.push(drained("Every request fails and is rescheduled".into(), storm));
    rows
}

fn failure_storm(lab: &Lab) -> f64 {
    let mut ours = Ours::new(lab);
    ours.expected = "state = 'pending' AND http_status = 500";
    ours.create_endpoint("crm", &lab.nginx.url(FAILING), "");
    ours.emit_and_drain(lab.scaled(SIZE)).rate
}

pub fn scheduled(lab: &Lab) -> Vec<Row> {
    let (waiting, count) = (lab.scaled(1_000_000), lab.scaled(100_000));
    let rate_beside = |waiting| {
        let ours = Ours::with_endpoint(lab, "");
        emit(&ours, waiting, ", send_at => now() + interval '30 days'");
        ours.execute("CHECKPOINT");
        ours.emit_and_drain(count).rate
    };
    let [beside, alone] = lab.rounds(1, || [waiting, 0].map(rate_beside));
    let what = format!("Drain beside {} events for next month", commas(waiting));
    vec![Row::new(what, beside, PER_SECOND).against("none", alone, Target::AtLeast(0.9))]
}

pub fn stuck_subject(lab: &Lab) -> Vec<Row> {
    let (behind, count) = (lab.scaled(100_000), lab.scaled(SIZE));
    let rate_of_others = |ours: Ours| {
        ours.begin_batch();
        emit(&ours, count, MANY_SUBJECTS);
        ours.drain(count).rate
    };
    let [stuck, free] = lab.rounds(3, || {
        [rate_of_others(with_stuck_subject(lab, behind)), rate_of_others(Ours::with_endpoint(lab, ORDERED))]
    });
    let what = format!("Ordered, beside a stuck subject with {} events behind it", commas(behind));
    vec![Row::new(what, stuck, PER_SECOND).against("none stuck", free, Target::AtLeast(0.9))]
}

/// Deliveries keep their URL, so only those of the stuck subject fail.
fn with_stuck_subject(lab: &Lab, behind: usize) -> Ours<'_> {
    let ours = Ours::new(lab);
    ours.execute("SELECT webhooks.define_profile('patient', retry_delays => '{1 day}')");
    ours.create_endpoint("crm", &lab.nginx.url(FAILING), &format!("{ORDERED}, profile => 'patient'"));
    emit(&ours, 1, ONE_SUBJECT);
    ours.release();
    ours.wait_until("SELECT EXISTS (SELECT FROM webhooks.attempts)");
    emit(&ours, behind, ONE_SUBJECT);
    ours.execute(&format!("SELECT webhooks.update_endpoint('crm', url => '{}')", lab.nginx.url("/")));
    ours
}

fn emit(ours: &Ours, count: usize, arguments: &str) -> f64 {
    ours.emit_series(count, &format!("'order.paid', {}{arguments}", usual_payload("n")))
}

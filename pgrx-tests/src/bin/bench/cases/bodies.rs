//! Batches and templates, against one plain request for each event.

use crate::lab::Lab;
use crate::load::usual_payload;
use crate::nginx::SLOW;
use crate::report::{PER_SECOND, Row, Target};
use crate::run::Run;
use crate::sender::Ours;

const BATCH: usize = 100;
const TEMPLATE: &str = r#"template => '{"text": "{{/type}} number {{/data/n}}", "details": "{{/data/pad}}"}'"#;

fn rate(lab: &Lab, path: &str, options: &str, count: usize, batch: usize) -> f64 {
    let (ours, count) = (Ours::new(lab), lab.scaled(count));
    let batch_size = if batch == 1 { 0 } else { batch };
    ours.create_endpoint("crm", &lab.nginx.url(path), &format!("batch_size => {batch_size}, {options}"));
    ours.emit_series(count, &format!("'order.paid', {}, subject => 'order:1'", usual_payload("n")));
    Run::start(&ours, &lab.nginx).finish_in_batches(count, batch).rate
}

pub fn batches(lab: &Lab) -> Vec<Row> {
    let cases = [
        ("a drain", "/", "ordered => false", [200_000, 200_000], 1.5),
        ("one ordered subject", "/", "ordered => true", [100_000, 3_000], 20.0),
        ("a 100 ms receiver", SLOW, "ordered => false", [100_000, 2_500], 20.0),
    ];
    let measure = |(what, path, options, [many, few], target): (&str, _, _, [usize; 2], _)| {
        let [batched, single] =
            lab.rounds(3, || [rate(lab, path, options, many, BATCH), rate(lab, path, options, few, 1)]);
        Row::new(format!("Batches of {BATCH}: {what}"), batched, PER_SECOND).against(
            "single",
            single,
            Target::AtLeast(target),
        )
    };
    cases.map(measure).into()
}

pub fn template(lab: &Lab) -> Vec<Row> {
    let [shaped, plain] =
        lab.rounds(3, || [TEMPLATE, "template => NULL"].map(|options| rate(lab, "/", options, 100_000, 1)));
    vec![Row::new("Drain through a template", shaped, PER_SECOND).against("the envelope", plain, Target::AtLeast(0.8))]
}

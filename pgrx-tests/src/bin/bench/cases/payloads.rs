//! How cost and memory grow with the payload.

use crate::lab::Lab;
use crate::load::payload;
use crate::report::{MEGABYTES, MICROSECONDS, Row, Target};
use crate::sender::Ours;

/// Names, bytes and counts. Each size is 100 times the one before.
const SIZES: [(&str, usize, usize); 3] = [("100 B", 100, 50_000), ("10 kB", 10_000, 10_000), ("1 MB", 1_000_000, 200)];

pub fn sizes(lab: &Lab) -> Vec<Row> {
    let (mut rows, mut smaller) = (Vec::new(), None);
    for (name, bytes, count) in SIZES {
        let count = lab.scaled(count);
        let [cost, memory] = lab.rounds(1, || {
            let ours = Ours::with_endpoint(lab, "");
            let emitting = ours.emit_series(count, &format!("'order.paid', {}", payload("n", bytes)));
            let outcome = ours.drain(count);
            [(emitting + outcome.seconds) * 1e6 / count as f64, outcome.peak_megabytes]
        });
        let row = Row::new(format!("Emit and deliver a payload of {name}"), cost.clone(), MICROSECONDS);
        rows.push(match smaller.replace((name, cost)) {
            Some((name, cost)) => row.against(name, cost, Target::linear(100)),
            None => row,
        });
        rows.push(Row::new(format!("Payloads of {name}: the worker's memory"), memory, MEGABYTES).under(128.0));
    }
    rows
}

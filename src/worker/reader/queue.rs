//! The queries that find rows of the queue.

use crate::delivery::planner::{EARLIEST, Lookup, Micros, Row, Scan, Sweep};
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::{Ctid, Time};
use crate::postgres::spi;
use rustc_hash::FxHashSet;
use std::num::NonZeroU16;

const ENDPOINTS_PER_SWEEP_STEP: i32 = 512;

/// Returns where some endpoints' queues start, and the endpoint to go on after if there may be more.
pub fn sweep(Sweep { after, since }: Sweep) -> (Vec<(EndpointKey, Micros)>, Option<EndpointKey>) {
    let statement = if since == EARLIEST { query!("queue_heads") } else { query!("queue_heads_since") };
    let found: Vec<(EndpointKey, Option<Time>)> =
        statement.rows(&[&after, &ENDPOINTS_PER_SWEEP_STEP, &Time(since)], |row| (row.next(), row.next()));
    let reached = found.iter().map(|(endpoint, _)| *endpoint).max();
    let heads = found.iter().filter_map(|&(endpoint, due)| Some((endpoint, due?.0))).collect();
    (heads, reached.filter(|_| found.len() == ENDPOINTS_PER_SWEEP_STEP as usize))
}

pub fn scan(scans: &[Scan]) -> Vec<Row> {
    if scans.is_empty() {
        return Vec::new();
    }
    let (endpoints, floors, limits): (Vec<_>, Vec<_>, Vec<_>) =
        scans.iter().map(|scan| (scan.endpoint, Time(scan.floor), scan.limit as i32)).collect();
    query!("scan", until_updated: "0.1.0/scan").rows(&[&endpoints, &floors, &limits], read_row)
}

pub fn lane_heads(lookups: &[Lookup]) -> Vec<Row> {
    if lookups.is_empty() {
        return Vec::new();
    }
    let (endpoints, lanes, floors, limits): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        lookups.iter().map(|lookup| (lookup.endpoint, lookup.lane, Time(lookup.floor), lookup.limit as i32)).collect();
    query!("lane_heads", until_updated: "0.1.0/lane_heads").rows(&[&endpoints, &lanes, &floors, &limits], read_row)
}

/// Locks the rows that are free, and returns those that someone else has locked.
pub fn locked_among(ids: Vec<Id>) -> FxHashSet<Id> {
    if ids.is_empty() {
        return FxHashSet::default();
    }
    query!("lock_queue_rows").rows(&[&ids], |row| row.next()).into_iter().collect()
}

fn read_row(row: &spi::Row) -> Row {
    Row {
        endpoint: row.next(),
        id: row.next(),
        event_id: row.next(),
        created_at: row.next::<Time>().0,
        due_at: row.next::<Time>().0,
        lane: row.next(),
        revision: row.next(),
        epoch: row.next(),
        size: row.next(),
        delays_used: row.next(),
        envelope: row.next(),
        may_be_locked: row.next(),
        halved_to: row.next::<Option<i16>>().and_then(|size| NonZeroU16::new(size as u16)),
        ctid: row.next::<Ctid>().0,
        event_ctid: row.next::<Option<Ctid>>().map(|place| place.0),
    }
}

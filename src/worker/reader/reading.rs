//! Which of an endpoint's queue rows to send now, which to end, and where its next read starts.

use super::Batch;
use super::standing::Standing;
use crate::board;
use crate::delivery::budget::Reservation;
use crate::id::EndpointKey;
use crate::postgres::datum::Time;
use crate::worker::backlog::Backlog;
use crate::worker::job::Queued;
use rustc_hash::FxHashMap;

/// One endpoint's part of a read.
#[derive(Default)]
pub struct Reading {
    /// `None` if the queue was not scanned, because enough lanes were waiting already.
    scanned: Option<Vec<Queued>>,
    lane_heads: Vec<Queued>,
    pub picked: Vec<(Queued, Reservation)>,
}

/// Reads each endpoint's rows onward from its cursor, and returns the time by which they are judged.
pub fn scan(backlog: &mut Backlog, readings: &mut FxHashMap<EndpointKey, Reading>) -> Time {
    let (mut endpoints, mut floors, mut depths) = (Vec::new(), Vec::new(), Vec::new());
    for (&endpoint, reading) in readings.iter_mut() {
        let cursor = backlog.cursor(endpoint);
        if let Some(floor) = cursor.next.filter(|_| cursor.lanes.stirred_count() < cursor.depth) {
            reading.scanned = Some(Vec::new());
            endpoints.push(endpoint);
            floors.push(floor);
            depths.push(cursor.depth as i32);
        }
    }
    if !endpoints.is_empty() {
        query!("scan").rows(&[&endpoints, &floors, &depths], |row| {
            let row = Queued::read(row);
            readings.entry(row.endpoint).or_default().scanned.get_or_insert_default().push(row);
        });
    }
    let now = board::now();
    for row in readings.values().flat_map(|reading| reading.scanned.iter().flatten()) {
        if let Some(lane) = row.lane.filter(|_| row.due_at <= now) {
            backlog.cursor(row.endpoint).lanes.meet(lane, row.created_at);
        }
    }
    now
}

pub fn find_lane_heads(backlog: &mut Backlog, readings: &mut FxHashMap<EndpointKey, Reading>, informed_at: Time) {
    let (mut endpoints, mut lanes, mut floors) = (Vec::new(), Vec::new(), Vec::new());
    for &endpoint in readings.keys() {
        let cursor = backlog.cursor(endpoint);
        for (lane, floor) in cursor.lanes.take_stirred(cursor.depth) {
            endpoints.push(endpoint);
            lanes.push(lane);
            // A row that committed late may not have been met yet, but the cursor is at or before it.
            floors.push(cursor.next.map_or(floor, |next| next.min(floor)));
        }
    }
    if !endpoints.is_empty() {
        for head in query!("lane_heads").rows(&[&endpoints, &lanes, &floors], Queued::read) {
            match head.lane.filter(|_| head.created_at > informed_at && head.due_at <= board::now()) {
                // It may follow a late commit that we have yet to hear of, so look again.
                Some(lane) => backlog.cursor(head.endpoint).lanes.meet(lane, head.created_at),
                None => readings.entry(head.endpoint).or_default().lane_heads.push(head),
            }
        }
    }
}

impl Reading {
    pub fn pick(
        &mut self,
        endpoint: EndpointKey,
        standing: &Standing,
        now: Time,
        backlog: &mut Backlog,
        batch: &mut Batch,
    ) {
        backlog.cursor(endpoint).stopped = standing.stopped;
        let is_stale = |row: &Queued| standing.stopped || row.epoch < standing.epoch;
        let mut end = |row: &Queued, backlog: &mut Backlog| {
            backlog.take(row, false);
            batch.ended.push(row.refused(&standing.stop_reason));
        };
        let heads = std::mem::take(&mut self.lane_heads);
        let mut is_full = heads.len() >= backlog.cursor(endpoint).depth;
        for head in &heads {
            match head.lane {
                _ if backlog.is_taken(head) => {}
                _ if is_stale(head) => end(head, backlog),
                // A head that waits for its retry holds up the lane until the scan meets it.
                _ if head.due_at > now => backlog.lower(endpoint, head.due_at),
                Some(lane) if !self.admit(head, backlog) => backlog.cursor(endpoint).lanes.meet(lane, head.created_at),
                _ => {}
            }
        }
        if let Some(rows) = self.scanned.take() {
            let first_left = rows.iter().find(|row| {
                if backlog.is_taken(row) {
                    return false;
                }
                if is_stale(row) {
                    end(row, backlog);
                    return false;
                }
                row.due_at > now || (row.lane.is_none() && !self.admit(row, backlog))
            });
            let cursor = backlog.cursor(endpoint);
            // The scan returns all rows that tie with its last, so the next can start past it.
            let past_last = rows.last().filter(|_| rows.len() >= cursor.depth).map(|last| Time(last.due_at.0 + 1));
            is_full |= first_left.is_none() && past_last.is_some();
            cursor.next = first_left.map(|row| row.due_at).or(past_last);
        }
        if is_full {
            backlog.cursor(endpoint).note_full_read();
        }
    }

    fn admit(&mut self, row: &Queued, backlog: &mut Backlog) -> bool {
        let (cursor, size) = (backlog.cursor(row.endpoint), row.size as usize);
        if !cursor.memory.has_room(size) {
            cursor.needs_room = Some(size);
            return false;
        }
        self.picked.push((*row, cursor.memory.reserve(size)));
        backlog.take(row, true);
        true
    }
}

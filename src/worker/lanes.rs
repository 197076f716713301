//! Order within an `ordered` endpoint: each subject is a lane, and only its oldest row may go.
//!
//! Meeting a row of a lane only stirs the lane. Its head is then looked up in the table, so a
//! long lane behind a retry costs no memory.

use crate::postgres::datum::Time;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Quiet lanes are remembered so that a lookup starts past their dead rows.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Lanes {
    lanes: FxHashMap<i64, Lane>,
    stirred: VecDeque<i64>,
    active_when_pruned: usize,
}

struct Lane {
    /// No row of the lane that we have met was created before this.
    from: Time,
    busy: bool,
    stirred: bool,
}

impl Lanes {
    pub fn meet(&mut self, key: i64, created_at: Time) {
        let lane = self.lane(key);
        lane.from = lane.from.min(created_at);
        if !lane.busy && !std::mem::replace(&mut lane.stirred, true) {
            self.stirred.push_back(key);
        }
    }

    pub fn is_any_busy(&self) -> bool {
        self.lanes.values().any(|lane| lane.busy)
    }

    pub fn stirred_count(&self) -> usize {
        self.stirred.len()
    }

    /// Up to `limit` lanes whose heads are to be looked up, each with where to start.
    pub fn take_stirred(&mut self, limit: usize) -> Vec<(i64, Time)> {
        if self.lanes.len() > REMEMBERED + 2 * self.active_when_pruned {
            self.lanes.retain(|_, lane| lane.busy || lane.stirred);
            self.active_when_pruned = self.lanes.len();
        }
        let keys: Vec<_> = self.stirred.drain(..limit.min(self.stirred.len())).collect();
        let take = |key| {
            let lane = self.lane(key);
            lane.stirred = false;
            (key, lane.from)
        };
        keys.into_iter().map(take).collect()
    }

    pub fn occupy(&mut self, key: i64, created_at: Time) {
        let lane = self.lane(key);
        (lane.from, lane.busy) = (created_at, true);
    }

    pub fn vacate(&mut self, key: i64, created_at: Time) {
        self.lane(key).busy = false;
        self.meet(key, created_at);
    }

    fn lane(&mut self, key: i64) -> &mut Lane {
        self.lanes.entry(key).or_insert(Lane { from: Time::DAWN, busy: false, stirred: false })
    }
}

//! Order within an `ordered` endpoint: each subject is a lane, and only its oldest rows may go, in one request.
//!
//! Meeting a row of a lane only stirs the lane. Its head is then looked up in the table, so a
//! long lane behind a retry costs no memory.

use super::{EARLIEST, Micros};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Lanes {
    lanes: FxHashMap<i64, Lane>,
    stirred: VecDeque<i64>,
    active_when_pruned: usize,
    /// No row that the cursor has passed, and that may still be queued, is due before this.
    pub earliest_passed: Option<Micros>,
}

struct Lane {
    /// No row of the lane that we have met was created before this.
    from: Micros,
    /// How many of its rows are in hand.
    occupants: u16,
    is_stirred: bool,
}

impl Lanes {
    pub fn meet(&mut self, key: i64, created_at: Micros) {
        let lane = self.lane(key);
        lane.from = lane.from.min(created_at);
        if lane.occupants == 0 && !std::mem::replace(&mut lane.is_stirred, true) {
            self.stirred.push_back(key);
        }
    }

    pub fn pass(&mut self, key: i64, created_at: Micros, due_at: Micros) {
        self.earliest_passed = Some(self.earliest_passed.map_or(due_at, |earliest| earliest.min(due_at)));
        self.meet(key, created_at);
    }

    pub fn stirred_count(&self) -> usize {
        self.stirred.len()
    }

    /// Up to `limit` lanes whose heads are to be looked up, each with where to start.
    /// About `remembered` quiet lanes are kept, so that their lookups start past their dead rows.
    pub fn take_stirred(&mut self, limit: usize, remembered: usize) -> Vec<(i64, Micros)> {
        if self.lanes.len() > remembered + 2 * self.active_when_pruned {
            self.lanes.retain(|_, lane| lane.occupants > 0 || lane.is_stirred);
            self.active_when_pruned = self.lanes.len();
        }
        let keys: Vec<_> = self.stirred.drain(..limit.min(self.stirred.len())).collect();
        let take = |key| {
            let lane = self.lane(key);
            lane.is_stirred = false;
            (key, lane.from)
        };
        keys.into_iter().map(take).collect()
    }

    pub fn is_busy(&self, key: i64) -> bool {
        self.lanes.get(&key).is_some_and(|lane| lane.occupants > 0)
    }

    pub fn occupy(&mut self, key: i64, created_at: Micros) {
        let lane = self.lane(key);
        if lane.occupants == 0 {
            lane.from = created_at;
        }
        lane.occupants += 1;
    }

    pub fn vacate(&mut self, key: i64) {
        self.lane(key).occupants -= 1;
    }

    fn lane(&mut self, key: i64) -> &mut Lane {
        self.lanes.entry(key).or_insert(Lane { from: EARLIEST, occupants: 0, is_stirred: false })
    }
}

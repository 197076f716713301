//! At most one time for each endpoint at which to look at it again.

use crate::id::EndpointKey;
use std::collections::BTreeSet;
use std::time::Instant;

#[derive(Default)]
pub struct Alarms(BTreeSet<(Instant, EndpointKey)>);

impl Alarms {
    /// `current` is the endpoint's own record of its alarm.
    pub fn set(&mut self, key: EndpointKey, current: &mut Option<Instant>, wanted: Option<Instant>) {
        if *current != wanted {
            if let Some(at) = std::mem::replace(current, wanted) {
                self.0.remove(&(at, key));
            }
            self.0.extend(wanted.map(|at| (at, key)));
        }
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.first().map(|(at, _)| *at)
    }

    /// It rings until it is set again.
    pub fn ringing(&self, now: Instant) -> Option<EndpointKey> {
        self.0.first().filter(|(at, _)| *at <= now).map(|(_, key)| *key)
    }
}

//! Bounds the bytes of the deliveries held in memory, so that slow endpoints cannot take it all.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MB: usize = 1024 * 1024;
/// What a delivery costs beside its payload.
const OVERHEAD: usize = 512;

/// One endpoint's part of the budget.
#[derive(Clone)]
pub struct Share(Arc<Usage>);

struct Usage {
    own: AtomicUsize,
    total: Arc<AtomicUsize>,
}

#[derive(Default)]
pub struct Budget(Arc<AtomicUsize>);

/// Gives its bytes back when dropped.
pub struct Reservation(Share, usize);

impl Budget {
    pub fn share(&self) -> Share {
        Share(Arc::new(Usage { own: AtomicUsize::new(0), total: self.0.clone() }))
    }
}

impl Share {
    /// The less an endpoint holds, the fuller the budget may be. A payload can overshoot a
    /// limit, or one larger than the limit would never be sent.
    pub fn has_room(&self, payload_bytes: usize) -> bool {
        let (own, total) = (self.0.own.load(Relaxed), self.0.total.load(Relaxed));
        (own < 16 * MB && total < 32 * MB)
            || (own == 0 && total < 48 * MB)
            || (own + payload_bytes < MB / 16 && total < 72 * MB)
    }

    pub fn reserve(&self, payload_bytes: usize) -> Reservation {
        let bytes = payload_bytes + OVERHEAD;
        self.0.own.fetch_add(bytes, Relaxed);
        self.0.total.fetch_add(bytes, Relaxed);
        Reservation(self.clone(), bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Self(Share(usage), bytes) = self;
        usage.own.fetch_sub(*bytes, Relaxed);
        usage.total.fetch_sub(*bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_that_hoard_leave_room_for_small_payloads() {
        let budget = Budget::default();
        let mut held = Vec::new();
        for share in std::iter::repeat_with(|| budget.share()).take(500) {
            while share.has_room(8 * MB) {
                held.push(share.reserve(8 * MB));
            }
        }
        assert_eq!(held.len(), 6);
        assert!(budget.share().has_room(1000));
        held.clear();
        assert!(budget.share().has_room(8 * MB));
    }
}

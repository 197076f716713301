//! How many requests at once an endpoint has shown that it can take.

const FIRST: u32 = 4;
/// After a setback the window grows by one for this many successes, not for each.
const SUCCESSES_PER_RECOVERY_STEP: u32 = 8;

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Success,
    Overloaded,
    /// The receiver objects to the body, so a smaller batch may pass.
    Rejected,
    OtherFailure,
    TimedOut,
    /// Our own way to the receiver is broken.
    Postponed,
    /// It says nothing of the receiver.
    Void,
}

pub struct Window {
    pub size: u32,
    limit: u32,
    /// Successes since the size last changed, while it recovers from a setback.
    recovery: Option<u32>,
}

impl Window {
    pub fn new() -> Self {
        Self { size: FIRST, limit: FIRST, recovery: None }
    }

    pub fn set_limit(&mut self, limit: u32) {
        (self.size, self.limit) = (self.size.min(limit), limit);
    }

    pub fn adjust(&mut self, answer: Answer) {
        (self.size, self.recovery) = match (answer, self.recovery) {
            (Answer::Rejected | Answer::OtherFailure | Answer::Void, _) => return,
            (Answer::Postponed, recovery) => (1, recovery),
            (Answer::TimedOut, _) => (1, Some(0)),
            (Answer::Overloaded, _) => ((self.size / 2).max(1), Some(0)),
            (Answer::Success, Some(count)) if count + 1 < SUCCESSES_PER_RECOVERY_STEP => (self.size, Some(count + 1)),
            (Answer::Success, recovery) => ((self.size + 1).min(self.limit), recovery.map(|_| 0)),
        };
    }
}

//! Endpoints wait in separate lines according to how they have behaved. Each line has its own part of
//! the memory and of the requests in flight, so those that hang or cost much crowd out only their like.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line {
    /// It has answered quickly just now.
    Prompt,
    /// It had nothing in flight, and got work while few others did. This is for one request.
    Newcomer,
    /// It answers, but slowly or not lately.
    Ordinary,
    /// Its requests take much of our processor, as when each needs a handshake.
    Costly,
    /// It has yet to answer, or its last request timed out or nearly so.
    Doubtful,
}

pub const LINES: [Line; 5] = [Line::Prompt, Line::Newcomer, Line::Ordinary, Line::Costly, Line::Doubtful];

/// The lines that an endpoint stands in. It may have stopped belonging there by the time that its turn comes.
#[derive(Default)]
pub struct Places(u16);

impl Places {
    /// Whether it is a new place.
    pub fn insert(&mut self, index: usize) -> bool {
        let before = self.0;
        self.0 |= 1 << index;
        self.0 != before
    }

    pub fn remove(&mut self, index: usize) {
        self.0 &= !(1 << index);
    }

    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }
}

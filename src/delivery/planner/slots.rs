//! Shares the requests in flight, and the senders' processor time, between the lines.

use super::burst::Burst;
use super::line::{LINES, Line};
use super::turns::{AccountKey, Turns};
use std::time::{Duration, Instant};

/// A line may always have this many in flight while handshakes wait, or one line's would shut the others.
const DESPITE_HANDSHAKES: usize = 4;
/// Costly endpoints get one part in this many of a sender's time: while a prompt one has a backlog, and while any sends.
const COSTLY_SHARE_BESIDE_BACKLOG: u32 = 8;
const COSTLY_SHARE: u32 = 2;
const BACKLOG_LASTS: Duration = Duration::from_millis(20);
const SENDING_LASTS: Duration = Duration::from_millis(200);
/// Starts may catch up by this much, since timers fire late.
pub const TIMER_SLACK: Duration = Duration::from_millis(5);

pub struct Slots {
    pub lines: [Turns; LINES.len()],
    pub capacity: usize,
    pub in_flight: usize,
    pub handshakes: usize,
    bursts: [Burst; LINES.len()],
    last_served: Line,
    prompt_until: Instant,
    prompt_backlog_until: Instant,
    costly_from: Instant,
    starts: u64,
    /// How many requests had started when we began to wind down, and how many of those are still in flight.
    winding_down: Option<(u64, usize)>,
}

pub struct Slot {
    line: Line,
    account: AccountKey,
    number: u64,
    pub started: Instant,
}

impl Slots {
    pub fn new(now: Instant) -> Self {
        Self {
            lines: Default::default(),
            capacity: 0,
            in_flight: 0,
            handshakes: 0,
            bursts: LINES.map(|line| Burst::new(if line == Line::Prompt { 64 } else { 32 }, now)),
            last_served: Line::Doubtful,
            prompt_until: now,
            prompt_backlog_until: now,
            costly_from: now,
            starts: 0,
            winding_down: None,
        }
    }

    /// The line whose request starts next. The lines take turns.
    pub fn open_line(&mut self, now: Instant) -> Option<Line> {
        for offset in 1..=LINES.len() {
            let line = LINES[(self.last_served as usize + offset) % LINES.len()];
            if self.has_slot(line) {
                let is_busy = self.lines[line as usize].held >= DESPITE_HANDSHAKES;
                let burst = &mut self.bursts[line as usize];
                burst.advance(now);
                let is_paced = line == Line::Costly && now < self.costly_from.min(self.prompt_until);
                if burst.has_room(if is_busy { self.handshakes } else { 0 }) && !is_paced {
                    return Some(line);
                }
            }
        }
        None
    }

    /// When time alone may open a line.
    pub fn next_opening(&self) -> Option<Instant> {
        LINES
            .into_iter()
            .filter(|line| self.has_slot(*line))
            .map(|line| self.bursts[line as usize].next_advance())
            .min()
    }

    /// `line` must be the one that has just been found open.
    pub fn hold(&mut self, line: Line, account: AccountKey, cost: Duration, has_backlog: bool, now: Instant) -> Slot {
        self.starts += 1;
        self.in_flight += 1;
        self.last_served = line;
        self.lines[line as usize].hold(account, 1);
        self.bursts[line as usize].add();
        match line {
            Line::Prompt => {
                self.prompt_until = now + SENDING_LASTS;
                if has_backlog {
                    self.prompt_backlog_until = now + BACKLOG_LASTS;
                }
            }
            Line::Costly if now < self.prompt_until => {
                let share = if now < self.prompt_backlog_until { COSTLY_SHARE_BESIDE_BACKLOG } else { COSTLY_SHARE };
                self.costly_from = self.costly_from.max(now - TIMER_SLACK) + cost * share;
            }
            Line::Costly => self.costly_from = now,
            _ => {}
        }
        Slot { line, account, number: self.starts, started: now }
    }

    pub fn free(&mut self, Slot { line, account, number, started }: Slot) {
        self.in_flight -= 1;
        self.lines[line as usize].free(account, 1);
        self.bursts[line as usize].remove(started);
        if let Some((since, outstanding)) = &mut self.winding_down {
            *outstanding -= usize::from(number <= *since);
        }
    }

    /// Whether only prompt endpoints and newcomers have room.
    pub fn is_crowded(&self) -> bool {
        self.in_flight >= self.all_but_one_in(10)
    }

    pub fn wind_down(&mut self, is_wanted: bool) {
        self.winding_down = is_wanted.then(|| self.winding_down.unwrap_or((self.starts, self.in_flight)));
    }

    pub fn has_wound_down(&self) -> bool {
        self.winding_down.is_some() && self.in_flight == 0
    }

    fn has_slot(&self, line: Line) -> bool {
        let turns = &self.lines[line as usize];
        match (line, self.winding_down) {
            _ if turns.waiting == 0 => false,
            // While a slow request is awaited anyway, the endpoints that answer at once carry on.
            (_, Some((_, 0))) | (Line::Ordinary | Line::Costly | Line::Doubtful, Some(_)) => false,
            (Line::Prompt, _) => self.in_flight < self.capacity,
            (Line::Newcomer, _) => self.in_flight < self.all_but_one_in(20),
            (Line::Ordinary | Line::Costly, _) => !self.is_crowded(),
            (Line::Doubtful, _) => {
                !self.is_crowded()
                    && turns.first().is_some_and(|first| turns.has_room(first.held, self.all_but_one_in(2)))
            }
        }
    }

    fn all_but_one_in(&self, parts: usize) -> usize {
        self.capacity - self.capacity / parts
    }
}

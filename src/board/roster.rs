//! Which databases have a worker, want one, or have one that is failing.

use super::inbox::Inbox;
use crate::postgres::Oid;
use crate::postgres::shared::Latch;
use bytemuck::Zeroable;
use std::time::Duration;

/// The most workers at once, however many processes the server allows.
pub const SEATS: usize = 32;
const LISTED_DATABASES: usize = 256;
const TROUBLE_BYTES: usize = 252;

#[derive(Zeroable)]
pub struct Roster {
    pub launcher: Latch,
    pub seats: [Place; SEATS],
    last_ticket: u64,
    wanted: [u32; LISTED_DATABASES],
    /// More databases asked than the list holds.
    all_wanted: bool,
    /// The launcher has been unable to start any worker for a while.
    pub starved: bool,
    troubles: [(u32, [u8; TROUBLE_BYTES]); SEATS],
}

/// The launcher assigns and clears a seat, so that no note falls between two workers.
#[derive(Zeroable)]
pub struct Place {
    database: u32,
    ticket: u64,
    pub latch: Latch,
    left_in_order: bool,
    next_visit_millis: u64,
    pub inbox: Inbox,
}

pub enum Departure {
    Failed,
    Finished { next_visit: Option<Duration> },
}

impl Roster {
    pub fn seat_of(&self, database: Oid) -> Option<usize> {
        self.seats.iter().position(|seat| seat.database == database.to_u32())
    }

    /// Returns whom to wake.
    pub fn ask_for_worker(&mut self, database: Oid) -> Latch {
        match self.wanted.iter_mut().find(|listed| **listed == 0 || **listed == database.to_u32()) {
            Some(listed) if *listed != 0 => return Latch::default(),
            Some(free) => *free = database.to_u32(),
            None => self.all_wanted = true,
        }
        self.launcher
    }

    /// `None` stands for every database.
    pub fn take_wanted(&mut self) -> Option<Vec<Oid>> {
        let listed =
            self.wanted.iter_mut().map(std::mem::take).take_while(|database| *database != 0).map(Oid::from).collect();
        (!std::mem::take(&mut self.all_wanted)).then_some(listed)
    }

    /// Returns the ticket with which the worker finds its seat.
    pub fn assign(&mut self, database: Oid) -> Option<u64> {
        let seat = self.seats.iter_mut().find(|seat| seat.database == 0)?;
        self.last_ticket += 1;
        (seat.database, seat.ticket) = (database.to_u32(), self.last_ticket);
        Some(seat.ticket)
    }

    pub fn unassign(&mut self, database: Oid) {
        if let Some(index) = self.seat_of(database) {
            self.seats[index].clear();
        }
    }

    pub fn occupy(&mut self, ticket: u64, latch: Latch) -> Option<(usize, Oid)> {
        let index = self.seats.iter().position(|seat| seat.ticket == ticket)?;
        self.seats[index].latch = latch;
        Some((index, self.seats[index].database.into()))
    }

    pub fn vacate(&mut self, latch: Latch) {
        self.seats.iter_mut().filter(|seat| seat.latch == latch).for_each(|seat| seat.latch = Latch::default());
        self.launcher.set();
    }

    /// Postgres discards the signal to reload if it comes while a worker is starting.
    pub fn announce_reload(&mut self) {
        self.seats.iter_mut().for_each(|seat| seat.inbox.has_reload = seat.database != 0);
    }

    /// Clears the seats that nobody sits in or, by `is_expected`, is on the way to.
    pub fn clear_empty_seats(&mut self, is_expected: impl Fn(Oid) -> bool) -> Vec<(Oid, Departure)> {
        let empty = self
            .seats
            .iter_mut()
            .filter(|seat| seat.database != 0 && !seat.latch.is_someone() && !is_expected(seat.database.into()));
        empty.map(|seat| (seat.database.into(), seat.clear())).collect()
    }

    pub fn trouble(&self, database: Oid) -> Option<String> {
        let (_, message) = self.troubles.iter().find(|(troubled, _)| *troubled == database.to_u32())?;
        Some(String::from_utf8_lossy(message).trim_end_matches('\0').to_owned())
    }

    pub fn set_trouble(&mut self, database: Oid, message: Option<&str>) {
        let database = database.to_u32();
        self.troubles
            .iter_mut()
            .filter(|(troubled, _)| *troubled == database)
            .for_each(|entry| *entry = Zeroable::zeroed());
        if let Some(message) = message {
            let at = self.troubles.iter().position(|(troubled, _)| *troubled == 0).unwrap_or(database as usize % SEATS);
            let (length, mut bytes) = (message.floor_char_boundary(TROUBLE_BYTES), [0; TROUBLE_BYTES]);
            bytes[..length].copy_from_slice(&message.as_bytes()[..length]);
            self.troubles[at] = (database, bytes);
        }
    }
}

impl Place {
    pub fn announce_departure(&mut self, next_visit: Option<Duration>) {
        self.left_in_order = true;
        self.next_visit_millis = next_visit.map_or(u64::MAX, |wait| wait.as_millis() as u64);
    }

    fn clear(&mut self) -> Departure {
        let next_visit = match self.next_visit_millis {
            _ if !self.inbox.is_empty() => Some(Duration::ZERO),
            u64::MAX => None,
            millis => Some(Duration::from_millis(millis)),
        };
        let departure = if self.left_in_order { Departure::Finished { next_visit } } else { Departure::Failed };
        bytemuck::write_zeroes(self);
        departure
    }
}

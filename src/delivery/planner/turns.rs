//! Shares one resource: the account that holds least of it goes first, and its endpoints take turns.

use crate::id::EndpointKey;
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};

/// A hash of the account's name.
pub type AccountKey = i64;

#[derive(Default)]
pub struct Turns {
    accounts: FxHashMap<AccountKey, Account>,
    /// The accounts with an endpoint that waits, by what they hold and then by their last turn.
    order: BTreeSet<(usize, u64, AccountKey)>,
    turns_given: u64,
    pub waiting: usize,
    pub held: usize,
}

#[derive(Default)]
pub struct Account {
    pub waiting: VecDeque<EndpointKey>,
    pub held: usize,
    last_turn: u64,
}

impl Turns {
    pub fn join(&mut self, account: AccountKey, endpoint: EndpointKey) {
        self.waiting += 1;
        self.change(account, |account| account.waiting.push_back(endpoint));
    }

    /// The account whose turn is next.
    pub fn first(&self) -> Option<&Account> {
        self.order.first().map(|(.., key)| &self.accounts[key])
    }

    pub fn take_turn(&mut self) -> Option<EndpointKey> {
        let (&(.., account), turn) = (self.order.first()?, self.turns_given + 1);
        (self.turns_given, self.waiting) = (turn, self.waiting - 1);
        self.change(account, |account| {
            account.last_turn = turn;
            account.waiting.pop_front()
        })
    }

    pub fn held_by(&self, account: AccountKey) -> usize {
        self.accounts.get(&account).map_or(0, |account| account.held)
    }

    /// One account may take seven eighths of what the others leave, so the next to come finds room.
    pub fn has_room(&self, held_by_account: usize, limit: usize) -> bool {
        held_by_account < 7 * limit.saturating_sub(self.held)
    }

    pub fn hold(&mut self, account: AccountKey, amount: usize) {
        self.held += amount;
        self.change(account, |account| account.held += amount);
    }

    pub fn free(&mut self, account: AccountKey, amount: usize) {
        self.held -= amount;
        self.change(account, |account| account.held -= amount);
    }

    pub fn shrink(&mut self) {
        self.accounts.shrink_to_fit();
    }

    fn change<T>(&mut self, key: AccountKey, change: impl FnOnce(&mut Account) -> T) -> T {
        let account = self.accounts.entry(key).or_insert(Account { last_turn: self.turns_given, ..Account::default() });
        if !account.waiting.is_empty() {
            self.order.remove(&(account.held, account.last_turn, key));
        }
        let result = change(account);
        if !account.waiting.is_empty() {
            self.order.insert((account.held, account.last_turn, key));
        } else if account.held == 0 {
            self.accounts.remove(&key);
        }
        result
    }
}

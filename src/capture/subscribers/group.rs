//! The tables of one subscriber watch as they are now.

use super::family::{self, Relative};
use super::layout::{Definition, Role, at};
use super::member::{Id, Member};
use crate::capture::cache::{Cache, Cached};
use crate::capture::migration::revoking;
use crate::capture::table::Table;
use crate::capture::warn_of_faults;
use crate::postgres::error::Result;
use crate::postgres::invalidation::Freshness;
use crate::postgres::spi::Row;
use crate::postgres::{Oid, catalog, transaction};
use std::cell::Cell;
use std::rc::Rc;

pub struct Group {
    pub subscribers: Oid,
    pub definition: Definition,
    /// While there is one, it sends nothing.
    pub faults: Vec<String>,
    table_name: String,
    /// Foreign keys keep out every link to a subscriber that is not there.
    are_links_enforced: bool,
    members: [Option<Member>; Role::ALL.len()],
    freshness: Freshness,
    loaded_in: transaction::StatementId,
    has_warned: Cell<bool>,
}

impl Cached for Group {
    /// No invalidation tells of a missing table's return.
    fn is_current(&self) -> bool {
        self.freshness.is_fresh()
            && self.members().all(Member::is_current)
            && (self.faults.is_empty() || self.loaded_in == transaction::current_statement())
    }
}

impl Group {
    pub fn cached(subscribers: Oid) -> Result<Option<Rc<Self>>> {
        thread_local! {
            static GROUPS: Cache<Group> = Cache::new();
        }
        GROUPS.with(|groups| groups.get(subscribers, || Self::load(subscribers)))
    }

    /// Once its tables are locked, no migration can come between this and the lookups. `None` if it is broken.
    pub fn locked(subscribers: Oid) -> Result<Option<Rc<Self>>> {
        let Some(known) = Self::cached(subscribers)? else { return Ok(None) };
        known.members().for_each(|member| catalog::lock_for_reading(member.table.oid));
        Ok(Self::cached(subscribers)?.filter(|group| group.is_sound()))
    }

    /// `None` once the subscribers' table or its trigger is gone.
    pub fn load(subscribers: Oid) -> Result<Option<Self>> {
        let freshness = Freshness::default();
        freshness.depend_on(subscribers);
        let mut family = family::of(subscribers);
        let Some(Relative { definition: head, .. }) = family.first() else { return Ok(None) };
        let mut faults = Vec::new();
        let members = Role::ALL.map(|role| {
            head.column(role, at::KEY).filter(|_| !head.has_lost_table(role))?;
            let relative = family.iter().find(|relative| relative.definition.role == role);
            let table = relative.and_then(|relative| Table::read(relative.trigger.relation, &freshness));
            let Some((relative, table)) = relative.zip(table) else {
                faults.push(format!("The table for {} or its trigger is missing.", role.name()));
                return None;
            };
            Member::new(table, relative.definition.clone(), &mut faults)
        });
        let (Relative { definition, trigger }, loaded_in) = (family.swap_remove(0), transaction::current_statement());
        let (table_name, has_warned) = (trigger.table_name.1, Cell::new(false));
        let are_links_enforced = false;
        let mut group = Self {
            subscribers,
            definition,
            faults,
            table_name,
            are_links_enforced,
            members,
            freshness,
            loaded_in,
            has_warned,
        };
        group.are_links_enforced =
            group.member(Role::Subscribers).is_some_and(|head| group.link_tables().all(|link| link.refers_to(head)));
        group.match_ids();
        for member in group.members.iter_mut().flatten() {
            group.faults.extend(member.prepare()?);
        }
        Ok(Some(group))
    }

    /// Warns once a statement if it is not.
    pub fn is_sound(&self) -> bool {
        let Some(why) = self.faults.first() else { return true };
        revoking::before_loss(|trigger| trigger.is_subscriber && trigger.relation == self.subscribers, why);
        if !self.has_warned.replace(true) {
            warn_of_faults(self.definition.subject(), &self.table_name, &self.faults);
        }
        false
    }

    pub fn member(&self, role: Role) -> Option<&Member> {
        self.members[role as usize].as_ref()
    }

    /// Whether a link could not say which of several subscribers with one id it belongs to.
    pub fn has_links_without_account(&self) -> bool {
        self.link_tables().any(|member| !member.has_account())
    }

    /// Whether another transaction could be changing a subscriber that this one has changed. Only links allow that,
    /// since its own row is locked, and no foreign key lets anyone link to one that they cannot see yet.
    pub fn needs_turn(&self, is_new: bool) -> bool {
        self.link_tables().next().is_some() && !(is_new && self.are_links_enforced)
    }

    /// A row's account. A subscriber with none has the watch's, and any other row then belongs to all.
    pub fn account(&self, role: Role, given: Option<String>) -> Option<String> {
        let has_accounts = self.member(Role::Subscribers).is_some_and(Member::has_account);
        given.or_else(|| (role == Role::Subscribers).then(|| self.definition.account.clone())).filter(|_| has_accounts)
    }

    /// Reads the role's rows by their first id, and gives that id and the account with each.
    pub fn look_up(&self, role: Role, ids: &[&Id], mut each: impl FnMut(Id, Option<String>, &Row)) {
        let Some(member) = self.member(role) else { return };
        member.look_up(at::KEY, ids, |row| {
            if let Some(id) = member.id(at::KEY, row.value(at::KEY)) {
                each(id, self.account(role, row.value(role.account_at()).text()), row);
            }
        });
    }

    /// Reads links by either of their ids, and gives the subscriber, the target and the account with each.
    pub fn links(&self, role: Role, by: usize, ids: &[&Id], mut each: impl FnMut(Id, Id, Option<String>, &Row)) {
        let Some(member) = self.member(role) else { return };
        member.look_up(by, ids, |row| {
            if let [Some(subscriber), Some(target)] = [at::KEY, at::TARGET].map(|at| member.id(at, row.value(at))) {
                each(subscriber, target, self.account(role, row.value(role.account_at()).text()), row);
            }
        });
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().flatten()
    }

    fn link_tables(&self) -> impl Iterator<Item = &Member> {
        Role::LINKS.into_iter().filter_map(|(link, _)| self.member(link))
    }

    /// As for a foreign key, a link's ids are compared as those that they refer to are.
    fn match_ids(&mut self) {
        for (link, names) in Role::LINKS {
            for (at, target) in [(at::KEY, Role::Subscribers), (at::TARGET, names)] {
                let referred = self.member(target).map(|member| member.ids[at::KEY].clone());
                let Some((member, referred)) = self.members[link as usize].as_mut().zip(referred) else { continue };
                if member.ids[at].key_type != referred.key_type {
                    let (link, target) = (link.name(), target.name());
                    self.faults.push(format!("The ids in {link} do not have the type of those in {target}."));
                }
                member.ids[at] = referred;
            }
        }
    }
}

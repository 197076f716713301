//! The tables of one subscriber watch as they are now.

use super::family::{self, Relative};
use super::layout::{Definition, Role, at};
use super::member::Member;
use crate::capture::table::Table;
use crate::capture::{Cache, Cached};
use crate::postgres::error::Result;
use crate::postgres::invalidation::Freshness;
use crate::postgres::spi::Row;
use crate::postgres::{Oid, catalog, transaction};
use std::rc::Rc;

/// What a note is about, and the types that its ids had when it was taken.
#[derive(PartialEq, Eq)]
pub struct Origin {
    pub subscribers: Oid,
    id_types: Vec<String>,
}

pub struct Group {
    pub origin: Rc<Origin>,
    pub definition: Definition,
    pub problems: Vec<String>,
    members: [Option<Member>; Role::ALL.len()],
    freshness: Freshness,
    /// Set when a table is missing or unreadable, since no invalidation tells of its return.
    good_only_for: Option<transaction::StatementId>,
}

impl Cached for Group {
    fn is_current(&self) -> bool {
        self.freshness.is_fresh()
            && self.members().all(Member::is_current)
            && self.good_only_for.is_none_or(|statement| statement == transaction::current_statement())
    }
}

impl Group {
    pub fn cached(subscribers: Oid) -> Result<Option<Rc<Self>>> {
        thread_local! {
            static GROUPS: Cache<Oid, Group> = Cache::new();
        }
        GROUPS.with(|groups| groups.get(subscribers, || Self::load(subscribers, false)))
    }

    /// Once its tables are locked, no migration can come between this and the lookups.
    pub fn locked(origin: &Origin) -> Result<Option<Rc<Self>>> {
        let Some(known) = Self::cached(origin.subscribers)? else { return Ok(None) };
        known.members().for_each(|member| catalog::lock_for_reading(member.table.oid));
        match Self::cached(origin.subscribers)? {
            Some(group) if *group.origin != *origin => Ok(Self::load(origin.subscribers, true)?.map(Rc::new)),
            group => Ok(group),
        }
    }

    /// `None` once the subscribers' table or its trigger is gone. Comparing ids as text uses no
    /// index, but works whatever has happened to their types.
    pub fn load(subscribers: Oid, compare_as_text: bool) -> Result<Option<Self>> {
        let freshness = Freshness::default();
        freshness.depend_on(subscribers);
        let mut family = family::of(subscribers);
        let Some(Relative { definition, .. }) = family.first() else { return Ok(None) };
        let (mut problems, mut is_incomplete) = (Vec::new(), false);
        let members = Role::ALL.map(|role| {
            definition.column(role, at::KEY)?;
            let relative = family.iter().find(|relative| relative.definition.role == role);
            let table = relative.and_then(|relative| Table::read(relative.trigger.relation, &freshness));
            let Some((Relative { trigger, definition }, table)) = relative.zip(table) else {
                problems.push(format!("The table for {} or its trigger was dropped.", role.name()));
                is_incomplete = true;
                return None;
            };
            problems.extend(trigger.why_disabled());
            Member::new(table, definition, &mut problems)
        });
        let id_types = members.iter().flatten().flat_map(Member::id_columns).map(|column| column.key_type.clone());
        let origin = Origin { subscribers, id_types: id_types.collect() }.into();
        let definition = family.swap_remove(0).definition;
        let mut group = Self { origin, definition, problems, members, freshness, good_only_for: None };
        group.prepare_lookups(compare_as_text)?;
        group.good_only_for = (is_incomplete || !group.is_readable()).then(transaction::current_statement);
        Ok(Some(group))
    }

    pub fn member(&self, role: Role) -> Option<&Member> {
        self.members[role as usize].as_ref()
    }

    pub fn is_readable(&self) -> bool {
        self.members().all(Member::is_readable)
    }

    /// Without its account column a subscriber would go, whole, to another tenant.
    pub fn has_lost_account(&self) -> bool {
        self.definition.column(Role::Subscribers, at::ACCOUNT).is_some()
            && self.member(Role::Subscribers).is_some_and(|member| member.columns[at::ACCOUNT].is_none())
    }

    /// Reads the role's rows by their first id, and gives that id with each.
    pub fn look_up<T>(&self, role: Role, keys: &[&str], read: impl Fn(&Row) -> T) -> Vec<(String, T)> {
        let Some(member) = self.member(role) else { return Vec::new() };
        let read = |row: &Row| Some((member.id(at::KEY, row.value(at::KEY))?, read(row)));
        member.look_up(at::KEY, keys, read).into_iter().flatten().collect()
    }

    /// Reads links by either of their ids, and gives the subscriber and the target with each.
    pub fn links<T>(&self, role: Role, by: usize, keys: &[&str], read: impl Fn(&Row) -> T) -> Vec<(String, String, T)> {
        let Some(member) = self.member(role) else { return Vec::new() };
        let id = |row: &Row, at| member.id(at, row.value(at));
        let read = |row: &Row| Some((id(row, at::KEY)?, id(row, at::TARGET)?, read(row)));
        member.look_up(by, keys, read).into_iter().flatten().collect()
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().flatten()
    }

    fn prepare_lookups(&mut self, compare_as_text: bool) -> Result<()> {
        let mismatch = self.mismatched_link().map(Role::name);
        self.problems.extend(
            mismatch.map(|link| format!("The ids in {link} do not have the types of the ids that they refer to.")),
        );
        for member in self.members.iter_mut().flatten() {
            if let Some(why) = member.prepare(compare_as_text || mismatch.is_some())? {
                self.problems.push(format!("Rows of \"{}\" cannot be looked up: {why}.", member.table.name));
                member.prepare(true)?;
            }
        }
        Ok(())
    }

    fn mismatched_link(&self) -> Option<Role> {
        let id_type = |role, at| Some(&self.member(role)?.id_columns().nth(at)?.key_type);
        let differs =
            |link, at, target| id_type(link, at).zip(id_type(target, at::KEY)).is_some_and(|(own, other)| own != other);
        let is_mismatched =
            |&(link, names): &_| differs(link, at::KEY, Role::Subscribers) || differs(link, at::TARGET, names);
        Role::LINKS.into_iter().find(is_mismatched).map(|(link, _)| link)
    }
}

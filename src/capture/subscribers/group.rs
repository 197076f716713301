//! The tables of one subscriber watch as they are now, and reading rows from them.

use super::layout::{Definition, Role, at, trigger_prefix};
use crate::capture::definition::Trigger;
use crate::capture::table::{Column, Table};
use crate::capture::{Cache, Cached, columns};
use crate::postgres::Oid;
use crate::postgres::catalog::identifier;
use crate::postgres::datum::ToSql;
use crate::postgres::error::Result;
use crate::postgres::guc;
use crate::postgres::invalidation::Freshness;
use crate::postgres::privilege::{SAFE_PATH, as_role};
use crate::postgres::render::StandardFormats;
use crate::postgres::spi::{Plan, Row};
use std::cell::OnceCell;
use std::rc::Rc;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct GroupKey {
    group: String,
    namespace: Oid,
}

pub struct Group {
    pub key: Rc<GroupKey>,
    pub definition: Definition,
    pub problems: Vec<String>,
    members: [Option<Member>; Role::ALL.len()],
    freshness: Freshness,
}

pub struct Member {
    pub table: Table,
    /// In the role's order. `None` for one that was never there, or is gone.
    pub columns: Vec<Option<Column>>,
    /// By the first column, and by the second.
    lookups: [OnceCell<Plan>; 2],
}

impl GroupKey {
    /// The key is the same from each of the watch's triggers.
    pub fn of(trigger: &Trigger) -> Option<Self> {
        let namespace = |relation| Table::read(relation, &Freshness::default()).map(|table| table.namespace);
        let nearby = Self { group: trigger.definition::<Definition>()?.group, namespace: namespace(trigger.relation)? };
        let subscribers = nearby.triggers().into_iter().find(|(_, definition)| definition.role == Role::Subscribers);
        let namespace = subscribers.and_then(|(trigger, _)| namespace(trigger.relation)).unwrap_or(nearby.namespace);
        Some(Self { namespace, ..nearby })
    }

    /// One trigger for each role that still has its table.
    pub fn triggers(&self) -> Vec<(Trigger, Definition)> {
        let mut found: Vec<(Trigger, Definition)> = Vec::new();
        for trigger in Trigger::named_like(&trigger_prefix(&self.group), self.namespace) {
            if let Some(definition) = trigger.definition::<Definition>()
                && !found.iter().any(|(_, known)| known.role == definition.role)
            {
                found.push((trigger, definition));
            }
        }
        found
    }
}

impl Cached for Group {
    fn is_current(&self) -> bool {
        self.freshness.is_fresh()
    }
}

impl Group {
    pub fn cached(key: &GroupKey) -> Result<Option<Rc<Self>>> {
        thread_local! {
            static GROUPS: Cache<GroupKey, Group> = Cache::new();
        }
        GROUPS.with(|groups| groups.get(key.clone(), || Ok(Self::load(key))))
    }

    /// `None` once the subscribers' table or its trigger is gone.
    pub fn load(key: &GroupKey) -> Option<Self> {
        let mut triggers = key.triggers();
        let relations: Vec<_> =
            triggers.iter().map(|(trigger, definition)| (definition.role, trigger.relation)).collect();
        let (_, definition) = triggers.swap_remove(relations.iter().position(|(role, _)| *role == Role::Subscribers)?);
        let (freshness, mut problems) = (Freshness::default(), Vec::new());
        let members = Role::ALL.map(|role| {
            let table = relations
                .iter()
                .find(|(found, _)| *found == role)
                .and_then(|(_, relation)| Table::read(*relation, &freshness));
            if table.is_none() && definition.column(role, at::KEY).is_some() {
                problems.push(format!("The table for {} or its trigger was dropped.", role.name()));
            }
            Member::new(role, table?, &definition, &mut problems)
        });
        let mut group = Self { key: key.clone().into(), definition, problems, members, freshness };
        group.drop_mismatched_links();
        Some(group)
    }

    pub fn member(&self, role: Role) -> Option<&Member> {
        self.members[role as usize].as_ref()
    }

    pub fn look_up<T>(&self, role: Role, keys: &Vec<&str>, read: impl FnMut(&Row) -> T) -> Vec<T> {
        self.look_up_by(role, at::KEY, keys, read)
    }

    /// Reads the role's rows whose column has one of these values, as the table's owner.
    pub fn look_up_by<T>(&self, role: Role, by: usize, keys: &Vec<&str>, read: impl FnMut(&Row) -> T) -> Vec<T> {
        let Some(member) = self.member(role).filter(|_| !keys.is_empty()) else { return Vec::new() };
        as_role(member.table.owner, SAFE_PATH, || {
            // The plan is kept, and may have been made while the table was nearly empty.
            guc::with(&[(c"enable_seqscan", "off"), (c"jit", "off")], || {
                let _formats = StandardFormats::begin();
                member.lookups[by]
                    .get_or_init(|| Plan::new(&member.lookup_sql(role, by), vec![keys.type_oid()]))
                    .rows(&[keys], read)
            })
        })
    }

    /// A key that is not of its target's type could not be looked up without an error.
    fn drop_mismatched_links(&mut self) {
        for (link, names) in Role::LINKS {
            let key_type = |role, at: usize| Some(&self.member(role)?.columns.get(at)?.as_ref()?.key_type);
            let differs =
                |at, target| key_type(link, at).zip(key_type(target, at::KEY)).is_some_and(|(own, other)| own != other);
            if differs(at::KEY, Role::Subscribers) || differs(at::TARGET, names) {
                self.problems
                    .push(format!("The ids in {} do not have the types of the ids that they refer to.", link.name()));
                self.members[link as usize] = None;
            }
        }
    }
}

impl Member {
    /// `None` if its rows can no longer be identified.
    fn new(role: Role, table: Table, definition: &Definition, problems: &mut Vec<String>) -> Option<Self> {
        let names = (0..role.columns().len()).map(|at| definition.column(role, at));
        let mut columns: Vec<_> =
            names.map(|name| columns::named(&table, std::slice::from_ref(name?), problems).pop().cloned()).collect();
        let is_link = Role::LINKS.iter().any(|(link, _)| *link == role);
        if let (None, false, [only]) = (&columns[at::KEY], is_link, table.primary_key().as_slice()) {
            columns[at::KEY] = Some((*only).clone());
        }
        let identifying = if is_link { at::TARGET } else { at::KEY };
        columns[..=identifying].iter().all(Option::is_some).then(|| Self {
            table,
            columns,
            lookups: Default::default(),
        })
    }

    fn lookup_sql(&self, role: Role, by: usize) -> String {
        let select = |(position, column): (usize, &Option<Column>)| match column {
            None => "NULL::text".to_owned(),
            Some(column)
                if role == Role::Subscribers
                    && position == at::REGISTERED_AT
                    && column.category == "D"
                    && !column.key_type.starts_with("time ") =>
            {
                format!(r#"to_char({}, 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"#, identifier(&column.name))
            }
            Some(column) => identifier(&column.name),
        };
        let list: Vec<_> = self.columns.iter().enumerate().map(select).collect();
        let key = self.columns[by].as_ref().expect("a member has its keys");
        format!(
            "SELECT {} FROM {} WHERE {} OPERATOR({}.=) ANY ($1::{}[])",
            list.join(", "),
            self.table.sql_name(),
            identifier(&key.name),
            key.equality_schema,
            key.key_type,
        )
    }
}

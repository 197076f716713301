//! The tables that subscriber events come from, and how a watch of them is stored.

use crate::capture::definition::Operation;
use crate::capture::renamed::{Loss, Renamed};
use crate::capture::table::{Column, Table};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Subscribers,
    Fields,
    SubscriberFields,
    Tags,
    SubscriberTags,
    Forms,
    FormSubmissions,
}

/// Each role's columns, in the order in which they are read. The first is the one looked up by.
const ROLES: [(&str, &[&str]); 7] = [
    ("subscribers", &["id", "email", "first_name", "status", "registered_at", "account", "fields", "tags"]),
    ("fields", &["id", "personalization_tag_name", "account"]),
    ("subscriber_fields", &["subscriber_id", "field_id", "value", "account"]),
    ("tags", &["id", "name", "account"]),
    ("subscriber_tags", &["subscriber_id", "tag_id", "account"]),
    ("forms", &["id", "name", "account"]),
    ("form_submissions", &["subscriber_id", "form_id", "account"]),
];

const ACCOUNT_JOB: &str = "its account column";

/// Places among those columns.
pub mod at {
    pub const KEY: usize = 0;
    pub const EMAIL: usize = 1;
    pub const FIRST_NAME: usize = 2;
    pub const STATUS: usize = 3;
    pub const REGISTERED_AT: usize = 4;
    pub const ACCOUNT: usize = 5;
    pub const FIELDS: usize = 6;
    pub const TAGS: usize = 7;
    /// In a table of names.
    pub const NAME: usize = 1;
    /// In a table of links.
    pub const TARGET: usize = 1;
    pub const VALUE: usize = 2;
}

impl Role {
    pub const ALL: [Self; 7] = [
        Self::Subscribers,
        Self::Fields,
        Self::SubscriberFields,
        Self::Tags,
        Self::SubscriberTags,
        Self::Forms,
        Self::FormSubmissions,
    ];
    /// Each table of links, with the table of names that it links subscribers to.
    pub const LINKS: [(Self, Self); 3] = [
        (Self::SubscriberFields, Self::Fields),
        (Self::SubscriberTags, Self::Tags),
        (Self::FormSubmissions, Self::Forms),
    ];

    pub fn name(self) -> &'static str {
        ROLES[self as usize].0
    }

    pub fn columns(self) -> &'static [&'static str] {
        ROLES[self as usize].1
    }

    /// How many of its first columns are ids.
    pub fn id_count(self) -> usize {
        if Self::LINKS.iter().any(|(link, _)| *link == self) { 2 } else { 1 }
    }

    pub fn account_at(self) -> usize {
        if self == Self::Subscribers { at::ACCOUNT } else { self.columns().len() - 1 }
    }

    /// A table of names has a trigger for two reasons: to keep a deleted name until commit, and
    /// to be found again after it is renamed.
    pub fn operations(self, table: &Table) -> Vec<Operation> {
        match self {
            Self::Subscribers | Self::SubscriberFields | Self::SubscriberTags => Operation::ALL.into(),
            Self::Fields | Self::Tags | Self::Forms => vec![Operation::Delete],
            // The delete says that the next insert only moves a row.
            Self::FormSubmissions if table.is_partitioned => vec![Operation::Insert, Operation::Delete],
            Self::FormSubmissions => vec![Operation::Insert],
        }
    }
}

/// The argument of each trigger of a watch. They differ only in what they say of their own table.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub group: String,
    /// The schema, the name and the OID that the subscribers' table had.
    pub subscribers: (String, String),
    pub subscribers_oid: u32,
    pub role: Role,
    /// The user's name for each column that exists, under names such as `subscribers.email`.
    pub mapping: BTreeMap<String, String>,
    pub renamed: Renamed,
    pub unsubscribed_status: String,
    pub account: String,
    /// Storage format 1 has none of the following.
    #[serde(default)]
    pub bound: bool,
    /// This table's mapped columns that were dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
    /// Kept by the subscribers' trigger.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped_tables: Vec<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

impl Definition {
    pub fn subject(&self) -> &str {
        self.subject.as_deref().unwrap_or("subscriber")
    }

    pub fn has_lost_table(&self, role: Role) -> bool {
        self.dropped_tables.contains(&role)
    }

    /// Storage format 1 followed every rename and recorded no drop, and knew only the subscribers' account.
    pub fn bind(&mut self, table: &Table) {
        if std::mem::replace(&mut self.bound, true) {
            return;
        }
        self.renamed.prefer_namesakes(table);
        let details = self.own_columns().filter(|(at, _)| self.job(*at).is_none()).map(|(_, known)| known);
        self.dropped = details.filter(|known| self.renamed.find(known, table).is_none()).cloned().collect();
        if let Some(account) =
            self.column(Role::Subscribers, at::ACCOUNT).filter(|name| table.column(name).is_some()).cloned()
        {
            self.mapping.insert(mapping_key(self.role, self.role.account_at()), account);
        }
    }

    /// Fails with the job of the column whose name another would take.
    pub fn follow_rename(&mut self, old: &str, new: &str) -> Result<(), &'static str> {
        let account = self.column(self.role, self.role.account_at());
        if account.is_some_and(|known| self.renamed.is_displaced(known, old, new)) {
            return Err(ACCOUNT_JOB);
        }
        let known: Vec<_> = self.own_columns().map(|(_, known)| known).collect();
        let mut renamed = self.renamed.clone();
        renamed.follow(&known, old, new, true);
        self.renamed = renamed;
        Ok(())
    }

    pub fn drop_column(&mut self, column: &str) -> Loss {
        let lost: Vec<_> = self.own_columns().filter(|(_, known)| self.renamed.present(known) == column).collect();
        if let Some(job) = lost.iter().find_map(|(at, _)| self.job(*at)) {
            return Loss::Meaning(job);
        }
        let Some(known) = lost.first().map(|(_, known)| (*known).clone()) else { return Loss::Nothing };
        self.renamed.forget(&known);
        self.dropped.retain(|name| *name != known);
        self.dropped.push(known.clone());
        Loss::Column(known)
    }

    /// What the column is to the watch, if it cannot do without it.
    fn job(&self, at: usize) -> Option<&'static str> {
        let is_account = at == self.role.account_at();
        is_account.then_some(ACCOUNT_JOB).or((at < self.role.id_count()).then_some("one of its ids"))
    }

    fn own_columns(&self) -> impl Iterator<Item = (usize, &String)> {
        (0..self.role.columns().len()).filter_map(|at| Some((at, self.column(self.role, at)?)))
    }

    pub fn column(&self, role: Role, at: usize) -> Option<&String> {
        self.mapping.get(&mapping_key(role, at))
    }
}

pub fn mapping_key(role: Role, at: usize) -> String {
    format!("{}.{}", role.name(), role.columns()[at])
}

pub fn broken_rule(role: Role, position: usize, column: &Column) -> Option<&'static str> {
    match (role, position, column.key_type.as_str()) {
        _ if column.computed_from.is_some() => Some("is a virtual generated column, whose changes cannot be seen"),
        (Role::Subscribers, at::FIELDS, "json" | "jsonb") => None,
        (Role::Subscribers, at::FIELDS, _) => Some("must be jsonb to hold the fields"),
        (Role::Subscribers, at::TAGS, "text[]" | "character varying[]") => None,
        (Role::Subscribers, at::TAGS, _) => Some("must be text[] to hold the tags"),
        (_, _, array) if position < role.id_count() && array.ends_with("[]") => {
            Some("is an array, so it cannot be an id")
        }
        _ => None,
    }
}

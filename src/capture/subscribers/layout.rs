//! The tables that subscriber events come from, and how a watch of them is stored.

use crate::capture::definition::Operation;
use crate::capture::renamed::Renamed;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    ("fields", &["id", "personalization_tag_name"]),
    ("subscriber_fields", &["subscriber_id", "field_id", "value"]),
    ("tags", &["id", "name"]),
    ("subscriber_tags", &["subscriber_id", "tag_id"]),
    ("forms", &["id", "name"]),
    ("form_submissions", &["subscriber_id", "form_id"]),
];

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

    /// A table of names has a trigger for two reasons: to keep a deleted name until commit, and
    /// to be found again after it is renamed.
    pub fn operations(self) -> &'static [Operation] {
        match self {
            Self::Subscribers | Self::SubscriberFields | Self::SubscriberTags => &Operation::ALL,
            Self::Fields | Self::Tags | Self::Forms => &[Operation::Delete],
            Self::FormSubmissions => &[Operation::Insert],
        }
    }
}

/// The argument of each trigger of a watch. They differ only in what they say of their own table.
#[derive(Serialize, Deserialize)]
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
}

impl Definition {
    pub fn follow_rename(&mut self, old: &str, new: &str) {
        let mapped = (0..self.role.columns().len()).filter_map(|at| self.mapping.get(&mapping_key(self.role, at)));
        self.renamed.follow(mapped, old, new);
    }

    pub fn column(&self, role: Role, at: usize) -> Option<&String> {
        self.mapping.get(&mapping_key(role, at))
    }
}

pub fn mapping_key(role: Role, at: usize) -> String {
    format!("{}.{}", role.name(), role.columns()[at])
}

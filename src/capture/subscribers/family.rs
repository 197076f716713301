//! Which triggers make up one subscriber watch.
//!
//! They share a random group name, which survives renames and dumps. But a copied schema has the
//! same name, and anyone can read it and put it in a trigger of their own.

use super::layout::{Definition, Role, at};
use crate::capture::stored::Trigger;
use crate::postgres::Oid;

pub struct Relative {
    pub trigger: Trigger,
    pub definition: Definition,
}

/// The subscribers' trigger first, and then one for each other role that still has its table.
pub fn of(subscribers: Oid) -> Vec<Relative> {
    let mut own = Trigger::on_table(subscribers).into_iter().filter_map(Relative::new);
    let Some(head) = own.find(Relative::is_head) else { return Vec::new() };
    let (heads, mut others): (Vec<_>, Vec<_>) = head.namesakes().partition(Relative::is_head);
    others.sort_by_key(|other| other.distance(&head));
    let mut family = vec![head];
    for other in others {
        let role = other.definition.role;
        if family[0].definition.column(role, at::KEY).is_some()
            && family.iter().all(|known| known.definition.role != role)
            && other.head_among(&heads) == Some(subscribers)
        {
            family.push(other);
        }
    }
    family
}

impl Relative {
    pub fn new(trigger: Trigger) -> Option<Self> {
        Some(Self { definition: trigger.definition().filter(|_| trigger.is_subscriber)?, trigger })
    }

    /// The table of subscribers that this trigger serves.
    pub fn subscribers(&self) -> Option<Oid> {
        if self.is_head() {
            return Some(self.trigger.relation);
        }
        self.head_among(&self.namesakes().filter(Self::is_head).collect::<Vec<_>>())
    }

    fn is_head(&self) -> bool {
        self.definition.role == Role::Subscribers
    }

    /// A table is read only for subscribers of the same owner, or for those that its own trigger names.
    fn head_among(&self, heads: &[Self]) -> Option<Oid> {
        let is_trusted = |head: &&Self| {
            head.trigger.owner == self.trigger.owner
                || head.trigger.table_name == self.definition.subscribers
                || head.trigger.relation.to_u32() == self.definition.subscribers_oid
        };
        heads.iter().filter(is_trusted).min_by_key(|head| self.distance(head)).map(|head| head.trigger.relation)
    }

    fn distance(&self, other: &Self) -> (bool, bool) {
        (self.trigger.namespace != other.trigger.namespace, self.trigger.owner != other.trigger.owner)
    }

    fn namesakes(&self) -> impl Iterator<Item = Self> {
        let candidates = Trigger::mentioning(&self.definition.group).into_iter().filter_map(Self::new);
        candidates.filter(|other| other.definition.group == self.definition.group)
    }
}

//! Which events a transaction's net changes amount to.

use super::group::Group;
use super::journal::{Changes, Fact, Note};
use super::layout::{Role, at};
use super::snapshot::{self, Named, Subscriber, object};
use crate::postgres::{process, transaction};
use crate::settings;
use std::rc::Rc;

const BATCH: usize = 1000;

type Changed = (Rc<str>, Vec<(Fact, i32)>);

pub fn emit(group: &Group, mut changes: Changes) {
    remove_dangling_tags(group, &mut changes);
    changes.net();
    let changes = &changes;
    for batch in changes.subscribers.chunks(BATCH) {
        process::check_for_interrupts();
        transaction::with_scratch_memory(|| emit_batch(group, changes, batch));
    }
}

/// With no cascade, the links of a deleted tag stay behind and fire no trigger.
fn remove_dangling_tags(group: &Group, changes: &mut Changes) {
    let deleted = || changes.deleted.get(&Role::Tags).into_iter().flatten().map(|(id, _)| id.as_str());
    let recreated = snapshot::names(group, Role::Tags, deleted());
    let gone = deleted().filter(|id| !recreated.contains_key(*id)).collect();
    let notes = group.look_up_by(Role::SubscriberTags, at::TARGET, &gone, |row| {
        Some(Note::Fact {
            subscriber: row.value(at::KEY).text()?.into(),
            fact: Fact::Tag(row.value(at::TARGET).text()?.into()),
            weight: -1,
        })
    });
    notes.into_iter().flatten().for_each(|note| changes.add(note));
}

fn emit_batch(group: &Group, changes: &Changes, batch: &[Changed]) {
    let ids = batch.iter().filter(|(_, facts)| !facts.is_empty()).map(|(id, _)| &**id).collect();
    let subscribers = snapshot::subscribers(group, &ids);
    let facts = || batch.iter().flat_map(|(_, facts)| facts).map(|(fact, _)| fact);
    let tags = snapshot::names(
        group,
        Role::Tags,
        facts().filter_map(|fact| if let Fact::Tag(id) = fact { Some(&**id) } else { None }),
    );
    let forms = snapshot::names(
        group,
        Role::Forms,
        facts().filter_map(|fact| if let Fact::Submitted(id) = fact { Some(&**id) } else { None }),
    );
    // A subscriber that was deleted is not found, and so gives no events.
    for ((id, facts), subscriber) in batch.iter().filter_map(|changed| Some((changed, subscribers.get(&*changed.0)?))) {
        let emit = |kind, about: Option<(&str, &Named)>| store(group, id, subscriber, kind, about);
        for kind in life_events(facts) {
            emit(kind, None);
        }
        for (fact, weight) in facts {
            let tag_event = if *weight > 0 { "subscriber.tag_added" } else { "subscriber.tag_removed" };
            match fact {
                Fact::OwnTag(name) => emit(tag_event, Some(("tag", &Named::after_itself(name)))),
                Fact::Tag(id) => snapshot::name(&tags, changes, Role::Tags, id)
                    .into_iter()
                    .for_each(|tag| emit(tag_event, Some(("tag", tag)))),
                Fact::Submitted(id) => {
                    let form = snapshot::name(&forms, changes, Role::Forms, id);
                    (0..*weight).filter_map(|_| form).for_each(|form| emit("form.submitted", Some(("form", form))));
                }
                _ => {}
            }
        }
    }
}

fn life_events(facts: &[(Fact, i32)]) -> Vec<&'static str> {
    let began = |wanted: Fact| facts.iter().any(|(fact, weight)| *fact == wanted && *weight > 0);
    if began(Fact::Exists) {
        return vec!["subscriber.created"];
    }
    let unsubscribed = began(Fact::Unsubscribed);
    let updated = facts
        .iter()
        .any(|(fact, _)| matches!(fact, Fact::Detail(_)) || (matches!(fact, Fact::Status(_)) && !unsubscribed));
    [(updated, "subscriber.updated"), (unsubscribed, "subscriber.unsubscribed")]
        .into_iter()
        .filter_map(|(happened, kind)| happened.then_some(kind))
        .collect()
}

fn store(group: &Group, id: &str, subscriber: &Subscriber, kind: &str, about: Option<(&str, &Named)>) {
    let about = about.map(|(name, named)| (name, named.json()));
    let members = [("subscriber", &subscriber.json)].into_iter().chain(about.iter().map(|(name, json)| (*name, json)));
    // Without its account column a subscriber would go, whole, to another tenant.
    let has_lost_account = group.definition.column(Role::Subscribers, at::ACCOUNT).is_some()
        && group.member(Role::Subscribers).is_some_and(|member| member.columns[at::ACCOUNT].is_none());
    let whole = object(&members.collect::<Vec<_>>())
        .filter(|data| data.len() <= settings::max_payload_size() && !has_lost_account);
    let truncated =
        || object(&[("subscriber", &object(&[("id", &subscriber.id)])), ("truncated", &Some(b"true".into()))]);
    let data = whole.or_else(truncated).unwrap_or_else(|| br#"{"truncated":true}"#.into());
    let account = subscriber.account.as_ref().unwrap_or(&group.definition.account);
    crate::capture::store(account, kind, Some(&format!("subscriber:{id}")), &data);
}

//! Which events a transaction's net changes amount to.

use super::group::Group;
use super::journal::{Changed, Changes, Fact, Note};
use super::layout::{Role, at};
use super::snapshot::{self, Json, Named, Subscriber, object};
use crate::postgres::{process, transaction};
use crate::settings;

const BATCH: usize = 1000;

pub fn emit(group: &Group, mut changes: Changes) {
    remove_dangling_links(group, &mut changes, Role::SubscriberFields, Role::Fields, |_| Fact::Detail(0));
    remove_dangling_links(group, &mut changes, Role::SubscriberTags, Role::Tags, |id| Fact::Tag(id.into()));
    changes.net();
    let changes = &changes;
    for batch in changes.subscribers.chunks(BATCH) {
        process::check_for_interrupts();
        transaction::with_scratch_memory(|| emit_batch(group, changes, batch));
    }
}

/// With no cascade, the links to a deleted tag or field stay behind and fire no trigger.
fn remove_dangling_links(group: &Group, changes: &mut Changes, link: Role, names: Role, fact: fn(String) -> Fact) {
    let deleted = || changes.deleted.get(&names).into_iter().flatten().map(|(id, _)| id.as_str());
    let recreated = snapshot::names(group, names, deleted());
    let gone: Vec<_> = deleted().filter(|id| !recreated.contains_key(*id)).collect();
    for (subscriber, target, ()) in group.links(link, at::TARGET, &gone, |_| ()) {
        changes.add(Note::Fact { subscriber: subscriber.into(), fact: fact(target), weight: -1 });
    }
}

fn emit_batch(group: &Group, changes: &Changes, batch: &[Changed]) {
    // A deleted subscriber gives no events.
    let batch = || batch.iter().filter(|(_, facts)| !facts.is_empty() && !facts.contains(&(Fact::Exists, -1)));
    let subscribers = snapshot::subscribers(group, &batch().map(|(id, _)| &**id).collect::<Vec<_>>());
    let targets = || batch().flat_map(|(_, facts)| facts).filter_map(|(fact, _)| fact.target());
    let names = |role| snapshot::names(group, role, targets().filter(|(of, _)| *of == role).map(|(_, id)| id));
    let (tags, forms) = (names(Role::Tags), names(Role::Forms));
    let name = |fact: &Fact| {
        let (role, id) = fact.target()?;
        let existing = if role == Role::Tags { &tags } else { &forms };
        let known = existing.get(id).or_else(|| changes.deleted.get(&role)?.get(id)).cloned();
        known.or_else(|| Named::unread(group, role, id))
    };
    for (id, subscriber, facts) in batch().filter_map(|(id, facts)| Some((id, subscribers.get(&**id)?, facts))) {
        let emit = |kind, about| store(group, id, subscriber, kind, about);
        for kind in life_events(facts) {
            emit(kind, None);
        }
        for (fact, weight) in facts {
            let tag_event = if *weight > 0 { "subscriber.tag_added" } else { "subscriber.tag_removed" };
            match (fact, name(fact)) {
                (Fact::OwnTag(name), _) => emit(tag_event, Some(("tag", Named::after_itself(name)))),
                // A table with no unique key can link a tag twice. Only the first and the last link count.
                (Fact::Tag(id), Some(tag)) if subscriber.links_to(id) <= *weight.max(&0) => {
                    emit(tag_event, Some(("tag", tag)))
                }
                (Fact::Submitted(_), Some(form)) => {
                    (0..*weight).for_each(|_| emit("form.submitted", Some(("form", form.clone()))))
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

fn store(group: &Group, id: &str, subscriber: &Subscriber, kind: &str, about: Option<(&str, Named)>) {
    let data = |subscriber: &Json, describe: fn(&Named) -> Json, ending: Option<(&str, &Json)>| {
        let about = about.as_ref().map(|(name, named)| (*name, describe(named)));
        let members = [Some(("subscriber", subscriber)), about.as_ref().map(|(name, json)| (*name, json)), ending];
        object(&Vec::from_iter(members.into_iter().flatten())).filter(|data| data.len() <= settings::max_payload_size())
    };
    let may_send_whole = group.is_readable() && !group.has_lost_account();
    let whole = data(&subscriber.json, Named::json, None).filter(|_| may_send_whole);
    let keys = || data(&object(&[("id", &subscriber.id)]), Named::key_json, Some(("truncated", &Some(b"true".into()))));
    let data = whole.or_else(keys).unwrap_or_else(|| br#"{"truncated":true}"#.into());
    let account = subscriber.account.as_ref().unwrap_or(&group.definition.account);
    crate::capture::store(account, kind, Some(&format!("subscriber:{id}")), &data);
}

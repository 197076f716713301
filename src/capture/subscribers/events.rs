//! Which events a subscriber's net change amounts to.

use super::changes::{Changed, DeletedNames, Fact, Note};
use super::group::Group;
use super::layout::{Role, at};
use super::member::Id;
use super::snapshot::{self, Json, Named, Subscriber, object};
use super::turns;
use crate::capture::Captured;
use crate::capture::backfill::{Key, Rows};
use crate::capture::commit::Erasures;
use crate::capture::journal::{self, Origin};
use crate::capture::order::digest;
use crate::invalid::quoted;
use crate::postgres::error::{Error, Level, Result, code};
use crate::settings;
use std::collections::BTreeSet;

/// Stands for the hash of a subscriber that was not there.
const ABSENT: u64 = 0;

/// Returns how many bytes the subscribers took.
pub fn emit(group: &Group, batch: &[Changed], deleted: &DeletedNames, erasures: &Erasures, is_last: bool) -> usize {
    let subscribers = snapshot::subscribers(group, &Vec::from_iter(batch.iter().map(|changed| &changed.id)));
    let targets = || batch.iter().flat_map(|changed| changed.facts.keys()).filter_map(|(fact, _)| fact.target());
    let names = |role| snapshot::names(group, role, targets().filter(|(of, _)| *of == role).map(|(_, id)| id));
    let (tags, forms) = (names(Role::Tags), names(Role::Forms));
    // A deleted subscriber gives no events.
    let found = batch
        .iter()
        .flat_map(|changed| subscribers.get(&changed.id).into_iter().flatten().map(move |found| (changed, found)));
    for (changed, subscriber) in found {
        let (account, subject) = address(group, subscriber);
        let erased_before = erasures.last(&account, &subject);
        let facts = own_facts(changed, subscriber, erased_before);
        if subscriber.is_ambiguous {
            warn_of_shared_id(subscriber);
        }
        let (has_facts, mut has_sent) = (!facts.is_empty(), false);
        let mut emit = |kind: &str, about| {
            has_sent |= event(group, subscriber, kind, about).store().is_some();
        };
        // The account that it has left hears of its forms, but sees nothing of the subscriber as it is now.
        for (form, weight) in forms_before_move(changed, subscriber) {
            let Some((account, form)) =
                changed.first_account.as_ref().zip(forms.get(form, changed.first_account.as_deref()))
            else {
                continue;
            };
            let hidden = Subscriber::only_id(subscriber, account);
            for _ in 0..weight {
                event(group, &hidden, "form.submitted", Some(("form", form.clone()))).store();
            }
        }
        life_events(&facts).for_each(|kind| emit(kind, None));
        for (fact, weight) in facts {
            let name = fact.target().and_then(|(role, id)| {
                let (existing, account) =
                    (if role == Role::Tags { &tags } else { &forms }, subscriber.account.as_deref());
                existing.get(id, account).or_else(|| deleted.0.get(&role)?.get(id, account))
            });
            let tag_event = if weight > 0 { "subscriber.tag_added" } else { "subscriber.tag_removed" };
            match (fact, name) {
                (Fact::OwnTag(name), _) => emit(tag_event, Some(("tag", Named::after_itself(name)))),
                // A table with no unique key can link a tag twice. Only the first and the last link count.
                (Fact::Tag(id), Some(tag)) if subscriber.links_to(id) <= weight.max(0) => {
                    emit(tag_event, Some(("tag", tag.clone())))
                }
                (Fact::Submitted(_), Some(form)) => {
                    (0..weight).for_each(|_| emit("form.submitted", Some(("form", form.clone()))))
                }
                _ => {}
            }
        }
        if !has_sent && is_outdated(changed, subscriber, subscribers[&changed.id].len() == 1, erased_before) {
            has_sent = event(group, subscriber, "subscriber.updated", None).store().is_some();
        }
        if (has_sent || has_facts) && !is_last {
            check_at_commit(group, changed, &subscriber.account, digest(&subscriber.json));
        }
    }
    // Another transaction may yet insert the subscriber, and would not see this one's links.
    for changed in batch.iter().filter(|_| !is_last) {
        let found = || subscribers.get(&changed.id).into_iter().flatten();
        for account in BTreeSet::from_iter(changed.facts.keys().map(|(_, account)| account)) {
            if !found().any(|subscriber| account.is_none() || *account == subscriber.account) {
                check_at_commit(group, changed, account, ABSENT);
            }
        }
    }
    subscribers.values().flatten().map(|subscriber| subscriber.json.as_ref().map_or(0, String::len)).sum()
}

fn check_at_commit(group: &Group, changed: &Changed, account: &Option<String>, hash: u64) {
    let note = Note(changed.id.text().into(), account.clone(), vec![(Fact::SentEarly(hash), 1)]);
    let body = serde_json::to_vec(&note).expect("plain fields");
    journal::add(Origin::SentEarly(group.subscribers), changed.id.key(), &body);
}

/// An event that was made before the commit took no turn, so another transaction may have come in between.
fn is_outdated(changed: &Changed, subscriber: &Subscriber, has_own_id: bool, erased_before: u64) -> bool {
    let could_be_it = changed.sent_early.iter().any(|(account, (hash, _))| account.is_none() || *hash != ABSENT);
    let is_moved = has_own_id && could_be_it && !changed.sent_early.contains_key(&subscriber.account);
    let sent = changed.sent_early.get(&subscriber.account);
    let differs = sent.is_some_and(|(hash, number)| *number >= erased_before && *hash != digest(&subscriber.json));
    (differs || (is_moved && erased_before == 0)) && !settings::MUTED.get()
}

/// Makes an event of each of these subscribers, and returns the keys that it left out. `None` if the watch is broken.
pub fn snapshots(
    rows: &Rows,
    keys: Vec<Key>,
    may_wait: bool,
    mut store: impl FnMut(Captured),
) -> Result<Option<Vec<Key>>> {
    let Some(group) = Group::locked(rows.table.oid)? else { return Ok(None) };
    let Some(member) = group.member(Role::Subscribers) else { return Ok(None) };
    let place = |at: usize| {
        rows.table
            .columns
            .iter()
            .position(|own| member.columns[at].as_ref().is_some_and(|column| column.index == own.index))
    };
    let mut locked = BTreeSet::new();
    let skipped = rows.lock(keys, may_wait, |row| {
        let account = group.account(Role::Subscribers, place(at::ACCOUNT).and_then(|at| row.value(at).text()));
        locked.extend(place(at::KEY).and_then(|place| member.id(at::KEY, row.value(place))).map(|id| (id, account)));
        Ok(())
    })?;
    if group.needs_turn(false) {
        turns::take(group.subscribers, locked.iter().map(|(id, _)| id))?;
    }
    for (id, namesakes) in snapshot::subscribers(&group, &Vec::from_iter(locked.iter().map(|(id, _)| id))) {
        for subscriber in
            namesakes.iter().filter(|subscriber| locked.contains(&(id.clone(), subscriber.account.clone())))
        {
            store(event(&group, subscriber, "subscriber.snapshot", None));
        }
    }
    Ok(Some(skipped))
}

fn event(group: &Group, subscriber: &Subscriber, kind: &str, about: Option<(&str, Named)>) -> Captured {
    let (account, subject) = address(group, subscriber);
    Captured { account, kind: kind.into(), subject: Some(subject), labels: None, data: data(subscriber, about) }
}

/// Its account and its subject.
fn address(group: &Group, subscriber: &Subscriber) -> (String, String) {
    let account = subscriber.account.as_ref().unwrap_or(&group.definition.account);
    (account.clone(), format!("{}:{}", group.definition.subject(), subscriber.subject_id))
}

/// The facts that this subscriber's account may hear of. A link with no account of its own could be about another
/// subscriber with the same id, or about the account that this one has left.
fn own_facts<'a>(changed: &'a Changed, subscriber: &Subscriber, erased_before: u64) -> Vec<(&'a Fact, i32)> {
    let exists = changed.facts.get(&(Fact::Exists, subscriber.account.clone()));
    let arrived = arrival(changed, subscriber);
    let facts = changed.facts.iter().filter(|((fact, account), sum)| {
        let is_own = match account {
            Some(_) => *account == subscriber.account,
            None => {
                !subscriber.is_ambiguous && (sum.number >= arrived || (matches!(fact, Fact::Tag(_)) && sum.weight > 0))
            }
        };
        is_own && sum.number >= erased_before && exists.is_none_or(|exists| exists.weight > 0 && sum.weight > 0)
    });
    facts.map(|((fact, _), sum)| (fact, sum.weight)).collect()
}

fn forms_before_move<'a>(changed: &'a Changed, subscriber: &Subscriber) -> impl Iterator<Item = (&'a Id, i32)> {
    let arrived = arrival(changed, subscriber);
    changed.facts.iter().filter_map(move |((fact, account), sum)| match fact {
        Fact::Submitted(form) if sum.number < arrived && (account.is_none() || *account == changed.first_account) => {
            Some((form, sum.weight))
        }
        _ => None,
    })
}

/// The number of the entry that moved the subscriber to its account, or 0.
fn arrival(changed: &Changed, subscriber: &Subscriber) -> u64 {
    let has_left =
        |first: &String| changed.facts.get(&(Fact::Exists, Some(first.clone()))).is_none_or(|sum| sum.weight < 0);
    let exists = changed.facts.get(&(Fact::Exists, subscriber.account.clone()));
    exists
        .filter(|_| changed.has_moved && changed.first_account.as_ref().is_some_and(has_left))
        .map_or(0, |sum| sum.number)
}

fn life_events(facts: &[(&Fact, i32)]) -> impl Iterator<Item = &'static str> + use<> {
    let began = |wanted: Fact| facts.iter().any(|(fact, weight)| **fact == wanted && *weight > 0);
    let (created, unsubscribed) = (began(Fact::Exists), began(Fact::Unsubscribed));
    let updated = facts
        .iter()
        .any(|(fact, _)| matches!(fact, Fact::Detail(_)) || (matches!(fact, Fact::Status(_)) && !unsubscribed));
    [
        (created, "subscriber.created"),
        (updated && !created, "subscriber.updated"),
        (unsubscribed && !created, "subscriber.unsubscribed"),
    ]
    .into_iter()
    .filter_map(|(happened, kind)| happened.then_some(kind))
}

fn data(subscriber: &Subscriber, about: Option<(&str, Named)>) -> Vec<u8> {
    let data = |subscriber: &Json, describe: fn(&Named) -> Json, ending: Option<(&str, &Json)>| {
        let about = about.as_ref().map(|(name, named)| (*name, describe(named)));
        let members = [Some(("subscriber", subscriber)), about.as_ref().map(|(name, json)| (*name, json)), ending];
        object(&Vec::from_iter(members.into_iter().flatten())).filter(|data| data.len() <= settings::max_payload_size())
    };
    let whole = data(&subscriber.json, Named::json, None).filter(|_| !subscriber.is_ambiguous);
    let keys = || data(&object(&[("id", &subscriber.id)]), Named::key_json, Some(("truncated", &Some("true".into()))));
    whole.or_else(keys).unwrap_or_else(|| r#"{"truncated":true}"#.into()).into()
}

fn warn_of_shared_id(subscriber: &Subscriber) {
    Error::new(
        code::WARNING,
        format!("subscribers of several accounts have the id {}", quoted(&subscriber.subject_id)),
    )
    .detail("Their tags, fields and forms cannot be told apart, so none is sent.")
    .hint("Give the tables of links an account column, and call webhooks.watch_subscribers() again.")
    .report(Level::Warning);
}

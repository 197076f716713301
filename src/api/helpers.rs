//! Rules that the extension's SQL shares with the Rust code, so that each is written once.

use crate::delivery::envelope::{self, Body};
use crate::delivery::event_type;
use crate::delivery::id::{self, Id};
use crate::delivery::labels::{Filter, Labels};
use crate::delivery::reachability::{self, KnownType};
use crate::delivery::transport::trust;
use crate::outbox::{self, Delivery, Event, Route, wakeup};
use crate::postgres::catalog;
use crate::postgres::datum::{Jsonb, Text, Time};
use crate::postgres::error::Result;
use crate::settings;
use crate::worker::board;

sql_functions! {
    fn fold(name: Text) -> Result<String> {
        Ok(event_type::fold(&name))
    }

    fn matching_patterns(r#type: Text) -> Result<Vec<String>> {
        Ok(event_type::matching_patterns(&r#type))
    }

    fn filter_accepts(filter: Jsonb, labels: Option<Jsonb>) -> Result<bool> {
        let labels = labels.and_then(|json| Labels::parse(&json.0).ok()).unwrap_or_default();
        Ok(stored_filter(&filter.0).accepts(&labels))
    }

    fn routing_obstacle(patterns: Vec<Option<String>>, filter: Jsonb) -> Result<Option<&'static str>> {
        let catalog = query!("catalog").rows(&[], |row| KnownType { name: row.next(), available: row.next(), labels: stored_filter(&row.next::<Text>()) });
        let patterns: Vec<_> = patterns.into_iter().flatten().collect();
        Ok(reachability::obstacle(&patterns, &stored_filter(&filter.0), &catalog))
    }

    fn new_id(prefix: Text) -> Result<Id> {
        Ok(id::new(&prefix, board::unique_time().0))
    }

    fn first_id(prefix: Text, at: Time) -> Result<Id> {
        Ok(id::first_at(&prefix, at.0))
    }

    fn id_time(id: Text) -> Result<Option<Time>> {
        Ok(id::unix_micros(&id).map(Time))
    }

    fn payload(id: Text, r#type: Text, schema_version: Text, created_at: Time, state_version: Option<i64>, data: Text) -> Result<String> {
        let event = envelope::Event { id: &id, kind: &r#type, schema_version: &schema_version, created_unix_micros: created_at.0, state_version, data: &data };
        Ok(String::from_utf8_lossy(Body::new(&event).bytes(true)).into_owned())
    }

    fn subscriber_email(data: Text) -> Result<Option<String>> {
        Ok(envelope::subscriber_email(&data).filter(|email| !email.contains('\0')))
    }

    fn emit_notice(account: Text, r#type: Text, subject: Text, data: Text, about: i32) -> Result<()> {
        Event { except: Some(about), ..Event::new(&account, &data, Some(&subject)) }.store(&outbox::routing(&account, &r#type));
        Ok(())
    }

    #[expect(clippy::too_many_arguments, reason = "the columns of a queue row")]
    fn enqueue(event_id: Id, subject: Option<Text>, size: i32, replay_of: Option<Id>, endpoint: i32, revision: i32, epoch: i32, envelope: bool, ordered: bool) -> Result<Id> {
        let delivery = Delivery { event_id, subject: subject.as_deref(), size, replay_of };
        Ok(delivery.enqueue(&Route { endpoint, revision, epoch, envelope, ordered }, board::unique_time()))
    }

    fn server_status() -> Result<Jsonb> {
        let (starved, trouble) = board::status(catalog::current_database());
        Ok(Jsonb::of(&serde_json::json!({
            "preloaded": board::exists(),
            "starved": starved,
            "trouble": trouble,
            "ca_problem": settings::ca_file().and_then(|path| trust::read_ca_file(&path).err()),
        })))
    }

    fn keep_events_seconds() -> Result<i32> {
        Ok(settings::KEEP_EVENTS.get())
    }

    fn endpoint_changed(endpoint: i32) -> Result<()> {
        wakeup::endpoint_changed(endpoint);
        Ok(())
    }

    fn everything_changed() -> Result<()> {
        wakeup::everything_changed();
        Ok(())
    }

    fn routing_changed() -> Result<()> {
        outbox::routing_changed();
        Ok(())
    }

    fn warn_unless_preloaded() -> Result<()> {
        wakeup::warn_unless_preloaded();
        Ok(())
    }
}

fn stored_filter(json: &str) -> Filter {
    Filter::parse(json).expect("checked when it was saved")
}

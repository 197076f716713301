//! Queueing from SQL, and what to tell the worker and other sessions at commit.

use crate::id::Id;
use crate::outbox::{self, Delivery, Event, Route, schedule, standby, wakeup};
use crate::postgres::datum::{Text, Time};
use crate::postgres::error::Result;
use crate::{board, copy};
use std::time::SystemTime;

sql_functions! {
    fn emit_notice(account: Text, r#type: Text, subject: Text, data: Text) -> Result<()> {
        Event::new(&account, &data, Some(&subject)).store(&outbox::routing(&account, &r#type));
        Ok(())
    }

    #[expect(clippy::too_many_arguments, reason = "the columns of a queue row")]
    fn enqueue(event_id: Id, subject: Option<Text>, size: i32, replay_of: Option<Id>, endpoint: i32, revision: i32, epoch: i32, envelope: bool, ordered: bool) -> Result<Id> {
        let delivery = Delivery { event_id, event_ctid: None, subject: subject.as_deref(), size, replay_of };
        Ok(delivery.enqueue(&Route { endpoint, revision, epoch, envelope, ordered }, board::unique_time()))
    }

    /// Sees all that is committed, whatever the transaction's isolation level.
    fn latest_deliveries(event_ids: Option<Vec<Option<String>>>, endpoint: Option<i32>) -> Result<Vec<String>> {
        let event_ids: Vec<_> = event_ids.into_iter().flatten().flatten().collect();
        Ok(query!("deliveries_of_events").latest_rows(&[&event_ids, &endpoint], |row| row.next()))
    }

    fn queue_due_events() -> Result<()> {
        let (now, mut places) = (Time::from(SystemTime::now()), schedule::heads(Time(0)));
        while let due @ [_, ..] = &places.due(now, 0)[..] {
            places = schedule::release(due).next;
        }
        Ok(())
    }

    fn standby_is_behind() -> Result<bool> {
        Ok(standby::is_behind())
    }

    fn backup_start() -> Result<Option<String>> {
        copy::backup_start()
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
}

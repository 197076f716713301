//! Queueing from SQL, and what to tell the worker and other sessions at commit.

use crate::board;
use crate::id::Id;
use crate::outbox::{self, Delivery, Event, Route, wakeup};
use crate::postgres::datum::Text;
use crate::postgres::error::Result;

sql_functions! {
    fn emit_notice(account: Text, r#type: Text, subject: Text, data: Text, about: i32) -> Result<()> {
        Event { except: Some(about), ..Event::new(&account, &data, Some(&subject)) }.store(&outbox::routing(&account, &r#type));
        Ok(())
    }

    #[expect(clippy::too_many_arguments, reason = "the columns of a queue row")]
    fn enqueue(event_id: Id, subject: Option<Text>, size: i32, replay_of: Option<Id>, endpoint: i32, revision: i32, epoch: i32, envelope: bool, ordered: bool) -> Result<Id> {
        let delivery = Delivery { event_id, subject: subject.as_deref(), size, replay_of };
        Ok(delivery.enqueue(&Route { endpoint, revision, epoch, envelope, ordered }, board::unique_time()))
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

//! The one request of `webhooks.test_endpoint()`, sent from the caller's own backend.

use crate::delivery::attempt::{Outcome, Reply, refusal};
use crate::delivery::envelope::{Body, Event};
use crate::delivery::letter::Letter;
use crate::delivery::transport::block_on;
use crate::id::{self, Id};
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::{Error, Result, code};
use crate::postgres::process;
use crate::targets::{Readiness, Targets};
use serde_json::json;

sql_functions! {
    fn send_test(revision: i32, envelope: bool, event_id: Id, delivery_id: Id, data: Text, r#type: Option<Text>, schema_version: Option<Text>) -> Result<Jsonb> {
        let (kind, schema_version) = (r#type.as_deref().unwrap_or("webhook.test"), schema_version.as_deref().unwrap_or("1"));
        let created_unix_micros = id::unix_micros(&event_id).expect("an id of ours");
        let body = Body::new(&Event { id: &event_id, kind, schema_version, created_unix_micros, state_version: None, data: &data });
        let outcome = match Targets::default().load(vec![revision]).pop().expect("an endpoint has its revision").1 {
            Readiness::Ready(target) => process::interruptibly(move || {
                block_on(target.send(&[Letter { event_id: &event_id, delivery_id: &delivery_id, body: &body, has_envelope: envelope }]))
            })?,
            Readiness::Refused(reason) => Outcome::Refused(reason),
            Readiness::Locked(problem) => return Err(Error::new(code::WRONG_STATE, problem).hint("The view webhooks.health says how to fix this.")),
        };
        let result = match outcome {
            Outcome::Attempted(attempt) if attempt.reply == Reply::Unresolved => json!({ "attempted": false, "error": attempt.error }),
            Outcome::Attempted(attempt) => json!({
                "attempted": true,
                "duration_ms": attempt.duration.as_millis(),
                "http_status": attempt.status(),
                "error": attempt.error,
                "excerpt": attempt.excerpt,
            }),
            Outcome::Refused(reason) => json!({ "attempted": false, "error": reason }),
            Outcome::Postponed(why) => json!({ "attempted": false, "error": refusal(&why) }),
            Outcome::Deferred => return Err(Error::new(code::INSUFFICIENT_RESOURCES, "could not open a connection: out of descriptors or threads")),
        };
        Ok(Jsonb::of(&result))
    }
}

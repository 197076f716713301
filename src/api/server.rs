//! What SQL needs to know of this server.

use crate::delivery::transport::trust;
use crate::outbox::wakeup;
use crate::postgres::catalog;
use crate::postgres::datum::Jsonb;
use crate::postgres::error::Result;
use crate::{board, settings};

sql_functions! {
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

    fn warn_unless_preloaded() -> Result<()> {
        wakeup::warn_unless_preloaded();
        Ok(())
    }
}

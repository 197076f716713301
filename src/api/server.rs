//! What SQL needs to know of this server.

use crate::delivery::transport::trust;
use crate::outbox::wakeup;
use crate::postgres::catalog;
use crate::postgres::datum::Jsonb;
use crate::postgres::error::Result;
use crate::{board, settings};

sql_functions! {
    fn server_status() -> Result<Jsonb> {
        let mut status = serde_json::json!(board::status(catalog::current_database()));
        status["preloaded"] = board::exists().into();
        status["ca_problem"] = settings::ca_file().and_then(|path| trust::read_ca_file(&path).err()).into();
        Ok(Jsonb::of(&status))
    }

    fn endpoint_waits_for(endpoint: i32) -> Result<Option<String>> {
        Ok(board::waits_for(catalog::current_database(), endpoint).map(str::to_owned))
    }

    fn keep_events_seconds() -> Result<i32> {
        Ok(settings::KEEP_EVENTS.get())
    }

    fn warn_unless_preloaded() -> Result<()> {
        wakeup::warn_unless_preloaded();
        Ok(())
    }
}

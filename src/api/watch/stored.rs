//! Reading and mending the definitions that triggers hold.

use crate::capture::{self, definition, subscribers::layout};
use crate::postgres::Oid;
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::ddl::Command;
use crate::postgres::error::Result;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Table(definition::Definition),
    Subscribers(layout::Definition),
}

sql_functions! {
    fn watch_problem(trigger: Oid) -> Result<Option<String>> {
        capture::problem(trigger)
    }

    /// Null unless the argument is one that we wrote.
    fn describe_watch(definition: Text) -> Result<Option<Jsonb>> {
        let stored = serde_json::from_str::<Stored>(&definition).ok();
        Ok(stored.map(|stored| Jsonb::of(&stored)).filter(|json| !json.0.contains("\\u0000")))
    }

    fn watch_after(definition: String, command: Command) -> Result<String> {
        let (Command::RenameColumn { old, new }, Ok(mut stored)) = (command, serde_json::from_str(&definition)) else {
            return Ok(definition);
        };
        match &mut stored {
            Stored::Table(watch) => watch.follow_rename(&old, &new),
            Stored::Subscribers(watch) => watch.follow_rename(&old, &new),
        }
        Ok(Jsonb::of(&stored).0)
    }
}

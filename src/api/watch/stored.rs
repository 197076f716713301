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

    /// A watch may be newer than the migration's snapshot.
    fn follow_rename(relation: Oid, command: Command) -> Result<()> {
        if let Command::RenameColumn { old, new } = command {
            query!("follow_rename").latest_rows(&[&relation, &old, &new], |_| ());
        }
        Ok(())
    }

    fn renamed_in_watch(definition: String, old: Text, new: Text) -> Result<String> {
        let Ok(mut stored) = serde_json::from_str(&definition) else { return Ok(definition) };
        match &mut stored {
            Stored::Table(watch) => watch.follow_rename(&old, &new),
            Stored::Subscribers(watch) => watch.follow_rename(&old, &new),
        }
        Ok(Jsonb::of(&stored).0)
    }
}

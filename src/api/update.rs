//! Carrying users' grants over from the last release, in an update and in a restore.

use crate::postgres::ddl::Statement;
use crate::postgres::error::Result;
use crate::postgres::extension;
use crate::postgres::privilege::as_extension;
use crate::postgres::spi::Plan;

sql_functions! {
    fn run_outside_extension(statement: String) -> Result<()> {
        extension::outside_script(|| Plan::new(&statement, Vec::new()).rows(&[], |_| ()));
        Ok(())
    }
}

event_trigger_function!(extend_signatures);

/// A dump's grants name a function by the parameters that it had then.
fn extend_signatures(statement: Statement) -> Result<()> {
    statement.extend_signatures(|name, types| {
        as_extension(|| query!("added_parameters").rows(&[&name, &types.to_vec()], |row| row.next()))
    });
    Ok(())
}

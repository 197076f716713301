//! What the catalog of event types needs.

use crate::postgres::datum::Text;
use crate::postgres::error::Result;
use crate::routing::event_type::fold;

sql_functions! {
    /// Swapping two letters is one edit, and changing their case is none.
    fn edit_distance(first: Text, second: Text) -> Result<i32> {
        Ok(strsim::osa_distance(&fold(&first), &fold(&second)) as i32)
    }
}

//! Two methods of `Db`, as the free functions that `retention` calls.

use webhooks_e2e::{Db, SqlError};

#[track_caller]
pub fn assert_refuses(db: &Db, call: &str, parameter: &str, rule: &str) -> SqlError {
    db.assert_refuses(call, parameter, rule)
}

#[track_caller]
pub fn call(db: &Db, call: &str) -> String {
    db.call(call)
}

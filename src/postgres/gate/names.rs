//! The gate knows our schemas and the clients' role by name. Under another, a client would need no token.

use super::{CLIENT, INTERNAL_SCHEMA, PUBLIC_SCHEMA};
use crate::postgres::error::{Error, Result, code};
use crate::postgres::{catalog, transaction};
use pgrx::pg_sys::{self, Oid};
use std::ffi::CStr;

/// Runs just after any object was altered, while lookups still find it as it was.
pub fn refuse_rename(class: Oid, object: Oid) -> Result<()> {
    let (kind, names): (_, &[&CStr]) = match class {
        pg_sys::AuthIdRelationId => ("role", &[CLIENT]),
        pg_sys::NamespaceRelationId if catalog::extension().is_some() => ("schema", &[PUBLIC_SCHEMA, INTERNAL_SCHEMA]),
        _ => return Ok(()),
    };
    let find = if class == pg_sys::AuthIdRelationId { pg_sys::get_role_oid } else { pg_sys::get_namespace_oid };
    // SAFETY: we are in a transaction, and a missing name gives no error.
    let is_named = |name: &&CStr| unsafe { find(name.as_ptr(), true) } == object;
    let Some(name) = names.iter().copied().find(is_named) else { return Ok(()) };
    transaction::see_own_changes();
    if is_named(&name) {
        return Ok(());
    }
    Err(Error::new(code::DEPENDENT_OBJECTS, format!("cannot rename {kind} \"{}\"", name.to_string_lossy()))
        .detail("The webhooks extension needs this name to keep accounts apart."))
}

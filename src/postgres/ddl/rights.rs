//! The statements that may take a privilege from a role. Those about roles and `REASSIGN OWNED` fire no event trigger.

use super::name;
use crate::postgres::error::{Result, boundary, preserving};
use crate::postgres::list;
use pgrx::pg_sys::{self, Node, NodeTag, Oid};
use std::sync::OnceLock;

/// Is given the running of the statement, to call once.
type Listener = fn(&dyn Fn()) -> Result<()>;

static LISTENER: OnceLock<Listener> = OnceLock::new();

pub fn listen(listener: Listener) {
    LISTENER.get_or_init(|| listener);
}

/// Whether the current role may do what this one may.
pub fn may_act_as(role: Oid) -> bool {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), role) }
}

/// # Safety
/// `run` runs the statement by a call of Postgres, and has nothing to drop.
pub(in crate::postgres) unsafe fn around(statement: *mut Node, run: impl Fn()) {
    // SAFETY: as the caller promises.
    unsafe {
        match LISTENER.get().filter(|_| may_revoke(statement)) {
            Some(listener) => boundary(|| listener(&|| preserving(&run))),
            None => run(),
        }
    }
}

/// # Safety
/// The statement is as the grammar left it.
unsafe fn may_revoke(statement: *mut Node) -> bool {
    use NodeTag::*;
    // SAFETY: each cast follows the node's tag, and a role's options are `DefElem`s.
    unsafe {
        match (*statement).type_ {
            T_GrantStmt => !(*statement.cast::<pg_sys::GrantStmt>()).is_grant,
            T_AlterRoleStmt => list::cells((*statement.cast::<pg_sys::AlterRoleStmt>()).options)
                .iter()
                .filter_map(|cell| name((*cell.ptr_value.cast::<pg_sys::DefElem>()).defname))
                .any(|option| matches!(&*option, "superuser" | "inherit" | "rolemembers")),
            // Granting a role again can stop its being inherited.
            T_GrantRoleStmt | T_DropRoleStmt | T_ReassignOwnedStmt | T_DropOwnedStmt | T_AlterOwnerStmt => true,
            _ => false,
        }
    }
}

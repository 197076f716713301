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

/// Whether the first role may do what the second may.
pub fn may_act_as(member: Oid, role: Oid) -> bool {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::has_privs_of_role(member, role) }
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
    use pg_sys::ObjectType::*;
    // SAFETY: each cast follows the node's tag, and a role's options are `DefElem`s.
    unsafe {
        let sets = |options, names: &[&str], value: Option<bool>| {
            list::cells(options).iter().map(|cell| cell.ptr_value.cast::<pg_sys::DefElem>()).any(|option| {
                name((*option).defname).is_some_and(|name| names.contains(&&*name))
                    && value.is_none_or(|value| pg_sys::defGetBoolean(option) == value)
            })
        };
        match (*statement).type_ {
            T_GrantStmt => {
                let grant = &*statement.cast::<pg_sys::GrantStmt>();
                let unneeded = [OBJECT_DATABASE, OBJECT_TABLESPACE, OBJECT_LANGUAGE, OBJECT_FDW, OBJECT_LARGEOBJECT];
                !grant.is_grant && !unneeded.contains(&grant.objtype)
            }
            T_AlterRoleStmt => {
                let alter = &*statement.cast::<pg_sys::AlterRoleStmt>();
                sets(alter.options, &["superuser", "inherit"], Some(false))
                    || (alter.action < 0 && sets(alter.options, &["rolemembers"], None))
            }
            // Granting a role again can stop its being inherited.
            #[cfg(not(feature = "pg15"))]
            T_GrantRoleStmt if sets((*statement.cast::<pg_sys::GrantRoleStmt>()).opt, &["inherit"], None) => true,
            T_GrantRoleStmt => !(*statement.cast::<pg_sys::GrantRoleStmt>()).is_grant,
            T_DropRoleStmt | T_ReassignOwnedStmt | T_DropOwnedStmt | T_AlterOwnerStmt => true,
            _ => false,
        }
    }
}

//! What an event trigger is told of a command.

use super::datum::FromSql;
use super::text;
use pgrx::pg_sys::{self, Datum, NodeTag, ObjectType};
use std::ffi::CStr;

/// In SQL a `pg_ddl_command`.
pub enum Command {
    RenameColumn { old: String, new: String },
    Other,
}

impl FromSql<'_> for Command {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller passes a collected command, and its node's tag is checked before the cast.
        unsafe {
            let node = (*datum.cast_mut_ptr::<pg_sys::CollectedCommand>()).parsetree;
            let name = |pointer| text::decode(CStr::from_ptr(pointer).to_bytes()).into_owned();
            match pgrx::is_a(node, NodeTag::T_RenameStmt).then(|| &*node.cast::<pg_sys::RenameStmt>()) {
                Some(rename)
                    if matches!(rename.renameType, ObjectType::OBJECT_COLUMN | ObjectType::OBJECT_ATTRIBUTE) =>
                {
                    Self::RenameColumn { old: name(rename.subname), new: name(rename.newname) }
                }
                _ => Self::Other,
            }
        }
    }
}

//! What an event trigger is told of a command.

pub mod grant;

use super::datum::FromSql;
use super::error::{Error, Result, boundary, code};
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

/// The statement that fired an event trigger, as it was parsed.
#[derive(Clone, Copy)]
pub struct Statement(*mut pg_sys::Node);

impl Statement {
    /// # Safety
    /// `tag` is that of `T`.
    unsafe fn get<T>(&self, tag: NodeTag) -> Option<&T> {
        // SAFETY: the tree outlives the trigger's call, and the tag is checked before the cast.
        unsafe { pgrx::is_a(self.0, tag).then(|| &*self.0.cast::<T>()) }
    }
}

/// # Safety
/// `call` is the running call.
pub unsafe fn fire(call: pg_sys::FunctionCallInfo, body: fn(Statement) -> Result<()>) -> Datum {
    boundary(|| {
        // SAFETY: the context is checked before it is cast.
        let tree = unsafe {
            let context = (*call).context;
            pgrx::is_a(context, NodeTag::T_EventTriggerData)
                .then(|| (*context.cast::<pg_sys::EventTriggerData>()).parsetree)
        };
        let tree = tree.ok_or_else(|| Error::new(code::WRONG_STATE, "this function runs only as an event trigger"))?;
        body(Statement(tree)).map(|()| Datum::null())
    })
}

/// The parts of a qualified name.
///
/// # Safety
/// `names` is a list of `String` nodes.
unsafe fn name_parts(names: *const pg_sys::List) -> Vec<String> {
    // SAFETY: as the caller promises.
    let part = |cell: &pg_sys::ListCell| unsafe { CStr::from_ptr((*cell.ptr_value.cast::<pg_sys::String>()).sval) };
    // SAFETY: as the caller promises.
    unsafe { super::list::cells(names) }.iter().map(|cell| text::decode(part(cell).to_bytes()).into_owned()).collect()
}

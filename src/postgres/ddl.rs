//! What an event trigger is told of a command.

pub mod access;
mod grant;
pub mod partition;
mod reach;
pub mod rights;
mod scope;

pub use reach::Reach;
pub use scope::{Effect, Scope};

use super::datum::FromSql;
use super::error::{Error, Result, boundary, code};
use super::text;
use pgrx::pg_sys::{self, Datum, NodeTag, Oid};
use std::ffi::CStr;

/// In SQL a `pg_ddl_command`.
pub struct Command(pub Option<Statement>);

impl FromSql<'_> for Command {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller passes a collected command, whose tree is null or a statement.
        let tree = unsafe { (*datum.cast_mut_ptr::<pg_sys::CollectedCommand>()).parsetree };
        Self((!tree.is_null()).then_some(Statement(tree)))
    }
}

/// The statement that fired an event trigger, as it was parsed.
#[derive(Clone, Copy)]
pub struct Statement(*mut pg_sys::Node);

impl Statement {
    /// The same at the statement's start and at its end, and for no other that is running.
    pub fn id(self) -> usize {
        self.0.addr()
    }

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

/// # Safety
/// `pointer` is null or a C string.
unsafe fn name(pointer: *const std::ffi::c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!pointer.is_null()).then(|| text::decode(unsafe { CStr::from_ptr(pointer) }.to_bytes()).into_owned())
}

/// The parts of a qualified name.
///
/// # Safety
/// `names` is a list of `String` nodes.
unsafe fn name_parts(names: *const pg_sys::List) -> Vec<String> {
    // SAFETY: as the caller promises.
    unsafe {
        super::list::cells(names)
            .iter()
            .filter_map(|cell| name((*cell.ptr_value.cast::<pg_sys::String>()).sval))
            .collect()
    }
}

/// It takes no lock, which would have to be upgraded.
fn find(relation: &pg_sys::RangeVar) -> Option<Oid> {
    let (lock, flags) = (pg_sys::NoLock as pg_sys::LOCKMODE, pg_sys::RVROption::RVR_MISSING_OK);
    // SAFETY: we are in a transaction.
    let oid = unsafe { pg_sys::RangeVarGetRelidExtended(relation, lock, flags, None, std::ptr::null_mut()) };
    (oid != pg_sys::InvalidOid).then_some(oid)
}

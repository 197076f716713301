//! Changing which functions a `GRANT` or `REVOKE` names, before it runs.

use super::{Statement, name_parts};
use crate::postgres::list;
use pgrx::pg_sys::{self, NodeTag, ObjectType, Oid};

impl Statement {
    /// Appends parameters to each signature in the schema `webhooks`. `added` gets the function's name and types.
    pub fn extend_signatures(self, added: impl Fn(&str, &[Oid]) -> Vec<Oid>) {
        // SAFETY: a grant on functions lists `ObjectWithArgs`, whose arguments are `TypeName`s. Postgres
        // runs a statement on a copy of a cached tree, and the new nodes live as long as that.
        unsafe {
            let Some(grant) = self.get::<pg_sys::GrantStmt>(NodeTag::T_GrantStmt).filter(|grant| {
                grant.targtype == pg_sys::GrantTargetType::ACL_TARGET_OBJECT
                    && matches!(grant.objtype, ObjectType::OBJECT_FUNCTION | ObjectType::OBJECT_ROUTINE)
            }) else {
                return;
            };
            for cell in list::cells(grant.objects) {
                let function = &mut *cell.ptr_value.cast::<pg_sys::ObjectWithArgs>();
                let parts = name_parts(function.objname);
                if function.args_unspecified || parts.len() != 2 || parts[0] != "webhooks" {
                    continue;
                }
                let look_up = |cell: &pg_sys::ListCell| {
                    pg_sys::LookupTypeNameOid(std::ptr::null_mut(), cell.ptr_value.cast(), true)
                };
                let types: Vec<_> = list::cells(function.objargs).iter().map(look_up).collect();
                for added in added(&parts[1], &types) {
                    let caller = pg_sys::MemoryContextSwitchTo(pg_sys::GetMemoryChunkContext(self.0.cast()));
                    function.objargs = pg_sys::lappend(function.objargs, pg_sys::makeTypeNameFromOid(added, -1).cast());
                    function.objfuncargs = std::ptr::null_mut();
                    pg_sys::MemoryContextSwitchTo(caller);
                }
            }
        }
    }
}

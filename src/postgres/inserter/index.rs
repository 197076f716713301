//! One index of a table that we insert into. A DBA may have added it, and it may be of any kind.

use super::LOCK;
use crate::postgres::error::preserving;
use pgrx::pg_sys::{self, Datum, Oid};

const MAX_KEYS: usize = pg_sys::INDEX_MAX_KEYS as usize;

pub struct Index {
    oid: Oid,
    info: *mut pg_sys::IndexInfo,
    predicate: *mut pg_sys::ExprState,
}

impl Index {
    pub unsafe fn new(oid: Oid, executor: *mut pg_sys::EState) -> Self {
        // SAFETY: the caller has the table locked, and is in the executor state's context.
        unsafe {
            let index = pg_sys::index_open(oid, LOCK);
            let info = pg_sys::BuildIndexInfo(index);
            pg_sys::index_close(index, LOCK);
            (*info).ii_ExpressionsState = pg_sys::ExecPrepareExprList((*info).ii_Expressions, executor);
            Self { oid, info, predicate: pg_sys::ExecPrepareQual((*info).ii_Predicate, executor) }
        }
    }

    /// An index that is being built concurrently takes rows only from its second phase on.
    pub fn is_ready(&self) -> bool {
        // SAFETY: the description lives as long as the executor state.
        unsafe { (*self.info).ii_ReadyForInserts }
    }

    pub fn is_exclusion(&self) -> bool {
        // SAFETY: as above.
        unsafe { !(*self.info).ii_ExclusionOps.is_null() }
    }

    pub unsafe fn covers_row(&self, expressions: *mut pg_sys::ExprContext) -> bool {
        let (predicate, mut null) = (self.predicate, false);
        // SAFETY: this is `ExecQual`, and the context's scan tuple is the new row.
        unsafe {
            let Some(evaluate) = predicate.as_ref().and_then(|predicate| predicate.evalfunc) else { return true };
            preserving(|| evaluate(predicate, expressions, &mut null)).value() != 0
        }
    }

    pub unsafe fn insert(
        &self,
        table: pg_sys::Relation,
        slot: *mut pg_sys::TupleTableSlot,
        executor: *mut pg_sys::EState,
    ) {
        use pg_sys::IndexUniqueCheck::{UNIQUE_CHECK_NO, UNIQUE_CHECK_YES};
        let (mut keys, mut nulls) = ([Datum::null(); MAX_KEYS], [false; MAX_KEYS]);
        // SAFETY: the slot holds the row just inserted, and the arrays fit any index.
        unsafe {
            let index = pg_sys::index_open(self.oid, LOCK);
            let check = if (*self.info).ii_Unique { UNIQUE_CHECK_YES } else { UNIQUE_CHECK_NO };
            pg_sys::FormIndexDatum(self.info, slot, executor, keys.as_mut_ptr(), nulls.as_mut_ptr());
            // What GIN, GiST and BRIN cache here is good for one statement only, so it goes with the row.
            ((*self.info).ii_AmCache, (*self.info).ii_Context) = (std::ptr::null_mut(), pg_sys::CurrentMemoryContext);
            pg_sys::index_insert(
                index,
                keys.as_mut_ptr(),
                nulls.as_mut_ptr(),
                &raw mut (*slot).tts_tid,
                table,
                check,
                false,
                self.info,
            );
            #[cfg(not(any(feature = "pg15", feature = "pg16")))]
            if !(*self.info).ii_AmCache.is_null() {
                pg_sys::index_insert_cleanup(index, self.info);
            }
            // The lock is kept, since taking it again for the next row is then nearly free.
            pg_sys::index_close(index, pg_sys::NoLock as pg_sys::LOCKMODE);
        }
    }
}

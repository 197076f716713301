//! Inserts a row into one of our tables without the executor, whose start-up would cost several
//! times the insert. It fires no trigger and checks no privilege, default or constraint but
//! uniqueness, so these tables have none that matters here.

use super::datum::{ToSql, split};
use super::invalidation::Freshness;
use super::{catalog, spi::Parameters};
use pgrx::pg_sys::{self, Datum, Oid};
use std::cell::RefCell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;

const LOCK: pg_sys::LOCKMODE = pg_sys::RowExclusiveLock as pg_sys::LOCKMODE;
const MAX_KEYS: usize = pg_sys::INDEX_MAX_KEYS as usize;

pub struct Table {
    name: &'static CStr,
    /// Not dropped at exit, when Postgres's memory may be gone.
    prepared: ManuallyDrop<RefCell<Option<Prepared>>>,
}

/// What the executor would build for each statement.
struct Prepared {
    oid: Oid,
    freshness: Freshness,
    /// Owns the memory of everything below.
    executor: *mut pg_sys::EState,
    expressions: *mut pg_sys::ExprContext,
    slot: *mut pg_sys::TupleTableSlot,
    types: Vec<Oid>,
    indexes: Vec<Index>,
}

struct Index {
    oid: Oid,
    info: *mut pg_sys::IndexInfo,
    predicate: *mut pg_sys::ExprState,
}

impl Table {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, prepared: ManuallyDrop::new(RefCell::new(None)) }
    }

    /// Takes a value for every column, in the table's order.
    pub fn insert(&self, values: Parameters) {
        let mut cached = self.prepared.borrow_mut();
        // SAFETY: we are in a transaction. Taking the lock reports any change to the table, and
        // keeps out further ones, so what was prepared is right when it is used.
        unsafe {
            pg_sys::PreventCommandIfReadOnly(c"webhooks.emit()".as_ptr());
            pg_sys::PreventCommandIfParallelMode(c"webhooks.emit()".as_ptr());
            if let Some(prepared) = &*cached {
                pg_sys::LockRelationOid(prepared.oid, LOCK);
            }
            cached.take_if(|prepared| !prepared.freshness.is_fresh());
            let prepared = cached.get_or_insert_with(|| Prepared::new(catalog::internal_relation(self.name)));
            assert!(
                values.iter().map(|value| value.type_oid()).eq(prepared.types.iter().copied()),
                "the installed schema does not match the library"
            );
            prepared.insert(values);
        }
    }
}

impl Prepared {
    unsafe fn new(oid: Oid) -> Self {
        // SAFETY: all is allocated in the executor state, which an error frees with the caller's
        // context, and which outlives that context only once it is complete.
        unsafe {
            let table = pg_sys::table_open(oid, LOCK);
            let freshness = Freshness::default();
            freshness.depend_on(oid);
            let executor = pg_sys::CreateExecutorState();
            let caller = pg_sys::MemoryContextSwitchTo((*executor).es_query_cxt);
            let descriptor = pg_sys::CreateTupleDescCopy((*table).rd_att);
            let slot = pg_sys::MakeSingleTupleTableSlot(descriptor, &raw const pg_sys::TTSOpsVirtual);
            let expressions = pg_sys::MakePerTupleExprContext(executor);
            (*expressions).ecxt_scantuple = slot;
            let list = pg_sys::RelationGetIndexList(table);
            let indexes =
                (0..(*list).length as usize).map(|at| Index::new((*(*list).elements.add(at)).oid_value, executor));
            let indexes = indexes.filter(|index| (*index.info).ii_ReadyForInserts).collect();
            let types = (1..=(*descriptor).natts).map(|number| pg_sys::SPI_gettypeid(descriptor, number)).collect();
            pg_sys::MemoryContextSwitchTo(caller);
            pg_sys::table_close(table, pg_sys::NoLock as pg_sys::LOCKMODE);
            pg_sys::MemoryContextSetParent((*executor).es_query_cxt, pg_sys::CacheMemoryContext);
            Self { oid, freshness, executor, expressions, slot, types, indexes }
        }
    }

    /// # Safety
    /// The table is locked and unchanged, and the values have its types.
    unsafe fn insert(&self, values: &[&dyn ToSql]) {
        // SAFETY: the slot has one entry for each value. They live in the scratch context, which
        // is reset only after the slot is done with.
        unsafe {
            let scratch = (*self.expressions).ecxt_per_tuple_memory;
            let caller = pg_sys::MemoryContextSwitchTo(scratch);
            let slot = &mut *self.slot;
            for (at, value) in values.iter().enumerate() {
                (*slot.tts_values.add(at), *slot.tts_isnull.add(at)) = split(value.to_datum());
            }
            // This says that the slot is full and owns its values, which spares a copy of them.
            slot.tts_flags = (pg_sys::TTS_FLAG_FIXED | pg_sys::TTS_FLAG_SHOULDFREE) as u16;
            slot.tts_nvalid = values.len() as i16;
            let table = pg_sys::RelationIdGetRelation(self.oid);
            pg_sys::simple_table_tuple_insert(table, self.slot);
            for index in self.indexes.iter().filter(|index| index.covers_row(self.expressions)) {
                index.insert(table, self.slot, self.executor);
            }
            pg_sys::RelationClose(table);
            pg_sys::MemoryContextSwitchTo(caller);
            pg_sys::MemoryContextReset(scratch);
        }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: nothing else points into the executor state.
        unsafe { pg_sys::FreeExecutorState(self.executor) }
    }
}

impl Index {
    unsafe fn new(oid: Oid, executor: *mut pg_sys::EState) -> Self {
        // SAFETY: the caller has the table locked, and is in the executor state's context.
        unsafe {
            let index = pg_sys::index_open(oid, LOCK);
            let info = pg_sys::BuildIndexInfo(index);
            pg_sys::index_close(index, LOCK);
            Self { oid, info, predicate: pg_sys::ExecPrepareQual((*info).ii_Predicate, executor) }
        }
    }

    unsafe fn covers_row(&self, expressions: *mut pg_sys::ExprContext) -> bool {
        let (predicate, mut null) = (self.predicate, false);
        // SAFETY: this is `ExecQual`, and the context's scan tuple is the new row.
        unsafe {
            let Some(evaluate) = predicate.as_ref().and_then(|predicate| predicate.evalfunc) else { return true };
            super::error::preserving(|| evaluate(predicate, expressions, &mut null)).value() != 0
        }
    }

    unsafe fn insert(&self, table: pg_sys::Relation, slot: *mut pg_sys::TupleTableSlot, executor: *mut pg_sys::EState) {
        use pg_sys::IndexUniqueCheck::{UNIQUE_CHECK_NO, UNIQUE_CHECK_YES};
        let (mut keys, mut nulls) = ([Datum::null(); MAX_KEYS], [false; MAX_KEYS]);
        // SAFETY: the slot holds the row just inserted, and the arrays fit any index.
        unsafe {
            let index = pg_sys::index_open(self.oid, LOCK);
            let check = if (*self.info).ii_Unique { UNIQUE_CHECK_YES } else { UNIQUE_CHECK_NO };
            pg_sys::FormIndexDatum(self.info, slot, executor, keys.as_mut_ptr(), nulls.as_mut_ptr());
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
            // The lock is kept, since taking it again for the next row is then nearly free.
            pg_sys::index_close(index, pg_sys::NoLock as pg_sys::LOCKMODE);
        }
    }
}

//! Inserts rows into one of our tables without the executor, whose start-up would cost several
//! times the insert. It fires no trigger and checks no privilege, default or constraint but
//! uniqueness, so these tables have none that matters here.

use super::catalog;
use super::datum::{ToSql, split};
use super::error::preserving;
use super::invalidation::Freshness;
use super::spi::{Parameters, Tuples, column_types};
use pgrx::pg_sys::{self, Datum, Oid};
use std::cell::RefCell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;

const LOCK: pg_sys::LOCKMODE = pg_sys::RowExclusiveLock as pg_sys::LOCKMODE;
const MAX_KEYS: usize = pg_sys::INDEX_MAX_KEYS as usize;

pub struct Inserter {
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

impl Inserter {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, prepared: ManuallyDrop::new(RefCell::new(None)) }
    }

    /// Takes a value for every column, in the table's order.
    pub fn insert(&self, values: Parameters) {
        // SAFETY: `open` has locked the table and checked the types.
        self.open(values.iter().map(|value| value.type_oid()), |prepared| unsafe { prepared.insert(values) });
    }

    /// Like `INSERT ... SELECT`, but with one WAL record for each page, as `COPY` writes.
    pub fn insert_all(&self, Tuples(descriptor, tuples): Tuples) {
        if !tuples.is_empty() {
            // SAFETY: a result with rows has a descriptor, and `open` checks it against the table.
            unsafe { self.open(column_types(descriptor).into_iter(), |prepared| prepared.insert_all(tuples)) };
        }
    }

    fn open(&self, types: impl Iterator<Item = Oid>, insert: impl FnOnce(&Prepared)) {
        let mut cached = self.prepared.borrow_mut();
        // SAFETY: we are in a transaction. Taking the lock reports any change to the table, and
        // keeps out further ones, so what was prepared is right when it is used.
        let prepared = unsafe {
            pg_sys::PreventCommandIfReadOnly(c"webhooks.emit()".as_ptr());
            pg_sys::PreventCommandIfParallelMode(c"webhooks.emit()".as_ptr());
            if let Some(prepared) = &*cached {
                pg_sys::LockRelationOid(prepared.oid, LOCK);
            }
            cached.take_if(|prepared| !prepared.freshness.is_fresh());
            cached.get_or_insert_with(|| Prepared::new(catalog::internal_relation(self.name)))
        };
        assert!(types.eq(prepared.types.iter().copied()), "the installed schema does not match the library");
        insert(prepared);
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
            let list = pg_sys::RelationGetIndexList(table);
            let indexes =
                (0..(*list).length as usize).map(|at| Index::new((*(*list).elements.add(at)).oid_value, executor));
            let indexes = indexes.filter(|index| (*index.info).ii_ReadyForInserts).collect();
            let types = column_types(descriptor);
            pg_sys::MemoryContextSwitchTo(caller);
            pg_sys::table_close(table, pg_sys::NoLock as pg_sys::LOCKMODE);
            pg_sys::MemoryContextSetParent((*executor).es_query_cxt, pg_sys::CacheMemoryContext);
            Self { oid, freshness, executor, expressions, slot, types, indexes }
        }
    }

    /// # Safety
    /// The table is locked and unchanged, and the values have its types.
    unsafe fn insert(&self, values: &[&dyn ToSql]) {
        // SAFETY: the slot has one entry for each value, and is not read after they are freed.
        unsafe {
            self.write(|table| {
                let slot = &mut *self.slot;
                for (at, value) in values.iter().enumerate() {
                    (*slot.tts_values.add(at), *slot.tts_isnull.add(at)) = split(value.to_datum());
                }
                // This says that the slot is full and owns its values, which spares a copy of them.
                slot.tts_flags = (pg_sys::TTS_FLAG_FIXED | pg_sys::TTS_FLAG_SHOULDFREE) as u16;
                slot.tts_nvalid = values.len() as i16;
                pg_sys::simple_table_tuple_insert(table, self.slot);
                self.insert_into_indexes(table, &[self.slot]);
            });
        }
    }

    /// # Safety
    /// As for `insert`.
    unsafe fn insert_all(&self, tuples: &[pg_sys::HeapTuple]) {
        const BATCH: usize = 128;
        // SAFETY: the slots and their copies of the tuples are freed with the scratch memory. Our
        // descriptor is not reference-counted, so they hold nothing else.
        unsafe {
            self.write(|table| {
                let new_slot = |_| {
                    pg_sys::MakeSingleTupleTableSlot(
                        (*self.slot).tts_tupleDescriptor,
                        &raw const pg_sys::TTSOpsHeapTuple,
                    )
                };
                let mut slots: Vec<_> = (0..tuples.len().min(BATCH)).map(new_slot).collect();
                let insert = (*(*table).rd_tableam).multi_insert.expect("every table access method has it");
                let command = pg_sys::GetCurrentCommandId(true);
                for batch in tuples.chunks(BATCH) {
                    for (tuple, slot) in batch.iter().zip(&slots) {
                        pg_sys::ExecStoreHeapTuple(*tuple, *slot, false);
                    }
                    preserving(|| {
                        insert(table, slots.as_mut_ptr(), batch.len() as i32, command, 0, std::ptr::null_mut())
                    });
                    self.insert_into_indexes(table, &slots[..batch.len()]);
                }
            });
        }
    }

    /// Runs `work` with the table open, and frees what it allocates.
    unsafe fn write(&self, work: impl FnOnce(pg_sys::Relation)) {
        // SAFETY: the caller holds the table's lock.
        unsafe {
            let scratch = (*self.expressions).ecxt_per_tuple_memory;
            let caller = pg_sys::MemoryContextSwitchTo(scratch);
            let table = pg_sys::RelationIdGetRelation(self.oid);
            work(table);
            pg_sys::RelationClose(table);
            pg_sys::MemoryContextSwitchTo(caller);
            pg_sys::MemoryContextReset(scratch);
        }
    }

    unsafe fn insert_into_indexes(&self, table: pg_sys::Relation, slots: &[*mut pg_sys::TupleTableSlot]) {
        for index in &self.indexes {
            for &slot in slots {
                // SAFETY: the caller has just inserted the slot's row.
                unsafe {
                    (*self.expressions).ecxt_scantuple = slot;
                    if index.covers_row(self.expressions) {
                        index.insert(table, slot, self.executor);
                    }
                }
            }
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
            preserving(|| evaluate(predicate, expressions, &mut null)).value() != 0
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

//! Inserts rows into one of our tables without the executor, whose start-up would cost several
//! times the insert. It fires no trigger and checks no privilege, default or constraint but
//! uniqueness, so these tables have none that matters here.

mod index;

use super::datum::{ToSql, split};
use super::error::preserving;
use super::invalidation::Freshness;
use super::privilege::as_extension;
use super::spi::{Parameters, Tuples, column_types};
use super::{catalog, list};
use index::Index;
use pgrx::pg_sys::{self, Oid};
use std::cell::RefCell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;

const LOCK: pg_sys::LOCKMODE = pg_sys::RowExclusiveLock as pg_sys::LOCKMODE;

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
    /// How many columns it takes to reach the last that must not be null.
    required: usize,
    indexes: Vec<Index>,
}

impl Inserter {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, prepared: ManuallyDrop::new(RefCell::new(None)) }
    }

    /// Takes values in the table's order. Further columns, as a later version may have added, stay null.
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

    fn open(&self, types: impl ExactSizeIterator<Item = Oid>, insert: impl FnOnce(&Prepared)) {
        let mut cached = self.prepared.borrow_mut();
        // SAFETY: we are in a transaction. Taking the lock reports any change to the table, and
        // keeps out further ones, so what was prepared is right when it is used.
        let prepared = unsafe {
            if let Some(prepared) = &*cached {
                pg_sys::LockRelationOid(prepared.oid, LOCK);
            }
            cached.take_if(|prepared| !prepared.freshness.is_fresh());
            cached.get_or_insert_with(|| Prepared::new(catalog::internal_relation(self.name)))
        };
        let count = types.len();
        if count < prepared.required || !types.eq(prepared.types.iter().copied().take(count)) {
            pgrx::ereport!(
                ERROR,
                pgrx::PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("table webhooks_internal.{} does not match the loaded library", self.name.to_string_lossy()),
                "The table was altered, or the extension was upgraded with no restart."
            );
        }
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
            // With its defaults, since readers see those in the columns that a short tuple lacks, and so must indexes.
            let descriptor = pg_sys::CreateTupleDescCopyConstr((*table).rd_att);
            let slot = pg_sys::MakeSingleTupleTableSlot(descriptor, &raw const pg_sys::TTSOpsVirtual);
            let expressions = pg_sys::MakePerTupleExprContext(executor);
            let index_oids = list::cells(pg_sys::RelationGetIndexList(table)).iter().map(|cell| cell.oid_value);
            let indexes = index_oids.inspect(|oid| freshness.depend_on(*oid)).map(|oid| Index::new(oid, executor));
            // The writer need not have the right to an index's functions, which is checked here.
            let indexes = as_extension(|| indexes.filter(Index::is_ready).collect());
            let types = column_types(descriptor);
            (*slot).tts_isnull.write_bytes(1, types.len());
            let columns = ManuallyDrop::new(pgrx::PgTupleDesc::from_pg_unchecked(descriptor));
            let required =
                (1..).zip(columns.iter()).filter(|(_, column)| column.attnotnull).last().map_or(0, |(count, _)| count);
            pg_sys::MemoryContextSwitchTo(caller);
            pg_sys::table_close(table, pg_sys::NoLock as pg_sys::LOCKMODE);
            pg_sys::MemoryContextSetParent((*executor).es_query_cxt, pg_sys::CacheMemoryContext);
            Self { oid, freshness, executor, expressions, slot, types, required, indexes }
        }
    }

    /// # Safety
    /// The table is locked and unchanged, and the values have its types.
    unsafe fn insert(&self, values: &[&dyn ToSql]) {
        // SAFETY: the slot has an entry for each value, and is not read after they are freed.
        unsafe {
            self.write(|table| {
                let slot = &mut *self.slot;
                for (at, value) in values.iter().enumerate() {
                    (*slot.tts_values.add(at), *slot.tts_isnull.add(at)) = split(value.to_datum());
                }
                // This says that the slot is full and owns its values, which spares a copy of them.
                slot.tts_flags = (pg_sys::TTS_FLAG_FIXED | pg_sys::TTS_FLAG_SHOULDFREE) as u16;
                slot.tts_nvalid = self.types.len() as i16;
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

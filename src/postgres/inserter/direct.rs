//! Writing straight to a table's and its indexes' access methods.

use super::LOCK;
use super::index::Index;
use crate::postgres::datum::{Ctid, split};
use crate::postgres::error::preserving;
use crate::postgres::invalidation::Freshness;
use crate::postgres::list;
use crate::postgres::privilege::as_extension;
use crate::postgres::spi::{Parameters, column_types};
use crate::postgres::unguarded as c;
use pgrx::pg_sys::{self, Oid};
use std::cell::{Cell, RefMut};
use std::ffi::CStr;
use std::ptr::null_mut;

const BATCH_ROWS: usize = 128;

/// What the executor would build for each statement.
pub struct Direct {
    oid: Oid,
    /// Owns the memory of everything below.
    executor: *mut pg_sys::EState,
    expressions: *mut pg_sys::ExprContext,
    target: *mut pg_sys::ResultRelInfo,
    descriptor: pg_sys::TupleDesc,
    /// As many as the largest batch has needed.
    slots: Vec<*mut pg_sys::TupleTableSlot>,
    /// Of the columns that get values.
    types: Vec<Oid>,
    indexes: Vec<Index>,
    /// The transaction or savepoint that last wrote, and so still holds the locks if it is the current one.
    last_writer: Cell<Option<u64>>,
}

/// Rows that wait to be written together.
pub struct Batch<'a> {
    direct: RefMut<'a, Direct>,
    count: usize,
}

/// Whether an `INSERT` into these first columns would do no more than check and store them, and null in the rest.
///
/// # Safety
/// The table is open.
unsafe fn is_plain(table: &pg_sys::RelationData, names: &[&CStr]) -> bool {
    // SAFETY: as the caller promises.
    let (class, columns) = unsafe { (&*table.rd_rel, pgrx::PgTupleDesc::from_pg_unchecked(table.rd_att)) };
    let fits = |(at, column): (usize, &pg_sys::FormData_pg_attribute)| match names.get(at) {
        // SAFETY: a name ends in NUL.
        Some(name) => column.attgenerated == 0 && *name == unsafe { CStr::from_ptr(column.attname.data.as_ptr()) },
        None => column.attisdropped || !(column.atthasdef || column.atthasmissing || column.attidentity != 0),
    };
    class.relkind as u8 == pg_sys::RELKIND_RELATION
        && class.relam == pg_sys::HEAP_TABLE_AM_OID
        && !class.relispartition
        && table.trigdesc.is_null()
        && table.rd_rules.is_null()
        && columns.iter().enumerate().all(fits)
}

/// `ExecConstraints` would do this for the first row. But an error there leaves the array half filled,
/// and the next row would follow its wild pointers.
///
/// # Safety
/// The target's table is open, and we are in the executor state's context.
unsafe fn prepare_checks(target: &mut pg_sys::ResultRelInfo, executor: *mut pg_sys::EState) {
    #[cfg(not(feature = "pg18"))]
    let states = &mut target.ri_ConstraintExprs;
    #[cfg(feature = "pg18")]
    let states = &mut target.ri_CheckConstraintExprs;
    // SAFETY: as the caller promises. The checks are looked up afresh, since preparing one can rebuild the table's description.
    unsafe {
        let constraints = || (*(*target.ri_RelationDesc).rd_att).constr;
        let count = constraints().as_ref().map_or(0, |constraints| usize::from(constraints.num_check));
        *states = pg_sys::palloc0(count * size_of::<*mut pg_sys::ExprState>()).cast();
        for at in 0..count {
            let check = *(*constraints()).check.add(at);
            #[cfg(feature = "pg18")]
            if !check.ccenforced {
                continue;
            }
            *states.add(at) = pg_sys::ExecPrepareExpr(pg_sys::stringToNode(check.ccbin).cast(), executor);
        }
    }
}

impl Direct {
    /// `None` if the table needs the executor. The caller has locked it.
    pub fn new(oid: Oid, names: &[&CStr], freshness: &Freshness) -> Option<Self> {
        // SAFETY: all is allocated in the executor state, which an error frees with the caller's
        // context, and which outlives that context only once it is complete.
        unsafe {
            let table = pg_sys::table_open(oid, LOCK);
            let direct = is_plain(&*table, names).then(|| {
                let executor = pg_sys::CreateExecutorState();
                let caller = pg_sys::MemoryContextSwitchTo((*executor).es_query_cxt);
                let descriptor = pg_sys::CreateTupleDescCopy((*table).rd_att);
                let expressions = pg_sys::MakePerTupleExprContext(executor);
                let target: *mut pg_sys::ResultRelInfo = pg_sys::palloc0(size_of::<pg_sys::ResultRelInfo>()).cast();
                pg_sys::InitResultRelInfo(target, table, 0, null_mut(), 0);
                let index_oids = list::cells(pg_sys::RelationGetIndexList(table)).iter().map(|cell| cell.oid_value);
                let indexes = index_oids.inspect(|oid| freshness.depend_on(*oid)).map(|oid| Index::new(oid, executor));
                // The writer need not have the right to a check's or an index's functions, which is checked here.
                let indexes = as_extension(|| {
                    prepare_checks(&mut *target, executor);
                    indexes.filter(Index::is_ready).collect()
                });
                let types = column_types(descriptor).into_iter().take(names.len()).collect();
                pg_sys::MemoryContextSwitchTo(caller);
                pg_sys::MemoryContextSetParent((*executor).es_query_cxt, pg_sys::CacheMemoryContext);
                let (slots, last_writer) = (Vec::new(), Cell::new(None));
                Self { oid, executor, expressions, target, descriptor, slots, types, indexes, last_writer }
            });
            pg_sys::table_close(table, pg_sys::NoLock as pg_sys::LOCKMODE);
            direct.filter(|direct| !direct.indexes.iter().any(Index::is_exclusion))
        }
    }

    pub fn takes(&self, values: Parameters) -> bool {
        values.len() == self.types.len() && values.iter().zip(&self.types).all(|(value, own)| value.type_oid() == *own)
    }

    pub fn holds_locks(&self) -> bool {
        self.last_writer.get().is_some_and(|writer| Some(writer) == current_writer())
    }

    /// # Safety
    /// The table is locked and unchanged, and the values have its types.
    pub unsafe fn insert(&mut self, values: Parameters) -> Ctid {
        // SAFETY: as the caller promises. The slot keeps the row's place when its values are freed.
        unsafe {
            let slot = self.fill_slot(0, values);
            self.write(&[slot], |table| c::simple_table_tuple_insert(table, slot));
            let place = (*slot).tts_tid;
            Ctid([place.ip_blkid.bi_hi, place.ip_blkid.bi_lo, place.ip_posid])
        }
    }

    /// The values last until the next `write` ends.
    ///
    /// # Safety
    /// There are no more values than columns, and every slot before this one has been filled once.
    unsafe fn fill_slot(&mut self, number: usize, values: Parameters) -> *mut pg_sys::TupleTableSlot {
        // SAFETY: the contexts live as long as the executor state. Our descriptor is not reference-counted,
        // so a slot holds nothing but memory.
        unsafe {
            let (caller, columns) = (pg_sys::CurrentMemoryContext, (*self.descriptor).natts);
            if number == self.slots.len() {
                pg_sys::CurrentMemoryContext = (*self.executor).es_query_cxt;
                let slot = pg_sys::MakeSingleTupleTableSlot(self.descriptor, &raw const pg_sys::TTSOpsVirtual);
                (*slot).tts_isnull.write_bytes(1, columns as usize);
                self.slots.push(slot);
            }
            pg_sys::CurrentMemoryContext = (*self.expressions).ecxt_per_tuple_memory;
            let slot = &mut *self.slots[number];
            for (at, value) in values.iter().enumerate() {
                (*slot.tts_values.add(at), *slot.tts_isnull.add(at)) = split(value.to_datum());
            }
            pg_sys::CurrentMemoryContext = caller;
            // This says that the slot is full and owns its values, which spares a copy of them.
            slot.tts_flags = (pg_sys::TTS_FLAG_FIXED | pg_sys::TTS_FLAG_SHOULDFREE) as u16;
            slot.tts_nvalid = columns as i16;
            slot
        }
    }

    /// Checks the rows, has `store` put them in the open table, indexes them, and frees their values.
    ///
    /// # Safety
    /// The caller holds the table's lock, and the slots are full. `store` holds nothing to drop, and calls only unguarded C.
    unsafe fn write(&self, slots: &[*mut pg_sys::TupleTableSlot], mut store: impl FnMut(pg_sys::Relation)) {
        let holds_locks = self.holds_locks();
        // SAFETY: as the caller promises. An index cannot be dropped while its table is locked.
        unsafe {
            preserving(|| {
                let caller = pg_sys::MemoryContextSwitchTo((*self.expressions).ecxt_per_tuple_memory);
                self.indexes.iter().filter(|_| !holds_locks).for_each(|index| index.lock());
                let table = c::RelationIdGetRelation(self.oid);
                (*self.target).ri_RelationDesc = table;
                slots.iter().for_each(|slot| self.check(*slot));
                store(table);
                self.indexes.iter().for_each(|index| index.insert(table, slots, self.executor));
                c::RelationClose(table);
                c::MemoryContextReset(pg_sys::MemoryContextSwitchTo(caller));
            });
        }
        self.last_writer.set(current_writer());
    }

    unsafe fn check(&self, slot: *mut pg_sys::TupleTableSlot) {
        // SAFETY: `write` has opened the target's table, and the slot is full.
        unsafe {
            if !(*(*(*self.target).ri_RelationDesc).rd_att).constr.is_null() {
                c::ExecConstraints(self.target, slot, self.executor);
            }
        }
    }
}

impl<'a> Batch<'a> {
    pub fn new(direct: RefMut<'a, Direct>) -> Self {
        Self { direct, count: 0 }
    }

    /// # Safety
    /// The table is locked and unchanged.
    pub unsafe fn add(&mut self, values: Parameters) {
        assert!(self.direct.takes(values), "the rows of a batch differ in type");
        // SAFETY: as the caller promises, and the types were just checked.
        unsafe {
            if self.count == BATCH_ROWS {
                self.flush();
            }
            self.direct.fill_slot(self.count, values);
        }
        self.count += 1;
    }

    /// # Safety
    /// As for `add`.
    pub unsafe fn flush(&mut self) {
        let slots = &self.direct.slots[..std::mem::take(&mut self.count)];
        // SAFETY: `add` has filled the slots. The heap has a `multi_insert`, which only reads the list of them.
        unsafe {
            let command = pg_sys::GetCurrentCommandId(true);
            self.direct.write(slots, |table| {
                let insert = (*(*table).rd_tableam).multi_insert.unwrap_unchecked();
                insert(table, slots.as_ptr().cast_mut(), slots.len() as i32, command, 0, null_mut());
            });
        }
    }
}

fn current_writer() -> Option<u64> {
    // SAFETY: it only reads the transaction's state.
    Some(unsafe { c::GetCurrentFullTransactionIdIfAny() }.value).filter(|id| *id != 0)
}

impl Drop for Direct {
    fn drop(&mut self) {
        // SAFETY: nothing else points into the executor state.
        unsafe { pg_sys::FreeExecutorState(self.executor) }
    }
}

//! C functions that run for every row. pgrx's guard around each call would be a tenth of an event's cost.

use pgrx::pg_sys::{
    CommandId, Datum, EState, FullTransactionId, FunctionCallInfo, HeapTupleHeader, IndexInfo, IndexUniqueCheck,
    ItemPointer, MemoryContext, Oid, Relation, ResultRelInfo, TransactionId, TupleDesc, TupleTableSlot,
};
use std::ffi::{c_char, c_int, c_void};

// These raise no error.
unsafe extern "C" {
    pub fn GetCurrentFullTransactionIdIfAny() -> FullTransactionId;
    pub fn GetDatabaseEncoding() -> c_int;
    pub fn HeapTupleHeaderGetCmin(header: HeapTupleHeader) -> CommandId;
    pub fn SPI_gettypeid(descriptor: TupleDesc, number: c_int) -> Oid;
    pub fn TransactionIdIsCurrentTransactionId(id: TransactionId) -> bool;
    /// With `MCXT_ALLOC_NO_OOM`, and for less than 1 GB.
    pub fn palloc_extended(size: usize, flags: c_int) -> *mut c_void;
    /// It ignores its argument.
    pub fn pg_trigger_depth(call: FunctionCallInfo) -> Datum;
}

// These must run inside `error::preserving`, which can span several.
unsafe extern "C-unwind" {
    pub fn ExecConstraints(target: *mut ResultRelInfo, slot: *mut TupleTableSlot, executor: *mut EState);
    pub fn FormIndexDatum(
        info: *mut IndexInfo,
        slot: *mut TupleTableSlot,
        executor: *mut EState,
        keys: *mut Datum,
        nulls: *mut bool,
    );
    pub fn JsonEncodeDateTime(buffer: *mut c_char, value: Datum, type_oid: Oid, zone: *const c_int) -> *mut c_char;
    pub fn LockRelationOid(relation: Oid, mode: c_int);
    pub fn MemoryContextReset(context: MemoryContext);
    pub fn RelationClose(relation: Relation);
    pub fn RelationIdGetRelation(relation: Oid) -> Relation;
    pub fn index_insert(
        index: Relation,
        keys: *mut Datum,
        nulls: *mut bool,
        row: ItemPointer,
        table: Relation,
        check: IndexUniqueCheck::Type,
        is_unchanged: bool,
        info: *mut IndexInfo,
    ) -> bool;
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    pub fn index_insert_cleanup(index: Relation, info: *mut IndexInfo);
    pub fn simple_table_tuple_insert(table: Relation, slot: *mut TupleTableSlot);
}

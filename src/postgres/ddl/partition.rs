//! Tables that are part of another, and the statements that make them so.

use super::{Statement, find};
use crate::postgres::error::preserving;
use crate::postgres::list;
use pgrx::pg_sys::{self, NodeTag, Oid, RangeVar};
use std::ptr::null_mut;

/// Looking for a row among dead ones must not keep a migration's locks for long.
const MAX_BLOCKS_READ: u32 = 2048;
const READING: pg_sys::LOCKMODE = pg_sys::AccessShareLock as pg_sys::LOCKMODE;

unsafe extern "C-unwind" {
    fn get_partition_ancestors(partition: Oid) -> *mut pg_sys::List;
    fn find_all_inheritors(
        table: Oid,
        lock: pg_sys::LOCKMODE,
        parent_counts: *mut *mut pg_sys::List,
    ) -> *mut pg_sys::List;
}

#[derive(Clone, Copy)]
pub enum Change {
    Attached,
    Detached,
    /// By `INHERITS`, which gives the child none of the parent's triggers.
    Inherits,
}

pub struct Membership {
    pub change: Change,
    pub parent: Oid,
    pub child: Oid,
}

impl Statement {
    /// The tables that it has put under another, or taken out. Call it after the statement has run.
    pub fn memberships(self) -> Vec<Membership> {
        use pg_sys::AlterTableType::{
            AT_AddInherit, AT_AttachPartition, AT_DetachPartition, AT_DetachPartitionFinalize,
        };
        // SAFETY: each cast follows the node's tag or the command's kind. A foreign table's statement starts with a table's.
        unsafe {
            let found = |change, parent: *mut RangeVar, child: *mut RangeVar| {
                Some(Membership { change, parent: find(&*parent)?, child: find(&*child)? })
            };
            let created = self.get::<pg_sys::CreateStmt>(NodeTag::T_CreateStmt);
            if let Some(create) = created.or(self.get(NodeTag::T_CreateForeignTableStmt)) {
                let change = if create.partbound.is_null() { Change::Inherits } else { Change::Attached };
                let parents = list::cells(create.inhRelations).iter();
                return parents.filter_map(|cell| found(change, cell.ptr_value.cast(), create.relation)).collect();
            }
            let Some(alter) = self.get::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) else { return Vec::new() };
            let of_command = |cell: &pg_sys::ListCell| {
                let command = &*cell.ptr_value.cast::<pg_sys::AlterTableCmd>();
                let change = match command.subtype {
                    kind if kind == AT_AddInherit => {
                        return found(Change::Inherits, command.def.cast(), alter.relation);
                    }
                    kind if kind == AT_AttachPartition => Change::Attached,
                    kind if kind == AT_DetachPartition || kind == AT_DetachPartitionFinalize => Change::Detached,
                    _ => return None,
                };
                found(change, alter.relation, (*command.def.cast::<pg_sys::PartitionCmd>()).name)
            };
            list::cells(alter.cmds).iter().filter_map(of_command).collect()
        }
    }
}

/// The nearest first. None unless the relation is a partition.
pub fn ancestors(relation: Oid) -> Vec<Oid> {
    // SAFETY: we are in a transaction, and the list holds OIDs.
    unsafe {
        let is_partition = pg_sys::get_rel_relispartition(relation);
        oids(if is_partition { preserving(|| get_partition_ancestors(relation)) } else { null_mut() })
    }
}

/// False if the relation and its partitions are empty. One that is foreign or large is not looked into.
pub fn may_have_rows(relation: Oid) -> bool {
    // SAFETY: we are in a transaction, and the list holds OIDs.
    unsafe { oids(preserving(|| find_all_inheritors(relation, READING, null_mut()))) }
        .into_iter()
        .any(may_have_own_rows)
}

/// A query would run the table's policies and index expressions, and could fail a serializable transaction.
fn may_have_own_rows(relation: Oid) -> bool {
    // SAFETY: the relation stays open while it is read, and only a heap is scanned. After an error the abort closes both.
    unsafe {
        let table = pg_sys::relation_open(relation, READING);
        let class = &*(*table).rd_rel;
        let is_of_other_session = class.relpersistence as u8 == pg_sys::RELPERSISTENCE_TEMP && !(*table).rd_islocaltemp;
        let answer = match class.relkind as u8 {
            pg_sys::RELKIND_FOREIGN_TABLE => true,
            pg_sys::RELKIND_RELATION if is_of_other_session || class.relam != pg_sys::HEAP_TABLE_AM_OID => true,
            pg_sys::RELKIND_RELATION => {
                pg_sys::RelationGetNumberOfBlocksInFork(table, pg_sys::ForkNumber::MAIN_FORKNUM) > MAX_BLOCKS_READ || {
                    let (committed_or_own, flags) =
                        (&raw mut pg_sys::SnapshotSelfData, pg_sys::ScanOptions::SO_TYPE_SEQSCAN);
                    let scan = pg_sys::heap_beginscan(table, committed_or_own, 0, null_mut(), null_mut(), flags);
                    let first = pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection);
                    pg_sys::heap_endscan(scan);
                    !first.is_null()
                }
            }
            _ => false,
        };
        pg_sys::relation_close(table, READING);
        answer
    }
}

/// # Safety
/// It is a list of OIDs.
unsafe fn oids(list: *mut pg_sys::List) -> Vec<Oid> {
    // SAFETY: as the caller promises.
    unsafe { list::cells(list).iter().map(|cell| cell.oid_value).collect() }
}

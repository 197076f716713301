//! What the statement whose triggers are firing has done. A row trigger is not told.

use super::ddl::partition;
use super::error::{boundary, preserving};
use super::list;
use super::trigger::CommandId;
use pgrx::pg_sys::{self, CmdType, ModifyTableState, NodeTag, Oid, QueryDesc, ResultRelInfo};
use std::cell::Cell;
use std::sync::OnceLock;

// Unguarded, so that every statement's errors pass through untouched.
unsafe extern "C-unwind" {
    fn standard_ExecutorFinish(query: *mut QueryDesc);
}

static PREVIOUS_HOOK: OnceLock<pg_sys::ExecutorFinish_hook_type> = OnceLock::new();

thread_local! {
    /// The innermost statement that is firing its triggers, of those that can both update and insert.
    static FINISHING: Cell<*mut QueryDesc> = const { Cell::new(std::ptr::null_mut()) };
}

/// Puts the outer statement back, also after an error.
struct Outer(*mut QueryDesc);

impl Drop for Outer {
    fn drop(&mut self) {
        FINISHING.set(self.0);
    }
}

pub fn listen() {
    // SAFETY: only this thread runs statements, and the library is never unloaded.
    PREVIOUS_HOOK.get_or_init(|| unsafe { std::ptr::replace(&raw mut pg_sys::ExecutorFinish_hook, Some(finish)) });
}

unsafe extern "C-unwind" fn finish(query: *mut QueryDesc) {
    let next = PREVIOUS_HOOK.get().copied().flatten().unwrap_or(standard_ExecutorFinish);
    // SAFETY: a running statement has a plan. This frame has nothing to drop if `next` raises an error.
    unsafe {
        if (*query).operation != CmdType::CMD_MERGE && !(*(*query).plannedstmt).hasModifyingCTE {
            return next(query);
        }
        boundary(|| {
            let _outer = Outer(FINISHING.replace(query));
            preserving(|| next(query));
            Ok(())
        });
    }
}

/// Whether the command has inserted rows of its own into this partition's table, and may also have lost a
/// row on its way from one partition to another. Call it from a trigger.
pub fn mixes_inserts_with_lost_rows(command: CommandId, partition: Oid) -> bool {
    // SAFETY: the statement is still running, so its state is whole, and each cast follows the node's tag or list.
    unsafe {
        let Some(query) = FINISHING.get().as_ref().filter(|query| (*query.estate).es_output_cid == command) else {
            return false;
        };
        let (state, table) = (&*query.estate, root(partition));
        let is_own = |target: *mut ResultRelInfo| root((*(*target).ri_RelationDesc).rd_id) == table;
        let main = pgrx::is_a(query.planstate.cast(), NodeTag::T_ModifyTableState).then_some(query.planstate.cast());
        let writers = list::cells(state.es_auxmodifytables).iter().map(|cell| cell.ptr_value).chain(main);
        let writers = writers.map(|writer| &*writer.cast::<ModifyTableState>());
        let writers: Vec<_> = writers.filter(|writer| is_own(writer.rootResultRelInfo)).collect();
        // Only the main writer's rows are counted, and only those that no trigger has suppressed.
        let written = |writer: &ModifyTableState| writer.canSetTag.then_some(state.es_processed);
        let inserts = writers.iter().any(|writer| match writer.operation {
            CmdType::CMD_INSERT => written(writer) != Some(0),
            CmdType::CMD_MERGE => writer.mt_merge_inserted > 0.0,
            _ => false,
        });
        let may_lose = writers.iter().any(|writer| match writer.operation {
            CmdType::CMD_UPDATE => true,
            CmdType::CMD_MERGE => {
                let tried = writer.mt_merge_inserted + writer.mt_merge_updated + writer.mt_merge_deleted;
                written(writer) != Some(tried as u64)
            }
            _ => false,
        });
        // A partition that is updated too is not listed again as a destination.
        let targets = [state.es_opened_result_relations, state.es_tuple_routing_result_relations];
        let mut targets = targets
            .into_iter()
            .flat_map(|targets| list::cells(targets))
            .map(|cell| cell.ptr_value.cast::<ResultRelInfo>());
        inserts && may_lose && targets.any(|target| can_suppress_inserts(&*target) && is_own(target))
    }
}

fn can_suppress_inserts(target: &ResultRelInfo) -> bool {
    // SAFETY: it is null for a table with no triggers.
    let triggers = unsafe { target.ri_TrigDesc.as_ref() };
    triggers.is_some_and(|triggers| triggers.trig_insert_before_row) || !target.ri_FdwRoutine.is_null()
}

fn root(table: Oid) -> Oid {
    partition::ancestors(table).pop().unwrap_or(table)
}

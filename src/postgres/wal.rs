//! Making sure that what we have read would survive a crash or a failover.

use pgrx::pg_sys;

pub fn commit_skips_flush() -> bool {
    commit_level() == pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF
}

pub fn flush_all() {
    // SAFETY: the server is not in recovery, and the position is one that has been reserved.
    unsafe {
        // At the start of a page this points past its header, which may not be written yet.
        let position = pg_sys::GetXLogInsertRecPtr();
        let offset = position % u64::from(pg_sys::XLOG_BLCKSZ);
        let starts_segment = position % pg_sys::wal_segment_size as u64 == offset;
        let header = if starts_segment {
            size_of::<pg_sys::XLogLongPageHeaderData>()
        } else {
            size_of::<pg_sys::XLogPageHeaderData>()
        };
        pg_sys::XLogFlush(if offset == header as u64 { position - offset } else { position });
    }
}

pub fn flushed() -> u64 {
    // SAFETY: only workers call this, and they start after recovery.
    unsafe { pg_sys::GetFlushRecPtr(std::ptr::null_mut()) }
}

/// A standby and a backup share it with their original. `pg_upgrade` changes it.
pub fn system_identifier() -> u64 {
    // SAFETY: the server has read its control file before it loads any library.
    unsafe { pg_sys::GetSystemIdentifier() }
}

/// Whether one is asked for. It need not be connected.
pub fn has_synchronous_standby() -> bool {
    // SAFETY: it only reads settings, and the names are null or a C string.
    unsafe { pg_sys::max_wal_senders > 0 && pg_sys::SyncRepStandbyNames.as_ref().is_some_and(|first| *first != 0) }
}

pub fn flushed_by_standby() -> u64 {
    confirmed(pg_sys::SYNC_REP_WAIT_FLUSH)
}

/// Where the commit that has just ended lies, if it gave up its wait for the synchronous standby.
pub fn commit_that_standby_lacks() -> Option<u64> {
    // SAFETY: it only reads globals. The transaction keeps its id and its settings until its callbacks have run.
    let (position, id) = unsafe { (pg_sys::XactLastCommitEnd, pg_sys::GetTopTransactionIdIfAny()) };
    (id != pg_sys::InvalidTransactionId && standby_lacks(position)).then_some(position)
}

/// The same for a prepared transaction, whose commit is the last record of the transaction that finished it.
pub fn prepared_commit_that_standby_lacks() -> Option<u64> {
    // SAFETY: it only reads a global.
    Some(unsafe { pg_sys::XactLastRecEnd }).filter(|position| standby_lacks(*position))
}

pub fn commit_waits_for_standby() -> bool {
    commit_level() > pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_LOCAL_FLUSH && has_synchronous_standby()
}

/// Whether this is a subscription's worker that would wait for a synchronous standby after committing a prepared transaction.
pub fn applies_prepared_commits_for_standby() -> bool {
    // SAFETY: it only reads a global.
    let is_subscription = unsafe { pg_sys::IsLogicalWorker() };
    is_subscription
        && commit_level() > pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_LOCAL_FLUSH
        && super::guc::get(c"max_prepared_transactions") != "0"
}

/// The place of this process among those that can run transactions.
pub fn own_process_number() -> usize {
    // SAFETY: until the process leaves shared memory, its entry is an element of that array.
    unsafe { pg_sys::MyProc.offset_from((*pg_sys::ProcGlobal).allProcs) as usize }
}

pub fn process_count() -> usize {
    // SAFETY: it only reads a global.
    unsafe { pg_sys::MaxBackends as usize }
}

/// Whether this database may already see the commit that a process is making.
pub fn commit_may_show(process: usize) -> bool {
    assert!(process < process_count());
    // SAFETY: the array is in shared memory for the server's life, and an aligned word is read whole.
    unsafe {
        let entry = (*pg_sys::ProcGlobal).allProcs.add(process);
        // The id goes as the commit shows. COMMIT PREPARED has none, but is seen to write its record and then to wait.
        (&raw const (*entry).databaseId).read_volatile() == pg_sys::MyDatabaseId
            && (&raw const (*entry).xid).read_volatile() == pg_sys::InvalidTransactionId
            && (&raw const (*entry).delayChkptFlags).read_volatile() == 0
            && (&raw const (*entry).syncRepState).read_volatile() != pg_sys::SYNC_REP_WAITING as i32
    }
}

pub fn is_in_transaction(process: usize) -> bool {
    assert!(process < process_count());
    // SAFETY: as above.
    unsafe {
        let entry = (*pg_sys::ProcGlobal).allProcs.add(process);
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        let id = &raw const (*entry).lxid;
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        let id = &raw const (*entry).vxid.lxid;
        id.read_volatile() != 0
    }
}

fn standby_lacks(position: u64) -> bool {
    let mode = if commit_level() == pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_WRITE {
        pg_sys::SYNC_REP_WAIT_WRITE
    } else {
        pg_sys::SYNC_REP_WAIT_FLUSH
    };
    commit_waits_for_standby() && confirmed(mode) < position
}

fn commit_level() -> pg_sys::SyncCommitLevel::Type {
    // SAFETY: it only reads a setting.
    unsafe { pg_sys::synchronous_commit as _ }
}

/// The position up to which Postgres has released the commits that wait in this mode.
fn confirmed(mode: u32) -> u64 {
    // SAFETY: the structure is in shared memory for the server's life, and an aligned word is read whole.
    unsafe { (&raw const (*pg_sys::WalSndCtl).lsn[mode as usize]).read_volatile() }
}

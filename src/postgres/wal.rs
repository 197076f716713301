//! Making sure that what we have read would survive a crash or a failover.

use pgrx::pg_sys;

pub fn commit_skips_flush() -> bool {
    // SAFETY: it only reads a setting.
    unsafe { pg_sys::synchronous_commit == pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF as i32 }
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
    use pg_sys::SyncCommitLevel::{SYNCHRONOUS_COMMIT_LOCAL_FLUSH, SYNCHRONOUS_COMMIT_REMOTE_WRITE};
    // SAFETY: it only reads globals. The transaction keeps its id and its settings until its callbacks have run.
    let (level, position, has_written) = unsafe {
        let has_written = pg_sys::GetTopTransactionIdIfAny() != pg_sys::InvalidTransactionId;
        (pg_sys::synchronous_commit as u32, pg_sys::XactLastCommitEnd, has_written)
    };
    let has_waited = has_written && level > SYNCHRONOUS_COMMIT_LOCAL_FLUSH && has_synchronous_standby();
    let mode = if level == SYNCHRONOUS_COMMIT_REMOTE_WRITE {
        pg_sys::SYNC_REP_WAIT_WRITE
    } else {
        pg_sys::SYNC_REP_WAIT_FLUSH
    };
    (has_waited && confirmed(mode) < position).then_some(position)
}

/// The position up to which Postgres has released the commits that wait in this mode.
fn confirmed(mode: u32) -> u64 {
    // SAFETY: the structure is in shared memory for the server's life, and an aligned word is read whole.
    unsafe { (&raw const (*pg_sys::WalSndCtl).lsn[mode as usize]).read_volatile() }
}

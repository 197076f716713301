//! Making sure that what we have read would survive a crash.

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

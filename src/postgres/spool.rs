//! Records that a transaction keeps until it ends, in a temporary file once there are many.

use super::error::{Error, code};
use super::memory;
use pgrx::pg_sys;
use std::ops::Range;

const IN_MEMORY: usize = 256 << 10;
const HEADER: usize = size_of::<u32>();

/// A record's position says which came first, and where to cut it off.
#[derive(Default)]
pub struct Spool {
    file: Option<*mut pg_sys::BufFile>,
    in_file: u64,
    tail: Vec<u8>,
    /// A write failed half way, so the file cannot be trusted.
    is_damaged: bool,
}

impl Spool {
    pub fn end(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    pub fn append(&mut self, parts: &[&[u8]]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        if self.tail.len() + length > IN_MEMORY {
            self.spill();
            memory::expect(2 * length);
        }
        self.tail.extend((length as u32).to_ne_bytes());
        parts.iter().for_each(|part| self.tail.extend_from_slice(part));
    }

    /// It cannot fail, so it may be called during an abort.
    pub fn cut(&mut self, position: u64) {
        self.tail.truncate(position.saturating_sub(self.in_file) as usize);
        self.in_file = self.in_file.min(position);
    }

    pub fn read(&mut self, Range { mut start, end }: Range<u64>, mut each: impl FnMut(u64, &[u8])) {
        let (mut header, mut record) = ([0; HEADER], Vec::new());
        if start < self.in_file {
            self.seek(start);
        }
        while start < end {
            self.read_at(start, &mut header);
            let length = u32::from_ne_bytes(header) as usize;
            memory::expect(2 * length.saturating_sub(record.capacity()));
            record.resize(length, 0);
            self.read_at(start + HEADER as u64, &mut record);
            each(start, &record);
            start += (HEADER + length) as u64;
        }
    }

    /// Before a commit. An abort closes the file by itself.
    pub fn close(&mut self) {
        if let Some(file) = std::mem::take(self).file {
            // SAFETY: the file belongs to the transaction, which is still open.
            unsafe { pg_sys::BufFileClose(file) };
        }
    }

    fn read_at(&mut self, position: u64, out: &mut [u8]) {
        match position.checked_sub(self.in_file) {
            Some(offset) => out.copy_from_slice(&self.tail[offset as usize..][..out.len()]),
            None => {
                // SAFETY: what is before `in_file` is in the file, which `read` has positioned.
                let read = unsafe { pg_sys::BufFileRead(self.file(), out.as_mut_ptr().cast(), out.len()) };
                assert_eq!(read, out.len());
            }
        }
    }

    fn spill(&mut self) {
        self.seek(self.in_file);
        self.is_damaged = true;
        // SAFETY: it copies that many bytes.
        unsafe { pg_sys::BufFileWrite(self.file(), self.tail.as_mut_ptr().cast(), self.tail.len()) };
        self.is_damaged = false;
        self.in_file = self.end();
        self.tail.clear();
        self.tail.shrink_to(IN_MEMORY);
    }

    /// Seeking may write what the file has buffered.
    fn seek(&mut self, position: u64) {
        if std::mem::replace(&mut self.is_damaged, true) {
            Error::new(code::INSUFFICIENT_RESOURCES, "could not keep this transaction's changes to watched tables")
                .detail("An earlier write to a temporary file failed.")
                .raise();
        }
        // SAFETY: the file is open, and the position is within it.
        assert_eq!(unsafe { pg_sys::BufFileSeek(self.file(), 0, position as _, libc::SEEK_SET) }, 0);
        self.is_damaged = false;
    }

    fn file(&mut self) -> *mut pg_sys::BufFile {
        // SAFETY: the file gets the top transaction's memory and owner, so it outlives a savepoint. An abort restores both.
        *self.file.get_or_insert_with(|| unsafe {
            let memory = pg_sys::MemoryContextSwitchTo(pg_sys::TopTransactionContext);
            let owner = std::ptr::replace(&raw mut pg_sys::CurrentResourceOwner, pg_sys::TopTransactionResourceOwner);
            let file = pg_sys::BufFileCreateTemp(false);
            pg_sys::CurrentResourceOwner = owner;
            pg_sys::MemoryContextSwitchTo(memory);
            file
        })
    }
}

//! Sorts byte strings within `work_mem`, with Postgres's own sort.

use super::datum::{bytes_of, varlena};
use super::error::Result;
use pgrx::pg_sys::{self, Datum, Oid};

const BYTEA_LESS_THAN: Oid = Oid::from_u32(1957);

/// After an error, the abort frees its memory and its files.
pub struct Sorter(*mut pg_sys::Tuplesortstate);

impl Sorter {
    pub fn new() -> Self {
        // SAFETY: we are in a transaction, and the operator is the type's.
        Self(unsafe {
            let (no_collation, no_workers) = (pg_sys::InvalidOid, std::ptr::null_mut());
            pg_sys::tuplesort_begin_datum(
                pg_sys::BYTEAOID,
                BYTEA_LESS_THAN,
                no_collation,
                false,
                pg_sys::work_mem,
                no_workers,
                0,
            )
        })
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let datum = varlena(bytes);
        // SAFETY: the sort copies the datum.
        unsafe {
            pg_sys::tuplesort_putdatum(self.0, datum, false);
            pg_sys::pfree(datum.cast_mut_ptr());
        }
    }

    pub fn finish(self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (mut datum, mut is_null, no_abbreviation) = (Datum::null(), false, std::ptr::null_mut());
        // SAFETY: each datum is a fresh copy of one that was added.
        unsafe {
            pg_sys::tuplesort_performsort(self.0);
            loop {
                #[cfg(feature = "pg15")]
                let has_next = pg_sys::tuplesort_getdatum(self.0, true, &mut datum, &mut is_null, no_abbreviation);
                #[cfg(not(feature = "pg15"))]
                let has_next =
                    pg_sys::tuplesort_getdatum(self.0, true, true, &mut datum, &mut is_null, no_abbreviation);
                if !has_next {
                    break;
                }
                each(&bytes_of(datum))?;
                pg_sys::pfree(datum.cast_mut_ptr());
            }
            pg_sys::tuplesort_end(self.0);
        }
        Ok(())
    }
}

//! A row of a table or of one of its partitions, seen as a row of that table.

use super::datum::{ToSql, layout, split};
use super::memory;
use super::render::Value;
use super::spi::Row;
use pgrx::pg_sys::{self, Datum, Oid};
use std::ffi::{c_char, c_int};

unsafe extern "C-unwind" {
    fn datumEstimateSpace(value: Datum, is_null: bool, by_value: bool, length: c_int) -> usize;
    fn datumSerialize(value: Datum, is_null: bool, by_value: bool, length: c_int, out: *mut *mut c_char);
    fn datumRestore(from: *mut *mut c_char, is_null: *mut bool) -> Datum;
}

/// A row, or the null that stands for a missing `OLD` or `NEW`.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub row_type: Oid,
    pub row: Option<&'a Row>,
    /// Where the row has each of the table's columns. `None` if in the same places.
    pub places: Option<&'a [usize]>,
}

impl<'a> Record<'a> {
    pub fn null(row_type: Oid) -> Self {
        Self { row_type, row: None, places: None }
    }

    pub fn value(self, column: usize) -> Option<Value<'a>> {
        let place = self.places.map_or(Some(column), |places| places.get(column).copied())?;
        self.row?.get(place)
    }

    /// These columns in a form for `restore`. Equal rows give equal bytes.
    pub fn save(self, columns: &[usize]) -> Vec<u8> {
        let mut saved = Vec::new();
        for (&column, value) in columns.iter().filter_map(|column| Some((column, self.value(*column)?))) {
            save_value(&mut saved, column, value);
        }
        saved
    }

    /// Its first `width` columns, with saved values in the place of some. It shares the others with the row.
    pub fn overlaid(self, width: usize, saved: &[u8]) -> Row {
        let own = (0..width).filter_map(|column| Some((column, self.value(column)?)));
        Row::of(&Vec::from_iter(own.chain(restored(saved))))
    }
}

pub fn save_value(saved: &mut Vec<u8>, column: usize, value: Value) {
    let ((length, by_value, _), (mut datum, is_null)) = (layout(value.type_oid), split(value.datum));
    saved.extend([column as u32, value.type_oid.to_u32()].map(u32::to_ne_bytes).as_flattened());
    // SAFETY: the datum has the type's layout, and Postgres writes no more than it has estimated.
    unsafe {
        if length == -1 && !is_null {
            datum = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).into();
        }
        let (start, size) = (saved.len(), datumEstimateSpace(datum, is_null, by_value, length.into()));
        memory::expect(2 * size);
        saved.resize(start + size, 0);
        datumSerialize(datum, is_null, by_value, length.into(), &mut saved[start..].as_mut_ptr().cast());
    }
}

/// `saved` must be from `Record::save` or `save_value`. The values live in the current memory context.
pub fn restore(saved: &[u8]) -> Row {
    Row::of(&restored(saved))
}

fn restored<'a>(mut saved: &[u8]) -> Vec<(usize, Value<'a>)> {
    let mut values = Vec::new();
    while let Some((header, rest)) = saved.split_first_chunk::<8>() {
        let [column, type_oid] = bytemuck::cast::<_, [u32; 2]>(*header);
        let (mut next, mut is_null) = (rest.as_ptr().cast_mut().cast(), false);
        // SAFETY: a datum follows each header. Postgres copies it, and moves `next` past it.
        let datum = unsafe { super::error::preserving(|| datumRestore(&mut next, &mut is_null)) };
        saved = &rest[next.addr() - rest.as_ptr().addr()..];
        values.push((column as usize, Value::new(type_oid.into(), (!is_null).then_some(datum))));
    }
    values
}

impl ToSql for Record<'_> {
    fn type_oid(&self) -> Oid {
        self.row_type
    }

    /// An expanded record, as PL/pgSQL makes for its triggers, so that a large value is fetched only if it is read.
    fn to_datum(&self) -> Option<Datum> {
        self.row?;
        // SAFETY: there is an entry for each attribute, and each value's type is checked.
        unsafe {
            let record = pg_sys::make_expanded_record_from_typeid(self.row_type, -1, pg_sys::CurrentMemoryContext);
            let columns = pgrx::PgTupleDesc::from_pg_unchecked((*record).er_tupdesc);
            let field = |(at, column): (usize, &pg_sys::FormData_pg_attribute)| {
                let value = self.value(at).filter(|_| !column.attisdropped);
                assert!(value.is_none_or(|value| value.type_oid == column.atttypid), "the table's types changed");
                split(value.and_then(|value| value.datum))
            };
            let (values, nulls): (Vec<_>, Vec<_>) = columns.iter().enumerate().map(field).unzip();
            pg_sys::expanded_record_set_fields(record, values.as_ptr(), nulls.as_ptr(), false);
            Some((*record).hdr.eoh_ro_ptr.as_ptr().into())
        }
    }
}

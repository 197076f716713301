//! Rust values to and from datums. pgrx's own conversions panic on text outside UTF-8 databases.

use super::{memory, text, unguarded};
use crate::id::Id;
use pgrx::pg_sys::{self, Datum, Oid};
use std::borrow::Cow;
use std::ptr::null_mut;
use std::time::{Duration, SystemTime};

pub trait FromSql<'a>: Sized {
    /// # Safety
    /// `datum` has this type's SQL type, and lives for `'a`.
    unsafe fn from_datum(datum: Datum) -> Self;

    /// `None` if the datum is null and this type cannot say so.
    ///
    /// # Safety
    /// As for `from_datum`.
    unsafe fn from_nullable(datum: Option<Datum>) -> Option<Self> {
        // SAFETY: as the caller promises.
        datum.map(|datum| unsafe { Self::from_datum(datum) })
    }
}

pub trait SqlType {
    const OID: Oid;
}

pub trait ToSql {
    fn type_oid(&self) -> Oid;
    /// Allocates in the current memory context.
    fn to_datum(&self) -> Option<Datum>;
}

/// Microseconds since 1970; in SQL a `timestamptz`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

/// The text of a `jsonb` value.
pub struct Jsonb(pub String);

pub struct Bytes(pub Vec<u8>);

/// Where a row is in its table. It sorts as in SQL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ctid(pub [u16; 3]);

pub type Text<'a> = Cow<'a, str>;

impl Time {
    pub const MIN: Self = Self(i64::MIN);
    const POSTGRES_EPOCH: i64 = 946_684_800_000_000;

    pub fn after(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros() as i64))
    }

    pub fn until(self, later: Self) -> Duration {
        Duration::from_micros(later.0.saturating_sub(self.0).max(0) as u64)
    }
}

impl Jsonb {
    pub fn of(value: &impl serde::Serialize) -> Self {
        Self(serde_json::to_string(value).expect("plain fields"))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(0).after(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }
}

macro_rules! to_sql {
    ($($kind:ty, $oid:ident, |$value:ident| $datum:expr;)*) => {$(
        impl SqlType for $kind {
            const OID: Oid = pg_sys::$oid;
        }

        impl ToSql for $kind {
            fn type_oid(&self) -> Oid {
                Self::OID
            }

            fn to_datum(&self) -> Option<Datum> {
                let $value = self;
                Some($datum)
            }
        }
    )*};
}

to_sql! {
    (), VOIDOID, |_nothing| Datum::null();
    bool, BOOLOID, |value| Datum::from(*value);
    i16, INT2OID, |value| Datum::from(*value);
    i32, INT4OID, |value| Datum::from(*value);
    i64, INT8OID, |value| Datum::from(*value);
    f64, FLOAT8OID, |value| Datum::from(value.to_bits());
    Oid, OIDOID, |value| Datum::from(value.to_u32());
    Time, TIMESTAMPTZOID, |value| Datum::from(value.0.saturating_sub(Time::POSTGRES_EPOCH));
    &str, TEXTOID, |value| varlena(&text::encode(value));
    String, TEXTOID, |value| varlena(&text::encode(value));
    Text<'_>, TEXTOID, |value| varlena(&text::encode(value));
    Id, TEXTOID, |value| varlena(value.as_bytes());
    Bytes, BYTEAOID, |value| varlena(&value.0);
    // SAFETY: the block is aligned, and has room for the three numbers.
    Ctid, TIDOID, |value| unsafe {
        let block = allocate(size_of::<Self>()).cast::<[u16; 3]>();
        block.write(value.0);
        block.into()
    };
    // SAFETY: `jsonb_in` takes a C string.
    Jsonb, JSONBOID, |value| unsafe { pg_sys::OidInputFunctionCall(pg_sys::F_JSONB_IN.into(), text::c_string(&value.0), Self::OID, -1) };
}

macro_rules! from_sql {
    ($($kind:ty, |$datum:ident| $value:expr;)*) => {$(
        impl<'a> FromSql<'a> for $kind {
            unsafe fn from_datum($datum: Datum) -> Self {
                $value
            }
        }
    )*};
}

from_sql! {
    bool, |datum| datum.value() as u8 != 0;
    i16, |datum| datum.value() as i16;
    i32, |datum| datum.value() as i32;
    i64, |datum| datum.value() as i64;
    f64, |datum| f64::from_bits(datum.value() as u64);
    Oid, |datum| Oid::from(datum.value() as u32);
    Time, |datum| match datum.value() as i64 {
        i64::MIN => Time::MIN,
        micros => Time(micros.saturating_add(Time::POSTGRES_EPOCH)),
    };
    // SAFETY: the caller passes a varlena.
    Bytes, |datum| Bytes(unsafe { bytes_of(datum) }.into_owned());
    // SAFETY: the caller passes a varlena that lives for `'a`.
    Text<'a>, |datum| match unsafe { bytes_of(datum) } {
        Cow::Borrowed(bytes) => text::decode(bytes),
        Cow::Owned(bytes) => text::decode_owned(&bytes).into(),
    };
    // SAFETY: the caller passes text.
    String, |datum| text::decode_owned(&unsafe { bytes_of(datum) });
    // SAFETY: the caller passes text.
    Id, |datum| Id::from(&unsafe { Text::from_datum(datum) }).expect("an id of ours");
    // SAFETY: the caller passes a tid, which is three such numbers.
    Ctid, |datum| Ctid(unsafe { datum.cast_mut_ptr::<[u16; 3]>().read() });
    // SAFETY: the caller passes jsonb, and its output is a fresh C string.
    Jsonb, |datum| Jsonb(unsafe { text::take_c_string(pg_sys::OidOutputFunctionCall(pg_sys::F_JSONB_OUT.into(), datum)) });
}

impl<T: SqlType> SqlType for Option<T> {
    const OID: Oid = T::OID;
}

impl<T: SqlType + ToSql> ToSql for Option<T> {
    fn type_oid(&self) -> Oid {
        T::OID
    }

    fn to_datum(&self) -> Option<Datum> {
        self.as_ref()?.to_datum()
    }
}

impl<'a, T: FromSql<'a>> FromSql<'a> for Option<T> {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: as the caller promises.
        Some(unsafe { T::from_datum(datum) })
    }

    unsafe fn from_nullable(datum: Option<Datum>) -> Option<Self> {
        // SAFETY: as the caller promises.
        Some(unsafe { T::from_nullable(datum) })
    }
}

impl<T: SqlType + ToSql> ToSql for Vec<T> {
    fn type_oid(&self) -> Oid {
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::get_array_type(T::OID) }
    }

    fn to_datum(&self) -> Option<Datum> {
        let (mut values, mut nulls): (Vec<_>, Vec<_>) = self.iter().map(|element| split(element.to_datum())).unzip();
        let (length, by_value, align) = layout(T::OID);
        // SAFETY: both vectors have one entry for each element of the one dimension.
        let array = unsafe {
            pg_sys::construct_md_array(
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
                1,
                &mut (self.len() as i32),
                &mut 1,
                T::OID,
                length.into(),
                by_value,
                align,
            )
        };
        Some(array.into())
    }
}

impl SqlType for Vec<Option<String>> {
    const OID: Oid = pg_sys::TEXTARRAYOID;
}

impl SqlType for Vec<Option<Bytes>> {
    const OID: Oid = pg_sys::BYTEAARRAYOID;
}

/// An array of any shape, flattened.
impl<'a, T: FromSql<'a>> FromSql<'a> for Vec<Option<T>> {
    unsafe fn from_datum(datum: Datum) -> Self {
        let (mut values, mut nulls, mut count) = (null_mut(), null_mut(), 0);
        // SAFETY: the caller passes an array of `T`, and Postgres fills in `count` entries.
        unsafe {
            let array: *mut pg_sys::ArrayType = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast();
            let (length, by_value, align) = layout((*array).elemtype);
            pg_sys::deconstruct_array(
                array,
                (*array).elemtype,
                length.into(),
                by_value,
                align,
                &mut values,
                &mut nulls,
                &mut count,
            );
            memory::expect(count as usize * 2 * size_of::<Option<T>>());
            (0..count as usize).map(|at| (!*nulls.add(at)).then(|| T::from_datum(*values.add(at)))).collect()
        }
    }
}

/// The pair of a value and a null flag in which C takes a nullable datum.
pub(super) fn split(datum: Option<Datum>) -> (Datum, bool) {
    (datum.unwrap_or(Datum::null()), datum.is_none())
}

pub(super) fn layout(type_oid: Oid) -> (i16, bool, std::ffi::c_char) {
    let mut layout = (0, false, 0);
    // SAFETY: a catalog lookup that fills in the three.
    unsafe { pg_sys::get_typlenbyvalalign(type_oid, &mut layout.0, &mut layout.1, &mut layout.2) };
    layout
}

/// `palloc`, without the cost of a guard unless it fails.
fn allocate(size: usize) -> *mut std::ffi::c_void {
    assert!(size < 1 << 30, "no value reaches 1 GB");
    // SAFETY: the size was just checked.
    unsafe {
        let block = unguarded::palloc_extended(size, pg_sys::MCXT_ALLOC_NO_OOM as i32);
        if block.is_null() { pg_sys::palloc(size) } else { block }
    }
}

pub(super) fn varlena(bytes: &[u8]) -> Datum {
    let size = bytes.len() + pg_sys::VARHDRSZ;
    // SAFETY: the block has room for the header and the bytes, and text and bytea are laid out alike.
    unsafe {
        let value = allocate(size);
        pgrx::set_varsize_4b(value.cast(), size as i32);
        value.cast::<u8>().add(pg_sys::VARHDRSZ).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        value.into()
    }
}

/// A toasted value is copied and its expansion freed, so that a batch of them does not pile up.
pub(super) unsafe fn bytes_of<'a>(datum: Datum) -> Cow<'a, [u8]> {
    let stored: *mut pg_sys::varlena = datum.cast_mut_ptr();
    // SAFETY: the caller passes a varlena that lives for `'a`.
    unsafe {
        if !pgrx::varatt_is_1b_e(stored) && !pgrx::varatt_is_4b_c(stored) {
            return pgrx::varlena_to_byte_slice(stored).into();
        }
        let expanded = pg_sys::pg_detoast_datum_packed(stored);
        memory::expect(pgrx::varsize_any(expanded));
        let bytes = pgrx::varlena_to_byte_slice(expanded).to_vec();
        pg_sys::pfree(expanded.cast());
        bytes.into()
    }
}

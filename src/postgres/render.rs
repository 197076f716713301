//! Column values of any type as JSON and as text, whatever the session's formats are.

use super::datum::{Bytes, FromSql, Text, ToSql, layout};
use super::error::preserving;
use super::privilege::as_role;
use super::{guc, memory, text, unguarded};
use pgrx::pg_sys::{self, Datum, Oid};
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::null;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

unsafe extern "C-unwind" {
    static mut bytea_output: c_int;
    fn datum_image_eq(left: Datum, right: Datum, by_value: bool, length: c_int) -> bool;
    // Unguarded, so that an error in a user's cast keeps its fields.
    fn FunctionCall1Coll(function: *mut pg_sys::FmgrInfo, collation: Oid, argument: Datum) -> Datum;
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) type_oid: Oid,
    pub(super) datum: Option<Datum>,
    row: PhantomData<&'a ()>,
}

impl ToSql for Value<'_> {
    fn type_oid(&self) -> Oid {
        self.type_oid
    }

    fn to_datum(&self) -> Option<Datum> {
        self.datum
    }
}

impl Value<'_> {
    pub(super) fn new(type_oid: Oid, datum: Option<Datum>) -> Self {
        Self { type_oid, datum, row: PhantomData }
    }

    /// Compares the stored bytes, which also works for types with no equality operator.
    pub fn is_identical(self, other: Self) -> bool {
        assert_eq!(self.type_oid, other.type_oid);
        let (Some(left), Some(right)) = (self.datum, other.datum) else { return self.datum == other.datum };
        left == right || {
            let (length, by_value, _) = layout(self.type_oid);
            // SAFETY: both datums have this type. An update keeps the pointer to a large value that it leaves alone.
            unsafe {
                let stored = |datum: Datum| {
                    std::slice::from_raw_parts(datum.cast_mut_ptr::<u8>(), pgrx::varsize_any(datum.cast_mut_ptr()))
                };
                (length == -1 && stored(left) == stored(right))
                    || preserving(|| datum_image_eq(left, right, by_value, length.into()))
            }
        }
    }

    /// Bytes that are equal just when the values are identical. `None` for a null.
    pub fn stored_bytes(self) -> Option<Vec<u8>> {
        let datum = self.datum?;
        // SAFETY: the datum is read as its type's layout says.
        Some(unsafe {
            match layout(self.type_oid) {
                (_, true, _) => datum.value().to_ne_bytes().into(),
                (-1, ..) => Bytes::from_datum(datum).0,
                (length, ..) => std::slice::from_raw_parts(datum.cast_mut_ptr(), length.max(0) as usize).into(),
            }
        })
    }

    /// A digest that is the same for values that the type and the collation call equal, if the type has one.
    pub fn digest(self, collation: Oid) -> Option<[u64; 2]> {
        let datum = self.datum?;
        // SAFETY: the function is the type's, and takes a value and a seed.
        unsafe {
            let function = (*pg_sys::lookup_type_cache(self.type_oid, pg_sys::TYPECACHE_HASH_EXTENDED_PROC as c_int))
                .hash_extended_proc;
            let hash = |seed: i64| pg_sys::OidFunctionCall2Coll(function, collation, datum, seed.into()).value() as u64;
            (function != pg_sys::InvalidOid).then(|| [1, 2].map(hash))
        }
    }

    /// What the type's input function reads back. The padding of a `char(n)` is no part of its value.
    pub fn text(self) -> Option<String> {
        let (mut output, mut is_varlena) = (pg_sys::InvalidOid, false);
        // SAFETY: the datum has the type whose output function is called.
        self.datum.map(|datum| unsafe {
            match self.type_oid {
                pg_sys::INT4OID => return i32::from_datum(datum).to_string(),
                pg_sys::INT8OID => return i64::from_datum(datum).to_string(),
                pg_sys::UUIDOID => return uuid(datum).to_string(),
                pg_sys::TEXTOID | pg_sys::VARCHAROID => return text::exactly(|| String::from_datum(datum)),
                _ => {}
            }
            pg_sys::getTypeOutputInfo(self.type_oid, &mut output, &mut is_varlena);
            let text = text::exactly(|| text::take_c_string(pg_sys::OidOutputFunctionCall(output, datum)));
            let is_padded = text.ends_with(' ') && pg_sys::getBaseType(self.type_oid) == pg_sys::BPCHAROID;
            if is_padded { text.trim_end_matches(' ').to_owned() } else { text }
        })
    }

    pub fn json(self, max_stored: usize) -> Option<Vec<u8>> {
        let mut json = Vec::new();
        self.write_json(&mut json, max_stored).then_some(json)
    }

    /// Appends what `to_json` gives. A value stored in more than `max_stored` bytes is not even
    /// read: nothing is appended, and the result is false.
    pub fn write_json(self, out: &mut Vec<u8>, max_stored: usize) -> bool {
        let Some(datum) = self.datum else {
            out.extend_from_slice(b"null");
            return true;
        };
        // SAFETY: each branch reads the datum as the type that it has.
        let written = unsafe {
            match self.type_oid {
                pg_sys::BOOLOID => serde_json::to_writer(out, &bool::from_datum(datum)),
                pg_sys::INT4OID => serde_json::to_writer(out, &i32::from_datum(datum)),
                pg_sys::INT8OID => serde_json::to_writer(out, &i64::from_datum(datum)),
                pg_sys::UUIDOID => serde_json::to_writer(out, uuid(datum).encode_lower(&mut Uuid::encode_buffer())),
                moment @ (pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID) => {
                    let mut buffer = [0; pg_sys::MAXDATELEN as usize + 1];
                    let text = preserving(|| unguarded::JsonEncodeDateTime(buffer.as_mut_ptr(), datum, moment, null()));
                    out.extend([b"\"", CStr::from_ptr(text).to_bytes(), b"\""].into_iter().flatten());
                    Ok(())
                }
                other if is_larger(other, datum, max_stored) => return false,
                pg_sys::TEXTOID | pg_sys::VARCHAROID => {
                    let text = text::exactly(|| Text::from_datum(datum));
                    memory::expect(4 * text.len());
                    serde_json::to_writer(out, &text)
                }
                other => {
                    let json = to_json(other, datum);
                    let json = text::exactly(|| Text::from_datum(json));
                    memory::expect(4 * json.len());
                    out.extend_from_slice(json.as_bytes());
                    Ok(())
                }
            }
        };
        written.is_ok()
    }
}

/// # Safety
/// `datum` is a `uuid`.
unsafe fn uuid(datum: Datum) -> Hyphenated {
    // SAFETY: it points to 16 bytes.
    Uuid::from_bytes(unsafe { datum.cast_mut_ptr::<[u8; 16]>().read() }).hyphenated()
}

/// # Safety
/// `datum` has the type.
unsafe fn is_larger(type_oid: Oid, datum: Datum, limit: usize) -> bool {
    let is_surely_variable = matches!(type_oid, pg_sys::TEXTOID | pg_sys::VARCHAROID | pg_sys::NUMERICOID);
    // SAFETY: only a value of variable length is measured.
    unsafe { (is_surely_variable || pg_sys::get_typlen(type_oid) == -1) && pg_sys::toast_raw_datum_size(datum) > limit }
}

/// # Safety
/// `datum` has the type.
unsafe fn to_json(type_oid: Oid, datum: Datum) -> Datum {
    // SAFETY: `to_json` learns its argument's type from the call's expression, so it is given
    // one. The nodes are used only during the call.
    unsafe {
        let mut argument = pg_sys::Param { paramtype: type_oid, ..Default::default() };
        argument.xpr.type_ = pg_sys::NodeTag::T_Param;
        let mut cell = pg_sys::ListCell { ptr_value: (&raw mut argument).cast() };
        let mut arguments = pg_sys::List {
            type_: pg_sys::NodeTag::T_List,
            length: 1,
            max_length: 1,
            elements: &mut cell,
            ..Default::default()
        };
        let mut call = pg_sys::FuncExpr { args: &mut arguments, ..Default::default() };
        call.xpr.type_ = pg_sys::NodeTag::T_FuncExpr;
        let mut function = pg_sys::FmgrInfo::default();
        pg_sys::fmgr_info(pg_sys::F_TO_JSON.into(), &mut function);
        function.fn_expr = (&raw mut call).cast();
        preserving(|| FunctionCall1Coll(&mut function, pg_sys::InvalidOid, datum))
    }
}

/// Every setting that could change how SQL is read or how a value is written.
pub const STANDARD_SETTINGS: [(&CStr, &str); 16] = [
    (c"TimeZone", "GMT"),
    (c"DateStyle", "ISO, MDY"),
    (c"IntervalStyle", "postgres"),
    (c"extra_float_digits", "1"),
    (c"bytea_output", "hex"),
    (c"lc_monetary", "C"),
    (c"lc_numeric", "C"),
    (c"lc_time", "C"),
    (c"xmlbinary", "base64"),
    (c"xmloption", "content"),
    (c"standard_conforming_strings", "on"),
    (c"transform_null_equals", "off"),
    (c"array_nulls", "on"),
    (c"quote_all_identifiers", "off"),
    (c"gin_fuzzy_search_limit", "0"),
    (c"row_security", "on"),
];

/// Runs work that may reach users' code: as the table's owner, in UTC and with the default formats.
pub fn as_owner<T>(owner: Oid, search_path: &str, work: impl FnOnce() -> T) -> T {
    as_role(owner, || guc::with(&STANDARD_SETTINGS, || guc::with(&[(c"search_path", search_path)], work)))
}

/// The same formats, for work that runs nobody's code and so changes no setting meanwhile.
pub fn with_standard_formats<T>(work: impl FnOnce() -> T) -> T {
    let _formats = StandardFormats::begin();
    work()
}

/// Swaps the variables behind the settings until it is dropped, because setting them properly
/// costs more than a whole event.
struct StandardFormats {
    time_zone: *mut pg_sys::pg_tz,
    numbers: [c_int; 5],
}

impl StandardFormats {
    fn begin() -> Self {
        thread_local! {
            // SAFETY: this zone needs no file, and Postgres keeps it for the life of the process.
            static UTC: *mut pg_sys::pg_tz = unsafe { pg_sys::pg_tzset(c"GMT".as_ptr()) };
        }
        const HEX: u32 = 1;
        let numbers = [pg_sys::USE_ISO_DATES, pg_sys::DATEORDER_MDY, pg_sys::INTSTYLE_POSTGRES, 1, HEX];
        let mut formats = Self { time_zone: UTC.with(|zone| *zone), numbers: numbers.map(|number| number as c_int) };
        formats.swap();
        formats
    }

    fn swap(&mut self) {
        let variables = [
            &raw mut pg_sys::DateStyle,
            &raw mut pg_sys::DateOrder,
            &raw mut pg_sys::IntervalStyle,
            &raw mut pg_sys::extra_float_digits,
            &raw mut bytea_output,
        ];
        // SAFETY: only this thread uses the variables, and each gets a value that is valid for it.
        unsafe {
            std::ptr::swap(&raw mut pg_sys::session_timezone, &mut self.time_zone);
            for (variable, number) in variables.into_iter().zip(&mut self.numbers) {
                std::ptr::swap(variable, number);
            }
        }
    }
}

impl Drop for StandardFormats {
    fn drop(&mut self) {
        self.swap();
    }
}

//! Prepared statements. Unlike pgrx's, they take no transaction id unless they write.

use super::datum::{FromSql, SqlType, ToSql, split};
use super::error::preserving;
use super::render::Value;
use super::snapshot::{self, Snapshot};
use super::{memory, text, unguarded};
use pgrx::pg_sys::{self, Datum, Oid, SPIPlanPtr};
use std::cell::{Cell, OnceCell};
use std::ffi::{c_char, c_int, c_long};
use std::ptr::null_mut;

/// The statement in `sql/queries/<name>.sql`, prepared on first use and kept.
///
/// Between a restart and `ALTER EXTENSION UPDATE` the library meets the last release's schema. A statement
/// that needs the new one names a second that serves until then: `query!("scan", until_updated: "0.1.0/scan")`.
macro_rules! query {
    ($name:literal, until_updated: $earlier:literal) => {
        if $crate::postgres::extension::is_updated() { query!($name) } else { query!($earlier) }
    };
    ($name:literal) => {{
        thread_local! {
            static QUERY: &'static $crate::postgres::spi::Query = Box::leak(Box::new($crate::postgres::spi::Query::new(
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/queries/", $name, ".sql")),
            )));
        }
        QUERY.with(|query| *query)
    }};
}

// Unguarded, so that errors keep all their fields.
unsafe extern "C-unwind" {
    fn SPI_prepare(sql: *const c_char, count: c_int, types: *mut Oid) -> SPIPlanPtr;
    fn SPI_execute_snapshot(
        plan: SPIPlanPtr,
        values: *mut Datum,
        nulls: *const c_char,
        snapshot: pg_sys::Snapshot,
        crosscheck: pg_sys::Snapshot,
        read_only: bool,
        fire_triggers: bool,
        limit: c_long,
    ) -> c_int;
}

pub type Parameters<'a> = &'a [&'a dyn ToSql];

pub struct Query {
    sql: &'static str,
    plan: OnceCell<Plan>,
}

impl Query {
    pub fn new(sql: &'static str) -> Self {
        Self { sql, plan: OnceCell::new() }
    }

    pub fn rows<T>(&self, parameters: Parameters, read: impl FnMut(&Row) -> T) -> Vec<T> {
        self.plan(parameters).rows(parameters, read)
    }

    /// Sees all that is committed, whatever the transaction's isolation level.
    pub fn latest_rows<T>(&self, parameters: Parameters, read: impl FnMut(&Row) -> T) -> Vec<T> {
        self.rows_in(Snapshot::Latest, parameters, read)
    }

    pub fn rows_in<T>(&self, snapshot: Snapshot, parameters: Parameters, read: impl FnMut(&Row) -> T) -> Vec<T> {
        self.plan(parameters).execute(parameters, snapshot, |tuples| tuples.map(read))
    }

    pub fn each_unnoticed(&self, parameters: Parameters, each: impl FnMut(&Row)) {
        self.plan(parameters).each_unnoticed(parameters, each)
    }

    pub fn first<T: SqlType + for<'a> FromSql<'a>>(&self, parameters: Parameters) -> Option<T> {
        self.rows(parameters, |row| row.next()).into_iter().next()
    }

    pub fn run(&self, parameters: Parameters) {
        self.rows(parameters, |_| ());
    }

    fn plan(&self, parameters: Parameters) -> &Plan {
        self.plan.get_or_init(|| Plan::new(self.sql, parameters.iter().map(|value| value.type_oid()).collect()))
    }
}

pub struct Plan {
    plan: SPIPlanPtr,
    types: Vec<Oid>,
}

impl Plan {
    pub fn new(sql: &str, mut types: Vec<Oid>) -> Self {
        // SAFETY: we are connected, and the plan is kept before its memory is released.
        let plan = connected(|| unsafe {
            let sql = text::c_string(sql);
            let plan = preserving(|| SPI_prepare(sql, types.len() as c_int, types.as_mut_ptr()));
            pg_sys::SPI_keepplan(plan);
            plan
        });
        Self { plan, types }
    }

    /// False once anything that the statement uses has changed.
    pub fn is_current(&self) -> bool {
        // SAFETY: the plan is kept until `self` is dropped.
        unsafe { pg_sys::SPI_plan_is_valid(self.plan) }
    }

    pub fn rows<T>(&self, parameters: Parameters, read: impl FnMut(&Row) -> T) -> Vec<T> {
        self.execute(parameters, Snapshot::Own, |tuples| tuples.map(read))
    }

    /// Reads all that is committed, without the predicate locks that would fail other serializable transactions.
    /// The statement reads one table, with no bitmap scan, and its last columns are `tableoid` and `ctid`.
    pub fn each_unnoticed(&self, parameters: Parameters, mut each: impl FnMut(&Row)) {
        let is_serializable = snapshot::is_serializable();
        let is_seen = |row: &Row| match (&row.types[..], &row.values[..]) {
            // SAFETY: the types were just checked, and the statement has locked the table.
            ([.., pg_sys::OIDOID, pg_sys::TIDOID], [.., table, place]) => unsafe {
                snapshot::sees(Oid::from_datum(*table), place.cast_mut_ptr())
            },
            _ => panic!("the statement does not end with tableoid and ctid"),
        };
        self.execute(parameters, if is_serializable { Snapshot::Any } else { Snapshot::Latest }, |tuples| {
            tuples.map(|row| {
                if !is_serializable || is_seen(row) {
                    each(row)
                }
            })
        });
    }

    fn execute<T>(&self, parameters: Parameters, snapshot: Snapshot, read: impl FnOnce(Tuples) -> T) -> T {
        assert!(
            parameters.iter().map(|value| value.type_oid()).eq(self.types.iter().copied()),
            "parameter types changed"
        );
        connected(|| {
            let (mut values, nulls): (Vec<_>, Vec<_>) = parameters.iter().map(|value| split(value.to_datum())).unzip();
            let nulls: Vec<_> = nulls.iter().map(|null| if *null { b'n' } else { b' ' } as c_char).collect();
            let (snapshot, is_fixed) = snapshot.take();
            // SAFETY: the values have the plan's types, and the rows live until we disconnect.
            read(unsafe {
                let status = preserving(|| {
                    let (values, nulls) = (values.as_mut_ptr(), nulls.as_ptr());
                    SPI_execute_snapshot(self.plan, values, nulls, snapshot, null_mut(), is_fixed, true, 0)
                });
                assert!(status > 0, "SPI status {status}");
                match pg_sys::SPI_tuptable.as_ref() {
                    Some(table) => {
                        Tuples(table.tupdesc, std::slice::from_raw_parts(table.vals, table.numvals as usize))
                    }
                    None => Tuples(null_mut(), &[]),
                }
            })
        })
    }
}

/// A statement's result.
struct Tuples<'a>(pg_sys::TupleDesc, &'a [pg_sys::HeapTuple]);

impl Tuples<'_> {
    fn map<T>(self, mut read: impl FnMut(&Row) -> T) -> Vec<T> {
        if self.1.is_empty() {
            return Vec::new();
        }
        // SAFETY: the tuples have the descriptor, and all of them outlive the row.
        unsafe {
            memory::expect(self.1.len() * size_of::<T>());
            let mut row = Row::new(self.0);
            let rows = self.1.iter().map(|tuple| {
                row.load(*tuple);
                read(&row)
            });
            rows.collect()
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the plan is ours and is not running, since `execute` borrows `self`.
        unsafe { pg_sys::SPI_freeplan(self.plan) };
    }
}

/// After an error the abort closes the connection.
fn connected<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::SPI_connect() };
    let result = work();
    // SAFETY: this closes the connection made above.
    unsafe { pg_sys::SPI_finish() };
    result
}

/// # Safety
/// The descriptor is valid.
pub(super) unsafe fn column_types(descriptor: pg_sys::TupleDesc) -> Vec<Oid> {
    // SAFETY: as the caller promises.
    unsafe { (1..=(*descriptor).natts).map(|number| unguarded::SPI_gettypeid(descriptor, number)).collect() }
}

/// A tuple, taken apart.
pub struct Row {
    descriptor: pg_sys::TupleDesc,
    types: Vec<Oid>,
    values: Vec<Datum>,
    nulls: Vec<bool>,
    position: Cell<usize>,
}

impl Row {
    /// # Safety
    /// The descriptor outlives the row.
    pub(super) unsafe fn new(descriptor: pg_sys::TupleDesc) -> Self {
        // SAFETY: as the caller promises.
        let types = unsafe { column_types(descriptor) };
        let (values, nulls) = (vec![Datum::null(); types.len()], vec![true; types.len()]);
        Self { descriptor, types, values, nulls, position: Cell::new(0) }
    }

    /// It has no names, and lacks the columns that are not given.
    pub(super) fn of(columns: &[(usize, Value)]) -> Self {
        let count = columns.iter().map(|(at, _)| at + 1).max().unwrap_or(0);
        let (types, values, nulls) = (vec![pg_sys::InvalidOid; count], vec![Datum::null(); count], vec![true; count]);
        let mut row = Self { descriptor: null_mut(), types, values, nulls, position: Cell::new(0) };
        for &(at, value) in columns {
            (row.types[at], (row.values[at], row.nulls[at])) = (value.type_oid, split(value.datum));
        }
        row
    }

    /// # Safety
    /// The tuple has the row's descriptor, and lives as long as the row is read.
    pub(super) unsafe fn load(&mut self, tuple: pg_sys::HeapTuple) {
        self.position.set(0);
        // SAFETY: both vectors have an entry for each attribute.
        unsafe { pg_sys::heap_deform_tuple(tuple, self.descriptor, self.values.as_mut_ptr(), self.nulls.as_mut_ptr()) };
    }

    /// Reads the columns from left to right.
    pub fn next<'a, T: SqlType + FromSql<'a>>(&'a self) -> T {
        let at = self.position.replace(self.position.get() + 1);
        let value = self.value(at);
        assert_eq!(value.type_oid, T::OID, "the type of column {at}");
        // SAFETY: the type was just checked, and the tuple outlives the borrow.
        unsafe { T::from_nullable(value.datum) }.expect("a column that is not null")
    }

    pub fn get(&self, at: usize) -> Option<Value<'_>> {
        self.types.get(at).filter(|type_oid| **type_oid != pg_sys::InvalidOid).map(|_| self.value(at))
    }

    pub fn value(&self, at: usize) -> Value<'_> {
        Value::new(self.types[at], (!self.nulls[at]).then(|| self.values[at]))
    }
}

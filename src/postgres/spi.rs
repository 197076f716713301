//! Prepared statements. Unlike pgrx's, they take no transaction id unless they write.

use super::datum::{FromSql, SqlType, ToSql, split};
use super::error::preserving;
use super::render::Value;
use super::text;
use pgrx::pg_sys::{self, Datum, Oid, SPIPlanPtr, Snapshot};
use std::cell::{Cell, OnceCell};
use std::ffi::{c_char, c_int, c_long};
use std::ptr::null_mut;

/// The statement in `sql/queries/<name>.sql`, prepared on first use and kept.
macro_rules! query {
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
        snapshot: Snapshot,
        crosscheck: Snapshot,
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
        // SAFETY: we are in a transaction, and the executor copies the snapshot.
        self.plan(parameters).execute(parameters, || unsafe { pg_sys::GetLatestSnapshot() }, read)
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
        self.execute(parameters, null_mut, read)
    }

    fn execute<T>(
        &self,
        parameters: Parameters,
        snapshot: fn() -> Snapshot,
        mut read: impl FnMut(&Row) -> T,
    ) -> Vec<T> {
        assert!(
            parameters.iter().map(|value| value.type_oid()).eq(self.types.iter().copied()),
            "parameter types changed"
        );
        connected(|| {
            let (mut values, nulls): (Vec<_>, Vec<_>) = parameters.iter().map(|value| split(value.to_datum())).unzip();
            let nulls: Vec<_> = nulls.iter().map(|null| if *null { b'n' } else { b' ' } as c_char).collect();
            let snapshot = snapshot();
            // SAFETY: the values have the plan's types, and the rows live until we disconnect.
            unsafe {
                let status = preserving(|| {
                    SPI_execute_snapshot(
                        self.plan,
                        values.as_mut_ptr(),
                        nulls.as_ptr(),
                        snapshot,
                        null_mut(),
                        false,
                        true,
                        0,
                    )
                });
                assert!(status > 0, "SPI status {status}");
                let Some(table) = pg_sys::SPI_tuptable.as_ref() else { return Vec::new() };
                let mut row = Row::new(table.tupdesc);
                let rows = (0..table.numvals as usize).map(|at| {
                    row.load(*table.vals.add(at));
                    read(&row)
                });
                rows.collect()
            }
        })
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
        let types: Vec<_> =
            unsafe { (1..=(*descriptor).natts).map(|number| pg_sys::SPI_gettypeid(descriptor, number)).collect() };
        let (values, nulls) = (vec![Datum::null(); types.len()], vec![true; types.len()]);
        Self { descriptor, types, values, nulls, position: Cell::new(0) }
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

    pub fn value(&self, at: usize) -> Value<'_> {
        Value::new(self.types[at], (!self.nulls[at]).then(|| self.values[at]))
    }
}

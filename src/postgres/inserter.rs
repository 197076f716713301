//! Inserts rows into one of our tables. Starting the executor would cost several times the insert, so a table
//! that is as we made it is written directly. Any other, such as one with a trigger, gets an `INSERT`.

mod direct;
mod index;

use super::catalog;
use super::datum::Ctid;
use super::error::{Error, code};
use super::extension::update_needed;
use super::invalidation::Freshness;
use super::privilege::as_extension;
use super::spi::{Parameters, Plan};
use direct::{Batch, Direct};
use pgrx::pg_sys::{self, Oid};
use std::cell::{OnceCell, RefCell};
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::rc::Rc;

const LOCK: pg_sys::LOCKMODE = pg_sys::RowExclusiveLock as pg_sys::LOCKMODE;

pub struct Inserter {
    name: &'static CStr,
    columns: &'static [&'static CStr],
    /// Not dropped at exit, when Postgres's memory may be gone.
    prepared: ManuallyDrop<RefCell<Option<Rc<Prepared>>>>,
}

struct Prepared {
    oid: Oid,
    freshness: Freshness,
    /// Until the extension is updated, the table may lack the last columns.
    column_count: usize,
    /// Borrowed while it writes, since an index's function could insert in turn.
    direct: Option<RefCell<Direct>>,
    statement: OnceCell<Plan>,
}

impl Inserter {
    pub const fn new(name: &'static CStr, columns: &'static [&'static CStr]) -> Self {
        Self { name, columns, prepared: ManuallyDrop::new(RefCell::new(None)) }
    }

    /// Takes a value for each column. Says where the row went, if that costs nothing.
    pub fn insert(&self, values: Parameters) -> Option<Ctid> {
        let prepared = self.open();
        let values = self.existing(&prepared, values);
        // SAFETY: `open` has locked the table, and `direct` has checked the types.
        let place = prepared.direct(values).map(|mut direct| unsafe { direct.insert(values) });
        if place.is_none() {
            self.execute(&prepared, values);
        }
        place
    }

    /// Inserts each row that `rows` passes to its argument, with one WAL record for each page, as `COPY` writes.
    pub fn insert_all(&self, rows: impl FnOnce(&mut dyn FnMut(Parameters))) {
        let (prepared, mut batch) = (self.open(), None);
        rows(&mut |values| {
            let values = self.existing(&prepared, values);
            if batch.is_none() {
                batch = prepared.direct(values).map(Batch::new);
            }
            match &mut batch {
                // SAFETY: `open` has locked the table.
                Some(batch) => unsafe { batch.add(values) },
                None => self.execute(&prepared, values),
            }
        });
        if let Some(mut batch) = batch {
            // SAFETY: as above.
            unsafe { batch.flush() };
        }
    }

    fn existing<'a>(&self, prepared: &Prepared, values: Parameters<'a>) -> Parameters<'a> {
        assert_eq!(values.len(), self.columns.len());
        let (values, missing) = values.split_at(prepared.column_count);
        if missing.iter().any(|value| value.to_datum().is_some()) {
            update_needed().raise();
        }
        values
    }

    /// Taking the lock reports any change to the table and keeps out further ones, so the result is right when it is used.
    fn open(&self) -> Rc<Prepared> {
        loop {
            let known = self.prepared.borrow().clone();
            let oid = known.as_ref().map_or_else(|| catalog::internal_relation(self.name), |known| known.oid);
            if !known.as_ref().is_some_and(|known| known.holds_locks()) {
                // SAFETY: we are in a transaction. The relation need not exist.
                unsafe { pg_sys::LockRelationOid(oid, LOCK) };
            }
            match known {
                Some(known) if known.freshness.is_fresh() => return known,
                None if oid == catalog::internal_relation(self.name) => {
                    let prepared = Rc::new(self.prepare(oid));
                    self.prepared.replace(Some(prepared.clone()));
                    return prepared;
                }
                _ => drop(self.prepared.take()),
            }
        }
    }

    fn prepare(&self, oid: Oid) -> Prepared {
        if oid == pg_sys::InvalidOid {
            let message = format!("table webhooks_internal.{} does not exist", self.name.to_string_lossy());
            Error::new(code::UNDEFINED_OBJECT, message).raise();
        }
        let freshness = Freshness::default();
        freshness.depend_on(oid);
        freshness.depend_on_functions();
        // SAFETY: a catalog lookup.
        let exists = |name: &&CStr| unsafe { pg_sys::get_attnum(oid, name.as_ptr()) } > 0;
        let column_count = self.columns.iter().rposition(exists).map_or(0, |last| last + 1);
        let direct = Direct::new(oid, &self.columns[..column_count], &freshness).map(RefCell::new);
        Prepared { oid, freshness, column_count, direct, statement: OnceCell::new() }
    }

    fn execute(&self, prepared: &Prepared, values: Parameters) {
        let prepare = || {
            let names: Vec<_> = self.columns[..values.len()].iter().map(|name| name.to_string_lossy()).collect();
            let places: Vec<_> = (1..=values.len()).map(|number| format!("${number}")).collect();
            let (table, names, places) = (self.name.to_string_lossy(), names.join(", "), places.join(", "));
            let types = values.iter().map(|value| value.type_oid()).collect();
            Plan::new(&format!("INSERT INTO webhooks_internal.{table} ({names}) VALUES ({places})"), types)
        };
        as_extension(|| prepared.statement.get_or_init(prepare).rows(values, |_| ()));
    }
}

impl Prepared {
    fn holds_locks(&self) -> bool {
        self.direct.as_ref().is_some_and(|direct| direct.try_borrow().is_ok_and(|direct| direct.holds_locks()))
    }

    fn direct(&self, values: Parameters) -> Option<std::cell::RefMut<'_, Direct>> {
        self.direct.as_ref()?.try_borrow_mut().ok().filter(|direct| direct.takes(values))
    }
}

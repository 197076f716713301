//! What a row trigger is told.

use super::datum::ToSql;
use super::error::{Error, Result, boundary, code};
use super::spi::Row;
use pgrx::pg_sys::{self, Datum, Oid};

pub struct Firing {
    pub trigger: Oid,
    /// The table that holds the row, which may be a partition of the watched one.
    pub relation: Oid,
    pub old: Option<Row>,
    pub new: Option<Row>,
    old_tuple: pg_sys::HeapTuple,
    new_tuple: pg_sys::HeapTuple,
    table: pg_sys::Relation,
}

/// A row as a value of its table's type.
pub struct Record<'a>(&'a Firing, pg_sys::HeapTuple);

impl Firing {
    /// `OLD` and `NEW`.
    pub fn records(&self) -> [Record<'_>; 2] {
        [Record(self, self.old_tuple), Record(self, self.new_tuple)]
    }
}

impl ToSql for Record<'_> {
    fn type_oid(&self) -> Oid {
        // SAFETY: the table is open while the trigger runs.
        unsafe { (*(*self.0.table).rd_rel).reltype }
    }

    fn to_datum(&self) -> Option<Datum> {
        // SAFETY: the tuple is the table's, and both live while the trigger runs.
        (!self.1.is_null()).then(|| unsafe { pg_sys::heap_copy_tuple_as_datum(self.1, (*self.0.table).rd_att) })
    }
}

/// # Safety
/// `call` is the running call.
pub unsafe fn fire(call: pg_sys::FunctionCallInfo, body: fn(&Firing) -> Result<()>) -> Datum {
    boundary(|| {
        // SAFETY: the context is checked before it is cast, and its tuples outlive the call.
        let firing = unsafe {
            let data = pgrx::called_as_trigger(call).then(|| &*(*call).context.cast::<pg_sys::TriggerData>());
            let timing = pg_sys::TRIGGER_EVENT_TIMINGMASK | pg_sys::TRIGGER_EVENT_ROW;
            let Some(data) =
                data.filter(|data| data.tg_event & timing == pg_sys::TRIGGER_EVENT_AFTER | pg_sys::TRIGGER_EVENT_ROW)
            else {
                return Err(Error::new(
                    code::WRONG_STATE,
                    "this function runs only as a trigger that webhooks.watch() made",
                ));
            };
            let (old_tuple, new_tuple) = match data.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
                pg_sys::TRIGGER_EVENT_INSERT => (std::ptr::null_mut(), data.tg_trigtuple),
                pg_sys::TRIGGER_EVENT_DELETE => (data.tg_trigtuple, std::ptr::null_mut()),
                _ => (data.tg_trigtuple, data.tg_newtuple),
            };
            let table = data.tg_relation;
            let [old, new] = [old_tuple, new_tuple].map(|tuple| {
                (!tuple.is_null()).then(|| {
                    let mut row = Row::new((*table).rd_att);
                    row.load(tuple);
                    row
                })
            });
            Firing {
                trigger: (*data.tg_trigger).tgoid,
                relation: (*table).rd_id,
                old,
                new,
                old_tuple,
                new_tuple,
                table,
            }
        };
        body(&firing).map(|()| Datum::null())
    })
}

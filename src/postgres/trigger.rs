//! What a row trigger is told.

use super::datum::{ToSql, split};
use super::error::{Error, Result, boundary, code};
use super::spi::Row;
use pgrx::pg_sys::{self, Datum, Oid};

pub struct Firing {
    pub trigger: Oid,
    /// The table that holds the row, which may be a partition of the watched one.
    pub relation: Oid,
    pub old: Option<Row>,
    pub new: Option<Row>,
}

/// How the rows of a table or partition become values of the watched table's type.
pub struct Projection {
    pub row_type: Oid,
    /// Each column's place in that type, and in the rows.
    pub places: Vec<(usize, usize)>,
}

/// A row as a value of the watched table's type, or a null.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub projection: &'a Projection,
    pub row: Option<&'a Row>,
}

impl Firing {
    /// `OLD` and `NEW`.
    pub fn records<'a>(&'a self, projection: &'a Projection) -> [Record<'a>; 2] {
        [&self.old, &self.new].map(|row| Record { projection, row: row.as_ref() })
    }
}

impl ToSql for Record<'_> {
    fn type_oid(&self) -> Oid {
        self.projection.row_type
    }

    fn to_datum(&self) -> Option<Datum> {
        let row = self.row?;
        // SAFETY: there is an entry for each attribute, and each value's type is checked.
        unsafe {
            let descriptor = pg_sys::lookup_rowtype_tupdesc_copy(self.projection.row_type, -1);
            let count = (*descriptor).natts as usize;
            let (mut values, mut nulls) = (vec![Datum::null(); count], vec![true; count]);
            for &(to, from) in &self.projection.places {
                let value = row.value(from);
                assert_eq!(value.type_oid, pg_sys::SPI_gettypeid(descriptor, to as i32 + 1));
                (values[to], nulls[to]) = split(value.datum);
            }
            let tuple = pg_sys::heap_form_tuple(descriptor, values.as_mut_ptr(), nulls.as_mut_ptr());
            Some(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data))
        }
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
            Firing { trigger: (*data.tg_trigger).tgoid, relation: (*table).rd_id, old, new }
        };
        body(&firing).map(|()| Datum::null())
    })
}

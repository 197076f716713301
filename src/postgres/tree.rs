//! A parsed `SELECT`. It holds OIDs and not names, so it keeps its meaning through a rename.

mod comparison;
mod rewrite;
mod spelling;
mod uses;

pub use spelling::Spelt;
pub use uses::Object;

use super::error::{Error, code, preserving};
use super::{list, text};
use pgrx::pg_sys::{self, Node, NodeTag, Oid};
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;

// Unguarded, so that errors keep all their fields.
unsafe extern "C-unwind" {
    fn pg_parse_query(sql: *const c_char) -> *mut pg_sys::List;
    fn transformTopLevelStmt(state: *mut pg_sys::ParseState, raw: *mut pg_sys::RawStmt) -> *mut pg_sys::Query;
    fn parse_analyze_fixedparams(
        raw: *mut pg_sys::RawStmt,
        sql: *const c_char,
        types: *const Oid,
        count: c_int,
        environment: *mut pg_sys::QueryEnvironment,
    ) -> *mut pg_sys::Query;
}

pub struct Tree(CString);

impl Tree {
    /// Constants are read now, under the present settings. That can run a domain's check.
    pub fn parse(sql: &str, parameters: &[Oid]) -> Self {
        let sql = text::c_string(sql);
        // SAFETY: the text and the nodes live in the current memory context.
        unsafe {
            let (raw, count) = (one_select(sql), parameters.len() as c_int);
            let query = preserving(|| parse_analyze_fixedparams(raw, sql, parameters.as_ptr(), count, null_mut()));
            Self::of(query.cast())
        }
    }

    /// As if it had `FROM table AS old, table AS new`. Naming the table would take a privilege on its schema.
    pub fn parse_over(table: Oid, sql: &str) -> Self {
        let (sql, lock) = (text::c_string(sql), pg_sys::AccessShareLock as pg_sys::LOCKMODE);
        // SAFETY: this is how Postgres gives a rule its OLD and NEW. After an error the abort closes the table.
        unsafe {
            let (raw, state) = (one_select(sql), pg_sys::make_parsestate(null_mut()));
            (*state).p_sourcetext = sql;
            let table = pg_sys::relation_open(table, lock);
            for name in [c"old", c"new"] {
                let alias = pg_sys::makeAlias(name.as_ptr(), null_mut());
                let item = pg_sys::addRangeTableEntryForRelation(state, table, lock, alias, true, true);
                pg_sys::addNSItemToQuery(state, item, true, true, true);
            }
            pg_sys::relation_close(table, pg_sys::NoLock as pg_sys::LOCKMODE);
            Self::of(preserving(|| transformTopLevelStmt(state, raw)).cast())
        }
    }

    /// # Safety
    /// It is a query.
    unsafe fn of(query: *mut Node) -> Self {
        // SAFETY: any node can be written as a C string.
        Self(unsafe { CStr::from_ptr(pg_sys::nodeToString(query.cast())) }.into())
    }

    /// The `WHERE` clause as SQL that means the same under the present settings, with the names of today.
    pub fn condition(&self) -> String {
        // SAFETY: a `SELECT` has a join tree, and the text is a fresh C string.
        let [whole, rest] = [true, false].map(|with_condition| unsafe {
            let query = self.query();
            if !with_condition {
                (*(*query).jointree).quals = null_mut();
            }
            text::take_c_string(pg_sys::pg_get_querydef(query, false))
        });
        let clause = whole.strip_prefix(&rest).and_then(|clause| clause.trim_start().strip_prefix("WHERE"));
        clause.expect("the statement ends with its condition").trim().to_owned()
    }

    fn query(&self) -> *mut pg_sys::Query {
        // SAFETY: the text is what `nodeToString` made of a query.
        unsafe { pg_sys::stringToNode(self.0.as_ptr()).cast() }
    }
}

/// # Safety
/// It is a C string.
unsafe fn one_select(sql: *const c_char) -> *mut pg_sys::RawStmt {
    // SAFETY: the list holds raw statements, and the cast follows the node's tag.
    unsafe {
        if let [only] = list::cells(preserving(|| pg_parse_query(sql)))
            && let raw = only.ptr_value.cast::<pg_sys::RawStmt>()
            && pgrx::is_a((*raw).stmt, NodeTag::T_SelectStmt)
            && (*(*raw).stmt.cast::<pg_sys::SelectStmt>()).op == pg_sys::SetOperation::SETOP_NONE
        {
            return raw;
        }
    }
    Error::new(code::INVALID_PARAMETER, "it must be one expression").raise()
}

/// The place of the column that an expression is, `depth` subqueries down, if it is of the statement's own tables.
/// A whole row has the place -1.
///
/// # Safety
/// It is a parsed expression.
unsafe fn own_column(node: *mut Node, depth: usize) -> Option<isize> {
    // SAFETY: the cast follows the node's tag.
    let column = unsafe { pgrx::is_a(node, NodeTag::T_Var).then(|| &*node.cast::<pg_sys::Var>()) }?;
    (column.varlevelsup as usize == depth).then_some(isize::from(column.varattno) - 1)
}

/// Whether it is a constant, or a list of them.
///
/// # Safety
/// It is a parsed expression.
unsafe fn is_constant(node: *mut Node) -> bool {
    // SAFETY: the cast follows the node's tag.
    unsafe {
        let elements = || list::cells((*node.cast::<pg_sys::ArrayExpr>()).elements).iter();
        pgrx::is_a(node, NodeTag::T_Const)
            || (pgrx::is_a(node, NodeTag::T_ArrayExpr) && elements().all(|cell| is_constant(cell.ptr_value.cast())))
    }
}

/// # Safety
/// It is a parsed expression.
unsafe fn is_whole_row(node: *mut Node, depth: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe { own_column(node, depth) == Some(-1) }
}

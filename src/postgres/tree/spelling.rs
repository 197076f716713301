//! The types whose values a statement may turn into text, or read from text. Labels and column names are part of that.

use super::{Object, Tree, is_constant, is_whole_row, own_column};
use crate::postgres::error::boundary;
use crate::postgres::{list, text};
use pgrx::pg_sys::{self, InvalidOid, Node, NodeTag, Oid};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

#[derive(Default)]
pub struct Spelt {
    /// With the types inside them, however deep.
    pub types: Vec<Oid>,
    /// Those of the row types among them, each with its name.
    pub columns: Vec<(Object, String)>,
}

#[derive(Default)]
struct Walk {
    spelt: Vec<Oid>,
    /// Whatever an anonymous record could hold.
    at_hand: Vec<Oid>,
    is_operand: bool,
    queries: usize,
}

impl Tree {
    pub fn spelt(&self) -> Spelt {
        let (mut walk, mut spelt) = (Walk::default(), Spelt::default());
        // SAFETY: the tree is a query.
        unsafe { walk.visit(self.query().cast()) };
        walk.spelt.into_iter().for_each(|type_oid| spelt.add(type_oid));
        if spelt.types.contains(&pg_sys::RECORDOID) {
            walk.at_hand.into_iter().for_each(|type_oid| spelt.add(type_oid));
        }
        spelt
    }
}

impl Spelt {
    fn add(&mut self, type_oid: Oid) {
        if type_oid == InvalidOid || self.types.contains(&type_oid) {
            return;
        }
        self.types.push(type_oid);
        // SAFETY: the type exists, and a row type has a descriptor.
        unsafe {
            self.add(pg_sys::getBaseType(type_oid));
            self.add(pg_sys::get_element_type(type_oid));
            self.add(pg_sys::get_range_subtype(type_oid));
            self.add(pg_sys::get_multirange_range(type_oid));
            let relation = pg_sys::get_typ_typrelid(type_oid);
            if relation != InvalidOid {
                let columns = pgrx::PgTupleDesc::from_pg_unchecked(pg_sys::lookup_rowtype_tupdesc_copy(type_oid, -1));
                for column in columns.iter().filter(|column| !column.attisdropped) {
                    let name = text::take_c_string(pg_sys::get_attname(relation, column.attnum, false));
                    self.columns.push((Object::column(relation, column.attnum), name));
                    self.add(column.atttypid);
                }
            }
        }
    }
}

unsafe extern "C-unwind" fn visit(node: *mut Node, walk: *mut c_void) -> bool {
    // SAFETY: the walker passes on the context that it was given.
    boundary(|| Ok(!node.is_null() && unsafe { (*walk.cast::<Walk>()).visit(node) }))
}

impl Walk {
    /// # Safety
    /// `node` is part of a parsed query.
    unsafe fn visit(&mut self, node: *mut Node) -> bool {
        use NodeTag::*;
        let (context, is_operand) = ((&raw mut *self).cast(), self.is_operand);
        // SAFETY: each cast follows the node's tag, and what is left as an operand is an expression.
        unsafe {
            match (*node).type_ {
                T_Query => {
                    (self.queries, self.is_operand) = (self.queries + 1, false);
                    let flags = pg_sys::QTW_IGNORE_JOINALIASES | pg_sys::QTW_EXAMINE_RTES_BEFORE;
                    pg_sys::query_tree_walker(node.cast(), Some(visit), context, flags as c_int);
                    self.queries -= 1;
                }
                T_RangeTblEntry if self.queries > 1 => {
                    self.at_hand.push(pg_sys::get_rel_type_id((*node.cast::<pg_sys::RangeTblEntry>()).relid))
                }
                T_RangeTblEntry | T_SortGroupClause => {}
                T_OpExpr | T_DistinctExpr if is_mirrored(&*node.cast(), self.queries - 1) => {}
                T_List | T_TargetEntry => drop(pg_sys::expression_tree_walker(node, Some(visit), context)),
                tag => {
                    self.is_operand = spells(node);
                    if is_operand || self.is_operand {
                        self.spelt.push(pg_sys::exprType(node));
                    } else if matches!(tag, T_Var | T_Const | T_FuncExpr | T_FieldSelect) {
                        self.at_hand.push(pg_sys::exprType(node));
                    }
                    pg_sys::expression_tree_walker(node, Some(visit), context);
                }
            }
        }
        self.is_operand = is_operand;
        false
    }
}

/// Whether it may turn its operands into text, or read its result from text.
///
/// # Safety
/// `node` is part of a parsed query.
unsafe fn spells(node: *mut Node) -> bool {
    /// A label can change, so Postgres calls none of its own functions immutable that print or read one.
    unsafe extern "C-unwind" fn may_spell(function: Oid, _: *mut c_void) -> bool {
        // SAFETY: the function exists.
        boundary(|| unsafe {
            Ok(function.to_u32() >= pg_sys::FirstNormalObjectId
                || pg_sys::func_volatile(function) as u8 != pg_sys::PROVOLATILE_IMMUTABLE
                || [pg_sys::JSONOID, pg_sys::JSONBOID].contains(&pg_sys::get_func_rettype(function)))
        })
    }
    // SAFETY: the cast follows the node's tag.
    unsafe {
        match (*node).type_ {
            NodeTag::T_XmlExpr => true,
            #[cfg(not(feature = "pg15"))]
            NodeTag::T_JsonConstructorExpr | NodeTag::T_JsonValueExpr => true,
            #[cfg(not(any(feature = "pg15", feature = "pg16")))]
            NodeTag::T_JsonExpr => true,
            // Such a test shows the condition no text, and its body is its author's concern.
            NodeTag::T_FuncExpr if pg_sys::exprType(node) == pg_sys::BOOLOID => {
                let arguments = list::cells((*node.cast::<pg_sys::FuncExpr>()).args);
                arguments.iter().any(|cell| pgrx::is_a(cell.ptr_value.cast(), NodeTag::T_Const))
            }
            _ => pg_sys::check_functions_in_node(node, Some(may_spell), null_mut()),
        }
    }
}

/// Whether it asks only if `OLD` and `NEW` are spelt alike, which no rename changes.
///
/// # Safety
/// It is a parsed expression, `depth` subqueries down.
unsafe fn is_mirrored(call: &pg_sys::OpExpr, depth: usize) -> bool {
    // SAFETY: an operator has a name, and the tree is our own copy.
    unsafe {
        let [left, right] = list::cells(call.args) else { return false };
        let [Some(one), Some(other)] = [left, right].map(|side| printed_column(side.ptr_value.cast(), depth)) else {
            return false;
        };
        let table = std::mem::replace(&mut (*other).varno, (*one).varno);
        let is_alike = pg_sys::equal(left.ptr_value, right.ptr_value);
        (*other).varno = table;
        is_alike && matches!(&*text::take_c_string(pg_sys::get_opname(call.opno)), "=" | "<>")
    }
}

/// The column or whole row that the expression only prints. A whole row may lose keys that are given as constants.
///
/// # Safety
/// It is a parsed expression, `depth` subqueries down.
unsafe fn printed_column(node: *mut Node, depth: usize) -> Option<*mut pg_sys::Var> {
    // SAFETY: each cast follows the node's tag, and these functions have the arguments that are read.
    unsafe {
        let (function, arguments) = match (*node).type_ {
            NodeTag::T_CoerceViaIO if pg_sys::exprType(node) == pg_sys::TEXTOID => {
                return printed_column((*node.cast::<pg_sys::CoerceViaIO>()).arg.cast(), depth);
            }
            NodeTag::T_FuncExpr => {
                let call = &*node.cast::<pg_sys::FuncExpr>();
                (call.funcid, call.args)
            }
            NodeTag::T_OpExpr => {
                let call = &*node.cast::<pg_sys::OpExpr>();
                (call.opfuncid, call.args)
            }
            _ => return own_column(node, depth).map(|_| node.cast()),
        };
        let is_built_in = function.to_u32() < pg_sys::FirstNormalObjectId;
        match (&*text::take_c_string(pg_sys::get_func_name(function)), list::cells(arguments)) {
            ("to_jsonb" | "to_json" | "row_to_json", [value]) if is_built_in => {
                printed_column(value.ptr_value.cast(), depth)
            }
            ("jsonb_delete", [value, keys]) if is_built_in && is_constant(keys.ptr_value.cast()) => {
                printed_column(value.ptr_value.cast(), depth).filter(|column| is_whole_row(column.cast(), depth))
            }
            _ => None,
        }
    }
}

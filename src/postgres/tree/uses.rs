//! What a parsed statement reads and calls.

use super::comparison::Comparison;
use super::{Tree, is_whole_row, own_column};
use crate::postgres::error::boundary;
use crate::postgres::render::Value;
use crate::postgres::{list, text};
use pgrx::pg_sys::{self, Node, NodeTag, Oid};
use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

const TEXT_SEARCH_DICTIONARIES: Oid = Oid::from_u32(3600);
const TEXT_SEARCH_CONFIGURATIONS: Oid = Oid::from_u32(3602);

/// Something in the catalogs that is not built in.
#[derive(Clone, Copy, PartialEq)]
pub struct Object {
    class: Oid,
    pub oid: Oid,
    column: i32,
}

#[derive(Default)]
pub struct Uses {
    /// Outermost first. It leaves out the tables in the statement's own `FROM`.
    pub objects: Vec<Object>,
    /// The places of the columns that it reads from those tables, from 0.
    pub columns: BTreeSet<usize>,
    /// Those of them that it casts to another type.
    pub cast_columns: BTreeSet<usize>,
    /// It does more with one of those tables' whole rows than ask whether there is one.
    pub reads_whole_rows: bool,
    pub comparisons: Vec<Comparison>,
    /// The type that each of its operators and functions gives, less casts.
    results: Vec<Oid>,
    strings: Vec<Value<'static>>,
    queries: Vec<*mut pg_sys::Query>,
}

impl Object {
    pub(super) fn column(relation: Oid, number: i16) -> Self {
        Self { class: pg_sys::RelationRelationId, oid: relation, column: number.into() }
    }

    pub fn is_function(self) -> bool {
        self.class == pg_sys::ProcedureRelationId
    }

    pub fn is_relation(self) -> bool {
        self.class == pg_sys::RelationRelationId && self.column == 0
    }

    /// Until the transaction ends, it can be neither renamed nor dropped.
    pub fn lock(self) {
        let mode = pg_sys::AccessShareLock as pg_sys::LOCKMODE;
        // SAFETY: we are in a transaction. The object need not exist.
        unsafe {
            match self.class {
                pg_sys::RelationRelationId => pg_sys::LockRelationOid(self.oid, mode),
                class => pg_sys::LockDatabaseObject(class, self.oid, 0, mode),
            }
        }
    }

    /// Its qualified name, as `pg_identify_object` gives it.
    pub fn identity(self) -> String {
        let address = pg_sys::ObjectAddress { classId: self.class, objectId: self.oid, objectSubId: self.column };
        // SAFETY: it returns a fresh C string, or raises an error.
        unsafe { text::take_c_string(pg_sys::getObjectIdentity(&address, false)) }
    }
}

impl Tree {
    pub fn uses(&self) -> Uses {
        let mut uses = Uses::default();
        // SAFETY: the tree is a query.
        unsafe { uses.visit(self.query().cast()) };
        uses
    }

    /// Whether each step gives the type that it gave in an earlier parse of the same text, or a wider integer.
    pub fn calculates_like(&self, earlier: &Self) -> bool {
        let width = |of| [pg_sys::INT2OID, pg_sys::INT4OID, pg_sys::INT8OID].iter().position(|integer| *integer == of);
        let is_alike = |(before, now)| before == now || (width(before).is_some() && width(before) < width(now));
        earlier.uses().results.into_iter().zip(self.uses().results).all(is_alike)
    }

    /// The constants that could hold a name, such as strings, arrays and JSON paths, as text.
    pub fn strings(&self) -> BTreeSet<String> {
        self.uses().strings.into_iter().filter_map(Value::text).collect()
    }
}

/// What the expression casts, if it is a cast.
///
/// # Safety
/// It is a parsed expression.
unsafe fn cast_operand(node: *mut Node) -> Option<*mut Node> {
    use pg_sys::CoercionForm::{COERCE_EXPLICIT_CAST, COERCE_IMPLICIT_CAST};
    // SAFETY: each cast follows the node's tag.
    unsafe {
        Some(match (*node).type_ {
            NodeTag::T_RelabelType => (*node.cast::<pg_sys::RelabelType>()).arg.cast(),
            NodeTag::T_CoerceViaIO => (*node.cast::<pg_sys::CoerceViaIO>()).arg.cast(),
            NodeTag::T_ArrayCoerceExpr => (*node.cast::<pg_sys::ArrayCoerceExpr>()).arg.cast(),
            NodeTag::T_CoerceToDomain => (*node.cast::<pg_sys::CoerceToDomain>()).arg.cast(),
            NodeTag::T_FuncExpr => {
                let call = &*node.cast::<pg_sys::FuncExpr>();
                let is_cast = [COERCE_EXPLICIT_CAST, COERCE_IMPLICIT_CAST].contains(&call.funcformat);
                list::cells(call.args).first().filter(|_| is_cast)?.ptr_value.cast()
            }
            _ => return None,
        })
    }
}

unsafe extern "C-unwind" fn visit(node: *mut Node, uses: *mut c_void) -> bool {
    // SAFETY: the walker passes on the context that it was given.
    boundary(|| Ok(!node.is_null() && unsafe { (*uses.cast::<Uses>()).visit(node) }))
}

unsafe extern "C-unwind" fn visit_function(function: Oid, uses: *mut c_void) -> bool {
    // SAFETY: as above.
    unsafe { (*uses.cast::<Uses>()).add(pg_sys::ProcedureRelationId, function, 0) };
    false
}

impl Uses {
    fn add(&mut self, class: Oid, oid: Oid, column: i32) {
        let object = Object { class, oid, column };
        if oid.to_u32() >= pg_sys::FirstNormalObjectId && !self.objects.contains(&object) {
            self.objects.push(object);
        }
    }

    /// # Safety
    /// `node` is part of a parsed query.
    unsafe fn visit(&mut self, node: *mut Node) -> bool {
        use NodeTag::*;
        let context = (&raw mut *self).cast();
        // SAFETY: each cast follows the node's tag.
        unsafe {
            pg_sys::check_functions_in_node(node, Some(visit_function), context);
            let depth = self.queries.len().saturating_sub(1);
            let cast = cast_operand(node).and_then(|operand| own_column(operand, depth));
            self.cast_columns.extend(cast.and_then(|place| usize::try_from(place).ok()));
            if matches!((*node).type_, T_OpExpr | T_FuncExpr) && cast_operand(node).is_none() {
                self.results.push(pg_sys::exprType(node));
            }
            self.reads_whole_rows |= is_whole_row(node, depth);
            match (*node).type_ {
                T_Query => {
                    self.queries.push(node.cast());
                    let flags = pg_sys::QTW_IGNORE_JOINALIASES | pg_sys::QTW_EXAMINE_RTES_BEFORE;
                    pg_sys::query_tree_walker(node.cast(), Some(visit), context, flags as c_int);
                    self.queries.pop();
                    return false;
                }
                T_RangeTblEntry => {
                    if self.queries.len() > 1 {
                        self.add(pg_sys::RelationRelationId, (*node.cast::<pg_sys::RangeTblEntry>()).relid, 0);
                    }
                    return false;
                }
                T_NullTest if is_whole_row((*node.cast::<pg_sys::NullTest>()).arg.cast(), depth) => return false,
                T_Var => self.visit_column(&*node.cast()),
                T_OpExpr | T_DistinctExpr | T_NullIfExpr => {
                    let call = &*node.cast::<pg_sys::OpExpr>();
                    self.visit_operator(call.opno, call.args)
                }
                T_ScalarArrayOpExpr => {
                    let call = &*node.cast::<pg_sys::ScalarArrayOpExpr>();
                    self.visit_operator(call.opno, call.args)
                }
                T_CollateExpr => {
                    self.add(pg_sys::CollationRelationId, (*node.cast::<pg_sys::CollateExpr>()).collOid, 0)
                }
                T_FieldSelect => {
                    let field = &*node.cast::<pg_sys::FieldSelect>();
                    let composite = pg_sys::get_typ_typrelid(pg_sys::getBaseType(pg_sys::exprType(field.arg.cast())));
                    self.add(pg_sys::RelationRelationId, composite, field.fieldnum.into());
                }
                T_Const => self.visit_constant(&*node.cast()),
                T_RelabelType | T_CoerceViaIO | T_ArrayCoerceExpr | T_CoerceToDomain | T_RowExpr | T_ArrayExpr => {
                    self.add(pg_sys::TypeRelationId, pg_sys::exprType(node), 0)
                }
                _ => {}
            }
            pg_sys::expression_tree_walker(node, Some(visit), context)
        }
    }

    /// # Safety
    /// The arguments belong to the query that is being visited.
    unsafe fn visit_operator(&mut self, operator: Oid, arguments: *mut pg_sys::List) {
        self.add(pg_sys::OperatorRelationId, operator, 0);
        // SAFETY: as the caller promises.
        self.comparisons.extend(unsafe { Comparison::made_by(operator, arguments, self.queries.len() - 1) });
    }

    /// # Safety
    /// The column belongs to the query that is being visited.
    unsafe fn visit_column(&mut self, column: &pg_sys::Var) {
        let level = self.queries.len() - 1 - column.varlevelsup as usize;
        // SAFETY: a column names an entry of its query's range table.
        let table = unsafe {
            &*list::cells((*self.queries[level]).rtable)[column.varno as usize - 1]
                .ptr_value
                .cast::<pg_sys::RangeTblEntry>()
        };
        match column.varattno {
            ..=0 => {}
            number if level == 0 => drop(self.columns.insert(number as usize - 1)),
            number => self.add(pg_sys::RelationRelationId, table.relid, number.into()),
        }
    }

    fn visit_constant(&mut self, constant: &pg_sys::Const) {
        if !constant.constisnull && (constant.constlen < 0 || constant.consttype == pg_sys::NAMEOID) {
            self.strings.push(Value::new(constant.consttype, Some(constant.constvalue)));
        }
        // SAFETY: the type exists.
        let element = unsafe { pg_sys::get_element_type(constant.consttype) };
        let is_array = element != pg_sys::InvalidOid;
        // SAFETY: as above.
        let class = match if is_array { unsafe { pg_sys::getBaseType(element) } } else { constant.consttype } {
            pg_sys::REGCLASSOID => pg_sys::RelationRelationId,
            pg_sys::REGTYPEOID => pg_sys::TypeRelationId,
            pg_sys::REGPROCOID | pg_sys::REGPROCEDUREOID => pg_sys::ProcedureRelationId,
            pg_sys::REGOPEROID | pg_sys::REGOPERATOROID => pg_sys::OperatorRelationId,
            pg_sys::REGNAMESPACEOID => pg_sys::NamespaceRelationId,
            pg_sys::REGCOLLATIONOID => pg_sys::CollationRelationId,
            pg_sys::REGCONFIGOID => TEXT_SEARCH_CONFIGURATIONS,
            pg_sys::REGDICTIONARYOID => TEXT_SEARCH_DICTIONARIES,
            _ => return self.add(pg_sys::TypeRelationId, constant.consttype, 0),
        };
        self.add(pg_sys::TypeRelationId, constant.consttype, 0);
        let values = if is_array && !constant.constisnull {
            let (mut values, mut nulls, mut count) = (null_mut(), null_mut(), 0);
            // SAFETY: it is an array of OIDs. A null among them is given as 0.
            unsafe {
                let (array, align) =
                    (pg_sys::pg_detoast_datum(constant.constvalue.cast_mut_ptr()), pg_sys::TYPALIGN_INT);
                pg_sys::deconstruct_array(
                    array.cast(),
                    element,
                    4,
                    true,
                    align as c_char,
                    &mut values,
                    &mut nulls,
                    &mut count,
                );
                std::slice::from_raw_parts(values, count as usize)
            }
        } else {
            std::slice::from_ref(&constant.constvalue)
        };
        values.iter().for_each(|value| self.add(class, Oid::from(value.value() as u32), 0));
    }
}

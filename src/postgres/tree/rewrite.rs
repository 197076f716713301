//! Changing what a condition says.

use super::{Tree, is_constant, is_whole_row};
use crate::postgres::error::{boundary, preserving};
use crate::postgres::{list, text};
use pgrx::pg_sys::{self, InvalidOid, Node, NodeTag, Oid};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

type Mutator = unsafe extern "C-unwind" fn(*mut Node, *mut c_void) -> *mut Node;

unsafe extern "C-unwind" {
    #[cfg_attr(not(feature = "pg15"), link_name = "expression_tree_mutator_impl")]
    fn expression_tree_mutator(node: *mut Node, mutator: Mutator, context: *mut c_void) -> *mut Node;
    #[cfg_attr(not(feature = "pg15"), link_name = "query_tree_mutator_impl")]
    fn query_tree_mutator(query: *mut pg_sys::Query, mutator: Mutator, context: *mut c_void, flags: c_int)
    -> *mut Node;
}

struct Rewrite<'a> {
    /// Gives what takes the place of a node, that many subqueries down. It may change the node, which is a copy.
    replace: &'a dyn Fn(*mut Node, usize) -> *mut Node,
    /// How many queries have been entered.
    queries: usize,
}

impl Tree {
    /// `NEW IS NOT NULL` asks whether there is a row. In SQL it would be false as soon as any column is null.
    pub fn with_presence_tests(&self) -> Self {
        // SAFETY: the cast follows the node's tag.
        self.rewritten(&|node, depth| unsafe {
            let test = node.cast::<pg_sys::NullTest>();
            if !pgrx::is_a(node, NodeTag::T_NullTest)
                || (*test).nulltesttype == pg_sys::NullTestType::IS_NULL
                || !is_whole_row((*test).arg.cast(), depth)
            {
                return node;
            }
            (*test).nulltesttype = pg_sys::NullTestType::IS_NULL;
            pg_sys::make_notclause(test.cast()).cast()
        })
    }

    /// `EXISTS (SELECT * ...)` reads none of the columns that it lists.
    pub fn without_unread_columns(&self) -> Self {
        // SAFETY: each cast follows the node's tag, and a subquery lists `TargetEntry`s.
        self.rewritten(&|node, _| unsafe {
            let link = node.cast::<pg_sys::SubLink>();
            if pgrx::is_a(node, NodeTag::T_SubLink) && (*link).subLinkType == pg_sys::SubLinkType::EXISTS_SUBLINK {
                let query = &mut *(*link).subselect.cast::<pg_sys::Query>();
                let mut listed =
                    list::cells(query.targetList).iter().map(|cell| &*cell.ptr_value.cast::<pg_sys::TargetEntry>());
                if query.setOperations.is_null()
                    && listed.all(|entry| entry.ressortgroupref == 0 && pgrx::is_a(entry.expr.cast(), NodeTag::T_Var))
                {
                    query.targetList = null_mut();
                }
            }
            node
        })
    }

    /// Takes their type off these types' constants where they are compared for equality, so that printing and parsing
    /// gives them that of the other side. Another type may sort differently.
    pub fn with_untyped_constants(&self, types: &[Oid]) -> Self {
        // SAFETY: each cast follows the node's tag, and an operator has a name and a list of arguments.
        self.rewritten(&|node, _| unsafe {
            let (operator, arguments) = match (*node).type_ {
                NodeTag::T_OpExpr | NodeTag::T_DistinctExpr => {
                    let call = &*node.cast::<pg_sys::OpExpr>();
                    (call.opno, call.args)
                }
                NodeTag::T_ScalarArrayOpExpr => {
                    let call = &*node.cast::<pg_sys::ScalarArrayOpExpr>();
                    (call.opno, call.args)
                }
                _ => return node,
            };
            if matches!(&*text::take_c_string(pg_sys::get_opname(operator)), "=" | "<>") {
                for cell in std::slice::from_raw_parts_mut((*arguments).elements, (*arguments).length as usize) {
                    cell.ptr_value =
                        untyped(cell.ptr_value.cast(), types).map_or(cell.ptr_value, |constant| constant.cast());
                }
            }
            node
        })
    }

    fn rewritten(&self, replace: &dyn Fn(*mut Node, usize) -> *mut Node) -> Self {
        let mut rewrite = Rewrite { replace, queries: 0 };
        // SAFETY: the tree is a query, and so is its copy.
        unsafe { Self::of(mutate(self.query().cast(), (&raw mut rewrite).cast())) }
    }
}

unsafe extern "C-unwind" fn mutate(node: *mut Node, context: *mut c_void) -> *mut Node {
    if node.is_null() {
        return node;
    }
    // SAFETY: Postgres passes on the context that it was given, and the cast follows the node's tag.
    boundary(|| unsafe {
        let Rewrite { replace, queries } = *context.cast::<Rewrite>();
        if pgrx::is_a(node, NodeTag::T_Query) {
            let mut inner = Rewrite { replace, queries: queries + 1 };
            return Ok(preserving(|| query_tree_mutator(node.cast(), mutate, (&raw mut inner).cast(), 0)));
        }
        Ok(replace(preserving(|| expression_tree_mutator(node, mutate, context)), queries - 1))
    })
}

/// A constant of one of the types, or a list of them, as a string of no type.
///
/// # Safety
/// It is a parsed expression.
unsafe fn untyped(mut node: *mut Node, types: &[Oid]) -> Option<*mut pg_sys::Const> {
    // SAFETY: each cast follows the node's tag, and the value has the type whose output function is called.
    unsafe {
        if is_constant(node) {
            node = pg_sys::eval_const_expressions(null_mut(), node);
        }
        let constant =
            pgrx::is_a(node, NodeTag::T_Const).then(|| &*node.cast::<pg_sys::Const>()).filter(|constant| {
                let own = [constant.consttype, pg_sys::get_element_type(constant.consttype)];
                !constant.constisnull && own.iter().any(|own| types.contains(own))
            })?;
        let (mut output, mut is_varlena) = (InvalidOid, false);
        pg_sys::getTypeOutputInfo(constant.consttype, &mut output, &mut is_varlena);
        let string = pg_sys::OidOutputFunctionCall(output, constant.constvalue);
        Some(pg_sys::makeConst(pg_sys::UNKNOWNOID, -1, InvalidOid, -2, string.into(), false, false))
    }
}

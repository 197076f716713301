//! What a statement may do to the things that watches use.

use super::{Statement, find, name, name_parts};
use crate::postgres::list;
use pgrx::pg_sys::{self, Node, NodeTag, ObjectType, Oid};

#[derive(Clone, PartialEq)]
pub enum Effect {
    RenamesColumn {
        old: String,
        new: String,
    },
    RenamesSchema {
        old: String,
        new: String,
    },
    RenamesLabel {
        of: Oid,
        old: String,
        new: String,
    },
    /// Or moves to another schema.
    Renames,
    /// It `may_break` a watch if it changes a type or the owner, adds or drops a column, or drops a key.
    AltersTable {
        may_break: bool,
        changes_owner: bool,
        /// The columns whose `USING` does more than cast them.
        recomputed: Vec<String>,
    },
    /// A function, an operator or a cast, which could take calls that were meant for another.
    Overloads,
    CreatesTable,
    CreatesTrigger,
    Grants,
    Drops,
}

pub struct Scope {
    pub effect: Effect,
    /// The table or composite type that it names.
    pub relation: Option<Oid>,
    /// The unqualified name of what it changes. It is empty if that could be anything.
    pub name: Option<String>,
    /// The name that it renames a function to, under which that could take another's calls.
    pub new_function_name: Option<String>,
}

impl Statement {
    /// `None` if it cannot matter to a watch. Call it before the statement runs, while its names still resolve.
    pub fn scope(self) -> Option<Scope> {
        use NodeTag::*;
        let mut new_function_name = None;
        // SAFETY: each cast follows the node's tag, and the fields are as the grammar leaves them.
        let (effect, relation, name) = unsafe {
            let (node, none) = (self.0, std::ptr::null_mut());
            match (*node).type_ {
                T_RenameStmt => {
                    let rename = &*node.cast::<pg_sys::RenameStmt>();
                    let (old, new) = (name(rename.subname), name(rename.newname)?);
                    let effect = match rename.renameType {
                        ObjectType::OBJECT_COLUMN | ObjectType::OBJECT_ATTRIBUTE => {
                            Effect::RenamesColumn { old: old.clone()?, new }
                        }
                        ObjectType::OBJECT_SCHEMA => Effect::RenamesSchema { old: old.clone()?, new },
                        _ => {
                            new_function_name = pgrx::is_a(rename.object, T_ObjectWithArgs).then_some(new);
                            Effect::Renames
                        }
                    };
                    (effect, rename.relation, old.or_else(|| last_name(rename.object)))
                }
                T_AlterObjectSchemaStmt => {
                    let alter = &*node.cast::<pg_sys::AlterObjectSchemaStmt>();
                    let is_extension = alter.objectType == ObjectType::OBJECT_EXTENSION;
                    (
                        Effect::Renames,
                        alter.relation,
                        if is_extension { Some(String::new()) } else { last_name(alter.object) },
                    )
                }
                T_AlterEnumStmt => {
                    let alter = &*node.cast::<pg_sys::AlterEnumStmt>();
                    let (old, new) = (name(alter.oldVal)?, name(alter.newVal)?);
                    let of = pg_sys::LookupTypeNameOid(
                        std::ptr::null_mut(),
                        pg_sys::makeTypeNameFromNameList(alter.typeName),
                        true,
                    );
                    (Effect::RenamesLabel { of, old: old.clone(), new }, none, Some(old))
                }
                T_AlterTableStmt => {
                    let alter = &*node.cast::<pg_sys::AlterTableStmt>();
                    let commands =
                        list::cells(alter.cmds).iter().map(|cell| &*cell.ptr_value.cast::<pg_sys::AlterTableCmd>());
                    use pg_sys::AlterTableType::{
                        AT_AddColumn, AT_AlterColumnType, AT_ChangeOwner, AT_DropColumn, AT_DropConstraint,
                    };
                    let changes_owner = commands.clone().any(|command| command.subtype == AT_ChangeOwner);
                    let may_break = changes_owner
                        || commands.clone().any(|command| {
                            [AT_AddColumn, AT_AlterColumnType, AT_DropColumn, AT_DropConstraint]
                                .contains(&command.subtype)
                        });
                    let retyped = commands.filter(|command| command.subtype == AT_AlterColumnType);
                    let recomputed = retyped.filter_map(|command| {
                        let using = (*command.def.cast::<pg_sys::ColumnDef>()).raw_default;
                        name(command.name)
                            .filter(|column| !using.is_null() && cast_column(using).as_ref() != Some(column))
                    });
                    (
                        Effect::AltersTable { may_break, changes_owner, recomputed: recomputed.collect() },
                        alter.relation,
                        None,
                    )
                }
                T_CreateFunctionStmt => {
                    (Effect::Overloads, none, name_parts((*node.cast::<pg_sys::CreateFunctionStmt>()).funcname).pop())
                }
                T_DefineStmt => {
                    (Effect::Overloads, none, name_parts((*node.cast::<pg_sys::DefineStmt>()).defnames).pop())
                }
                T_CreateStmt | T_CreateTableAsStmt => (Effect::CreatesTable, none, None),
                T_CreateTrigStmt => (Effect::CreatesTrigger, (*node.cast::<pg_sys::CreateTrigStmt>()).relation, None),
                T_GrantStmt => (Effect::Grants, none, None),
                T_CreateCastStmt => (Effect::Overloads, none, Some(String::new())),
                T_DropStmt if (*node.cast::<pg_sys::DropStmt>()).removeType == ObjectType::OBJECT_CAST => {
                    (Effect::Overloads, none, Some(String::new()))
                }
                T_DropStmt | T_DropOwnedStmt => (Effect::Drops, none, None),
                _ => return None,
            }
        };
        // SAFETY: the relation is null or part of the tree.
        let (relation, relation_name) =
            unsafe { relation.as_ref().map(|relation| (find(relation), super::name(relation.relname))) }.unzip();
        Some(Scope { effect, relation: relation.flatten(), name: name.or(relation_name.flatten()), new_function_name })
    }
}

/// The column that an expression reads, if it does nothing else but cast it.
///
/// # Safety
/// It is an expression as the grammar leaves it.
unsafe fn cast_column(expression: *mut Node) -> Option<String> {
    // SAFETY: each cast follows the node's tag.
    unsafe {
        match (*expression).type_ {
            NodeTag::T_TypeCast => cast_column((*expression.cast::<pg_sys::TypeCast>()).arg),
            NodeTag::T_ColumnRef => last_name((*expression.cast::<pg_sys::ColumnRef>()).fields.cast()),
            _ => None,
        }
    }
}

/// # Safety
/// `object` is null, or names an object as a statement does.
unsafe fn last_name(object: *mut Node) -> Option<String> {
    // SAFETY: each cast follows the node's tag.
    unsafe {
        match object.as_ref()?.type_ {
            NodeTag::T_String => name((*object.cast::<pg_sys::String>()).sval),
            NodeTag::T_List => last_name(list::cells(object.cast()).last()?.ptr_value.cast()),
            NodeTag::T_ObjectWithArgs => last_name((*object.cast::<pg_sys::ObjectWithArgs>()).objname.cast()),
            NodeTag::T_TypeName => last_name((*object.cast::<pg_sys::TypeName>()).names.cast()),
            _ => None,
        }
    }
}

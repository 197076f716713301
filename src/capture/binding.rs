//! Fixes what the names and the constants in a watch's SQL mean.
//!
//! A dump keeps only text. So the condition is stored with every name qualified and every cast spelt out,
//! beside the identities of what it and the payload function use.

use super::definition::Definition;
use super::table::{Column, Table};
use super::words::mentions;
use crate::postgres::error::{Error, Result, code};
use crate::postgres::privilege::{SAFE_PATH, as_extension, as_role};
use crate::postgres::render::as_owner;
use crate::postgres::tree::{Object, Spelt, Tree};
use crate::postgres::{Oid, guc, transaction};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;

/// A condition keeps these as its definer had them. In storage format 1 the first two were the standard ones.
const DEFINERS_SETTINGS: [&CStr; 4] =
    [c"TimeZone", c"DateStyle", c"timezone_abbreviations", c"default_text_search_config"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    pub condition: Option<String>,
    /// The table's columns that the condition reads.
    pub reads: Vec<String>,
    pub uses: BTreeSet<String>,
    /// The constants of a condition that reads whole rows.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    strings: BTreeSet<String>,
    settings: BTreeMap<String, String>,
}

/// Whose settings a condition is read under.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    AsTyped,
    AsStored,
}

/// A parameter whose SQL does not fit the table, and why.
pub struct Misfit(pub &'static str, pub String);

/// A watch's SQL in a form that no rename changes.
pub struct Parsed {
    condition: Option<Tree>,
    payload: Option<Tree>,
}

impl Binding {
    pub fn settings(&self) -> Vec<(&'static CStr, &str)> {
        let value = |name: &'static CStr| Some((name, self.settings.get(name.to_str().ok()?)?.as_str()));
        DEFINERS_SETTINGS.into_iter().filter_map(value).collect()
    }

    /// Whether the condition may reach the column through a whole row, as `to_jsonb(NEW) ->> 'status'` does.
    pub fn names_in_a_string(&self, column: &str) -> bool {
        self.strings.iter().any(|text| mentions(text, column))
    }

    /// With only built-in things in use, the definer's path could only let an overload in.
    pub fn condition_path<'a>(&self, definition: &'a Definition) -> &'a str {
        if self.uses.is_empty() { SAFE_PATH } else { &definition.search_path }
    }
}

/// Gives the definition a binding, if it has none.
pub fn bind(definition: &mut Definition, table: &Table, reading: Reading) -> Result<std::result::Result<(), Misfit>> {
    if definition.binding.is_some() {
        return Ok(Ok(()));
    }
    let parsed = match Parsed::new(definition, table, reading)? {
        Ok(parsed) => parsed,
        Err(misfit) => return Ok(Err(misfit)),
    };
    if reading == Reading::AsStored {
        definition.account_for_columns(table);
    }
    let places = parsed.condition.iter().flat_map(|tree| tree.uses().columns).collect::<Vec<_>>();
    let reads = table.columns.iter().filter(|column| places.contains(&column.index)).map(|column| column.name.clone());
    let has_sql = parsed.condition.is_some() || parsed.payload.is_some();
    let kept = DEFINERS_SETTINGS.iter().skip(if reading == Reading::AsTyped { 0 } else { 2 }).filter(|_| has_sql);
    let settings = kept.map(|name| (name.to_string_lossy().into_owned(), guc::get(name))).collect();
    definition.binding = Some(Binding { reads: reads.collect(), settings, ..Binding::default() });
    let typed = definition.condition.clone();
    parsed.write_names(definition, table)?;
    if reading == Reading::AsTyped {
        parsed.objects().for_each(Object::lock);
    }
    definition.condition = typed;
    let mut uses = definition.binding.iter().flat_map(|binding| &binding.uses);
    let temporary = uses.find(|name| name.starts_with("pg_temp.") && !table.schema.starts_with("pg_temp_"));
    let parameter = if parsed.condition.is_some() { "condition" } else { "payload" };
    Ok(temporary.map_or(Ok(()), |name| Err(Misfit(parameter, format!("{name} is temporary")))))
}

impl Parsed {
    pub fn new(definition: &Definition, table: &Table, reading: Reading) -> Result<std::result::Result<Self, Misfit>> {
        let bound = definition.binding.as_ref();
        let condition = bound.map_or(&definition.condition, |binding| &binding.condition).as_ref().map(|sql| {
            let parse = || {
                // Only one whole expression parses in both of these places.
                Tree::parse_over(table.oid, &format!("SELECT CASE WHEN {sql}\n THEN 1 END"));
                Tree::parse_over(table.oid, &format!("SELECT WHERE ({sql}\n)")).without_unread_columns()
            };
            let path = bound.map_or(&*definition.search_path, |binding| binding.condition_path(definition));
            transaction::attempt(|| match reading {
                Reading::AsTyped => as_role(table.owner, || guc::with(&[(c"search_path", path)], parse)),
                Reading::AsStored => as_owner(table.owner, path, parse),
            })
        });
        let payload = definition.payload.as_ref().map(|function| {
            let parse = || Tree::parse(&payload_call(function), &[table.row_type; 2]);
            transaction::attempt(|| as_owner(table.owner, &definition.search_path, parse))
        });
        Ok(match (condition.transpose()?.transpose(), payload.transpose()?.transpose()) {
            (Ok(condition), Ok(payload)) => Ok(Self { condition, payload }),
            (Err(why), _) => Err(Misfit("condition", why)),
            (_, Err(why)) => Err(Misfit("payload", why)),
        })
    }

    pub fn condition(&self, table: &Table) -> Result<Option<String>> {
        // Printing it locks its tables, which must not last.
        let print = |tree: &Tree| {
            transaction::attempt(|| as_owner(table.owner, SAFE_PATH, || tree.with_presence_tests().condition()))
        };
        let printed = self.condition.as_ref().map(print).transpose()?.transpose();
        printed.map_err(|why| Error::new(code::WRONG_STATE, format!("could not follow a watch's condition: {why}")))
    }

    /// Spells the SQL with the names that things have now.
    pub fn write_names(&self, definition: &mut Definition, table: &Table) -> Result<()> {
        let Some(binding) = &mut definition.binding else { return Ok(()) };
        let condition = self.condition(table)?;
        if condition != binding.condition {
            definition.condition.clone_from(&condition);
        }
        binding.condition = condition;
        binding.uses = as_owner(table.owner, SAFE_PATH, || self.objects().map(Object::identity).collect());
        binding.strings = if self.reads_whole_rows() { self.strings(table) } else { BTreeSet::new() };
        let function = self.payload.as_ref().and_then(|tree| tree.uses().objects.first().copied());
        if let Some(name) = function.and_then(|function| function_name(function.oid)) {
            definition.payload = Some(name);
        }
        Ok(())
    }

    /// The condition alone, with the constants that it compares for equality set free of these types.
    pub fn with_untyped_constants(&self, types: &[Oid]) -> Self {
        Self { condition: self.condition.as_ref().map(|tree| tree.with_untyped_constants(types)), payload: None }
    }

    pub fn casts(&self, column: &Column) -> bool {
        self.condition.as_ref().is_some_and(|tree| tree.uses().cast_columns.contains(&column.index))
    }

    fn reads_whole_rows(&self) -> bool {
        self.condition.as_ref().is_some_and(|tree| tree.uses().reads_whole_rows)
    }

    fn strings(&self, table: &Table) -> BTreeSet<String> {
        as_owner(table.owner, SAFE_PATH, || self.condition.as_ref().map(Tree::strings).unwrap_or_default())
    }

    pub fn spelt(&self) -> Spelt {
        self.condition.as_ref().map(Tree::spelt).unwrap_or_default()
    }

    pub fn calculates_like(&self, earlier: &Self) -> bool {
        self.condition.iter().zip(&earlier.condition).all(|(now, earlier)| now.calculates_like(earlier))
    }

    fn objects(&self) -> impl Iterator<Item = Object> {
        let named = self.condition.iter().chain(&self.payload).flat_map(|tree| tree.uses().objects);
        named.chain(self.spelt().columns.into_iter().map(|(column, _)| column))
    }

    pub fn functions(&self) -> impl Iterator<Item = Object> {
        self.objects().filter(|object| object.is_function())
    }

    pub fn flaw(&self, binding: &Binding, table: &Table) -> Option<String> {
        self.condition.iter().chain(&self.payload).find_map(|tree| flaw(tree, binding, table))
    }
}

/// What is wrong with SQL that parses: it calls a function that it did not when it was bound, or it cannot run.
pub fn flaw(tree: &Tree, binding: &Binding, table: &Table) -> Option<String> {
    let uses = tree.uses();
    let functions = uses.objects.into_iter().filter(|object| object.is_function());
    let stranger =
        as_owner(table.owner, SAFE_PATH, || functions.map(Object::identity).find(|name| !binding.uses.contains(name)));
    stranger.map(|name| format!("it would now call {name}")).or_else(|| {
        let name = uses.comparisons.iter().find_map(|comparison| comparison.obstacle(table.row_type))?;
        Some(format!("rows or arrays that hold {name} cannot be compared, so compare their to_jsonb() instead"))
    })
}

pub fn payload_call(function: &str) -> String {
    format!("SELECT {function}($1, $2)")
}

/// `None` unless it is a function that returns one value.
pub fn function_name(function: Oid) -> Option<String> {
    as_extension(|| query!("function_name").latest_rows(&[&function], |row| row.next()).pop())
}

impl Misfit {
    pub fn describe(&self) -> String {
        format!("Its {} does not work: {}.", self.0, self.1)
    }
}

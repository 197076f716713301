//! Which changes to a column's type or its labels leave a watch's meaning as it is.

use crate::capture::binding::Parsed;
use crate::capture::definition::Definition;
use crate::capture::stored::Stored;
use crate::capture::table::{Column, Table};
use crate::postgres::ddl::Effect;
use crate::postgres::error::Result;
use crate::postgres::privilege::SAFE_PATH;
use crate::postgres::render::as_owner;

/// Those of the columns whose type has changed, as they were and as they are.
fn retyped<'a>(
    columns: impl Iterator<Item = &'a Column>,
    before: &'a Table,
) -> impl Iterator<Item = (&'a Column, &'a Column)> {
    let pairs = columns.filter_map(|now| Some((before.columns.iter().find(|column| column.index == now.index)?, now)));
    pairs.filter(|(before, now)| before.key_type != now.key_type)
}

fn read_columns<'a>(watch: &'a Definition, table: &'a Table) -> impl Iterator<Item = &'a Column> {
    watch.binding.iter().flat_map(|binding| &binding.reads).filter_map(|known| watch.renamed.find(known, table))
}

/// A string or an enum.
fn is_text(column: &Column) -> bool {
    matches!(&*column.category, "S" | "E")
}

/// An account or a subject is its columns' text, so that must stay the same.
pub fn changed_spelling(
    stored: &Stored,
    before: &Table,
    table: &Table,
    effect: &Effect,
    is_own: bool,
) -> Option<String> {
    let accounts =
        stored.account_column(table).into_iter().map(|column| (column, "account, and could then name another"));
    let mut columns = accounts.chain(
        stored
            .subject_columns(table)
            .into_iter()
            .map(|column| (column, "subject, and could then name another, so only unwatch() allows this")),
    );
    let (column, job) = columns.find(|(now, _)| match effect {
        Effect::RenamesLabel { of, .. } => now.base_type == *of,
        Effect::AltersTable { recomputed, .. } if is_own && recomputed.contains(&now.name) => true,
        _ => before.columns.iter().any(|before| before.index == now.index && !keeps_spelling(before, now)),
    })?;
    Some(format!("Column \"{}\" names the {job}.", column.name))
}

fn keeps_spelling(before: &Column, now: &Column) -> bool {
    let keeps_digits = now.scale.is_none() || now.scale == before.scale;
    match (&*before.key_type, &*now.key_type) {
        (before, now) if before == now => keeps_digits,
        ("bigint", "numeric") => keeps_digits,
        _ => is_text(now) && (is_text(before) || before.has_one_spelling),
    }
}

/// When text becomes an enum, or one enum replaces another, the condition's constants can follow their column.
pub fn with_untyped_constants(
    watch: &Definition,
    parsed: &Parsed,
    before: &Table,
    table: &Table,
) -> Result<Option<Definition>> {
    let texts = retyped(read_columns(watch, table), before).filter(|(before, now)| is_text(before) && is_text(now));
    let types: Vec<_> = texts.map(|(before, _)| before.base_type).collect();
    let mut loosened = watch.clone();
    let Some(binding) = loosened.binding.as_mut().filter(|_| !types.is_empty()) else { return Ok(None) };
    binding.condition = parsed.with_untyped_constants(&types).condition(table)?;
    Ok(Some(loosened))
}

/// A cast may still parse, and then fail on every row or never match.
pub fn outdated_cast(watch: &Definition, parsed: &Parsed, before: &Table, table: &Table) -> Option<String> {
    let is_alike = |before: &Column, now: &Column| before.category == now.category || (is_text(before) && is_text(now));
    let (before, now) = retyped(read_columns(watch, table), before)
        .find(|(before, now)| !is_alike(before, now) && parsed.casts(now))?;
    Some(format!("Its condition reads column \"{}\" as {}, not as {}.", now.name, before.key_type, now.key_type))
}

/// `NEW.n / 2` rounds only while it divides integers.
pub fn changed_arithmetic(before: &Parsed, now: &Parsed) -> Option<String> {
    (!now.calculates_like(before))
        .then(|| "Its condition would calculate in another type, and could give other results.".into())
}

/// A label or a column is followed as such, but not in a text, which a condition can take apart in any way.
pub fn outdated_text(watch: &Definition, parsed: &Parsed, table: &Table, effect: &Effect) -> Option<String> {
    let uses = &watch.binding.as_ref()?.uses;
    let (kind, old) = match effect {
        Effect::RenamesLabel { of, old, .. } if parsed.spelt().types.contains(of) => ("label", old),
        Effect::RenamesColumn { old, new } => {
            let mut namesakes = parsed.spelt().columns.into_iter().filter(|(_, name)| name == new);
            as_owner(table.owner, SAFE_PATH, || namesakes.find(|(column, _)| !uses.contains(&column.identity())))?;
            ("column", old)
        }
        _ => return None,
    };
    Some(format!("Its condition turns values that have the {kind} \"{old}\" into text or JSON, or reads them from it."))
}

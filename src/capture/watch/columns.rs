//! Which of a table's present columns a watch uses.

use super::field::Field;
use crate::capture::definition::Definition;
use crate::capture::renamed::missing;
use crate::capture::table::{Column, Table};
use crate::postgres::error::Result;

/// A column, with the name that receivers know it by.
type Named<'a> = (&'a str, &'a Column);

pub struct Columns {
    pub sent: Vec<Field>,
    pub key: Vec<Field>,
    /// The part of the key that may be sent.
    pub shown_key: Vec<Field>,
    /// An update emits only if one of these changes.
    pub decisive: Vec<Field>,
    pub account: Option<Field>,
    pub labels: Vec<Field>,
    /// The virtual generated ones, if a payload function needs them filled in.
    pub computed: Vec<Field>,
    /// The places of all that an event can depend on.
    pub needed: Vec<usize>,
    pub are_plain: bool,
}

impl Columns {
    pub fn find(table: &Table, definition: &Definition, faults: &mut Vec<String>) -> Result<Self> {
        let find = |known: &str| definition.renamed.find(known, table);
        faults.extend(
            definition.decisive_columns().filter(|(known, _)| find(known).is_none()).map(|(known, _)| missing(known)),
        );
        let sent = sent(table, definition, faults);
        let [changed, account, labels] =
            [&definition.changed[..], definition.account_column.as_slice(), &definition.label_columns]
                .map(|names| Vec::from_iter(names.iter().filter_map(|known| Some((known.as_str(), find(known)?)))));
        let key: Vec<_> = table.primary_key().into_iter().map(by_own_name).collect();
        if definition.at_commit && key.is_empty() {
            faults.push("It emits at commit, and the table has no primary key.".into());
        }
        let shown = |&(name, column): &Named<'_>| match definition.payload {
            Some(_) => (!definition.keeps_back(name)).then_some(name.to_owned()),
            None => sent.iter().find(|(_, sent)| sent.index == column.index).map(|(name, _)| (*name).to_owned()),
        };
        let stored = || table.columns.iter().filter(|column| column.computed_from.is_none());
        let decisive = match &definition.payload {
            _ if !changed.is_empty() => changed,
            Some(_) => stored().map(by_own_name).collect(),
            None => sent.clone(),
        };
        let as_text: Vec<_> = definition.as_text.iter().filter_map(|known| Some(find(known)?.index)).collect();
        let field = |name: &str, column: &Column| Field::new(name, column, as_text.contains(&column.index), table);
        let fields =
            |named: &[Named]| named.iter().map(|(name, column)| field(name, column)).collect::<Result<Vec<_>>>();
        let rendered = || sent.iter().chain(&key).chain(&account).chain(&labels).map(|(_, column)| *column);
        let used: Vec<_> = rendered().chain(decisive.iter().map(|(_, column)| *column)).collect();
        let is_computed = used.iter().any(|column| column.computed_from.is_some());
        let reads_any = is_computed || definition.condition.is_some() || definition.payload.is_some();
        let is_needed = |column: &&Column| reads_any || used.iter().any(|used| used.index == column.index);
        let computed =
            table.columns.iter().filter(|column| column.computed_from.is_some() && definition.payload.is_some());
        Ok(Self {
            computed: fields(&Vec::from_iter(computed.map(by_own_name)))?,
            shown_key: key.iter().filter_map(|named| Some(field(&shown(named)?, named.1))).collect::<Result<_>>()?,
            sent: fields(&sent)?,
            key: fields(&key)?,
            decisive: fields(&decisive)?,
            account: fields(&account)?.pop(),
            labels: fields(&labels)?,
            needed: table.columns.iter().filter(is_needed).map(|column| column.index).collect(),
            are_plain: !is_computed && rendered().all(|column| column.is_plain),
        })
    }
}

fn by_own_name(column: &Column) -> Named<'_> {
    (&column.name, column)
}

fn sent<'a>(table: &'a Table, definition: &'a Definition, faults: &mut Vec<String>) -> Vec<Named<'a>> {
    if definition.sends_all() {
        // Under a name that we never heard of, it would be sent.
        faults
            .extend(definition.kept_back.iter().filter(|name| table.column(name).is_none()).map(|name| missing(name)));
        return table.columns.iter().filter(|column| !definition.keeps_back(&column.name)).map(by_own_name).collect();
    }
    let is_renamed_to =
        |name: &str| definition.listed().iter().any(|known| known != name && definition.renamed.present(known) == name);
    let mut sent = Vec::new();
    for known in definition.listed().iter().filter(|known| !definition.exclude.contains(known)) {
        let was_dropped = definition.dropped.contains(known);
        match definition.renamed.find(known, table).filter(|column| !definition.kept_back.contains(&column.name)) {
            Some(_) if was_dropped && is_renamed_to(known) => {}
            Some(column) => sent.push((known.as_str(), column)),
            None if was_dropped => {}
            None => faults.push(missing(known)),
        }
    }
    sent
}

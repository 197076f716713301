//! A table's columns when its watch was defined, and what has become of them since.
//!
//! A dump keeps the names and the order of columns, but closes the gaps that dropped ones left.
//! So a column's place can only fall, and a new column always comes after the old ones.

use super::table::{Column, Table};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Shape {
    /// The table's OID, which a restore changes.
    relation: u32,
    /// Each column's name and place.
    columns: Vec<(String, usize)>,
}

impl Shape {
    pub fn of(table: &Table) -> Self {
        let columns = table.columns.iter().map(|column| (column.name.clone(), column.index)).collect();
        Self { relation: table.oid.to_u32(), columns }
    }

    pub fn is_of(&self, table: &Table) -> bool {
        self.relation == table.oid.to_u32()
    }

    /// The places of the columns that are private ones, or may be under another name. In the
    /// table that it was made of, places tell. In a restored one, so must the order of the names.
    pub fn suspects(&self, table: &Table, is_private: impl Fn(&String) -> bool) -> Vec<usize> {
        let former_ranks: Vec<_> = table.columns.iter().map(|column| self.rank(&column.name)).collect();
        let in_order = former_ranks.iter().flatten().is_sorted();
        let is_public = |rank: usize| !is_private(&self.columns[rank].0);
        let last_public = former_ranks.iter().rposition(|rank| rank.is_some_and(is_public));
        let has_changed_hands = |now: usize| match former_ranks[now] {
            None => true,
            Some(former) => former != now && (!in_order || former < now || former_ranks.get(former) == Some(&None)),
        };
        let places = self.places(table);
        let mut suspects = Vec::new();
        for (rank, (_, index)) in self.columns.iter().enumerate().filter(|(rank, _)| !is_public(*rank)) {
            let namesake = former_ranks.iter().position(|former| *former == Some(rank));
            suspects.extend(namesake.map(|now| table.columns[now].index));
            // A new column with the old name could not come before another old column.
            let is_accounted_for = in_order && namesake.is_some() && namesake < last_public;
            if self.is_of(table) || (table.has_dropped_columns && !is_accounted_for) {
                suspects.push(places[rank]);
            }
            let lowest = namesake.filter(|_| is_accounted_for).map_or(0, |now| now + 1);
            let reachable = table.columns.iter().enumerate().take(rank + 1).skip(lowest);
            let doubtful = reachable.filter(|(now, column)| column.index <= *index && has_changed_hands(*now));
            suspects.extend(doubtful.map(|(_, column)| column.index));
        }
        suspects
    }

    /// The column that had this name, if there is no doubt about it. In a restored table, a last
    /// column with a new name could as well have replaced a dropped one.
    pub fn renamed<'a>(&self, name: &str, table: &'a Table, is_restored: bool) -> Option<&'a Column> {
        let places = self.places(table);
        let place = places[self.rank(name)?];
        let kept: Vec<_> =
            table.columns.iter().filter_map(|column| Some((column.index, places[self.rank(&column.name)?]))).collect();
        let is_certain =
            kept.iter().all(|(now, then)| now == then) && (!is_restored || kept.iter().any(|(now, _)| *now > place));
        table.columns.iter().find(|column| is_certain && column.index == place)
    }

    fn rank(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|(known, _)| known == name)
    }

    /// Where the columns should be. A column in a former gap shows that the gaps were closed.
    fn places(&self, table: &Table) -> Vec<usize> {
        let places: Vec<_> = self.columns.iter().map(|(_, index)| *index).collect();
        let fills_gap = |column: &Column| places.binary_search(&column.index).is_err_and(|rank| rank < places.len());
        if table.columns.iter().any(fills_gap) { (0..places.len()).collect() } else { places }
    }
}

pub fn missing_column(name: &str) -> String {
    format!("Column \"{name}\" was renamed or dropped.")
}

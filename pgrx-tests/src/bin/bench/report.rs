//! A measurement, what it is held against, and the Markdown table of them all.

use std::fmt;

use crate::figure::{Figure, Number};

pub const PER_SECOND: &str = "/s";
pub const SECONDS: &str = " s";
pub const MILLISECONDS: &str = " ms";
pub const MICROSECONDS: &str = " µs";
pub const MEGABYTES: &str = " MB";

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// These two bound the ratio of ours to the baseline.
    AtLeast(f64),
    AtMost(f64),
    /// Bounds our own figure.
    Under(f64),
}

impl Target {
    /// For a time at `growth` times the baseline's size. The half on top allows for caches and deeper indexes.
    pub fn linear(growth: usize) -> Self {
        Self::AtMost(growth as f64 * 1.5)
    }
}

#[derive(Clone)]
pub struct Row {
    pub what: String,
    pub unit: &'static str,
    pub ours: Figure,
    pub baseline: Option<(String, Figure)>,
    target: Target,
}

impl Row {
    pub fn new(what: impl Into<String>, ours: impl Into<Figure>, unit: &'static str) -> Self {
        Self { what: what.into(), unit, ours: ours.into(), baseline: None, target: Target::None }
    }

    pub fn under(&self, limit: f64) -> Self {
        Self { target: Target::Under(limit), ..self.clone() }
    }

    pub fn against(&self, name: impl Into<String>, baseline: impl Into<Figure>, target: Target) -> Self {
        let baseline = Some((name.into(), baseline.into())).filter(|(_, figure)| !figure.is_skipped());
        Self { baseline, target, ..self.clone() }
    }

    pub fn ratio(&self) -> Option<f64> {
        self.baseline.as_ref().map(|(_, baseline)| self.ours.median() / baseline.median())
    }

    fn verdict(&self) -> Option<(String, bool)> {
        match self.target {
            Target::None => None,
            Target::AtLeast(bound) => Some((format!("≥ {bound}×"), self.ratio()? >= bound)),
            Target::AtMost(bound) => Some((format!("≤ {bound}×"), self.ratio()? <= bound)),
            Target::Under(limit) => Some((format!("< {}{}", Number(limit), self.unit), self.ours.median() < limit)),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let baseline = self.baseline.as_ref().map(|(name, figure)| format!("{name}: {}", figure.show(self.unit)));
        let ratio = self.ratio().map(|ratio| format!("{ratio:.2}×"));
        let verdict =
            self.verdict().map(|(target, is_met)| format!("{target}: {}", if is_met { "met" } else { "**missed**" }));
        let judged = [baseline, ratio, verdict].map(Option::unwrap_or_default).join(" | ");
        write!(f, "| {} | {} | {judged} |", self.what, self.ours.show(self.unit))
    }
}

pub fn table(rows: &[Row]) -> String {
    let head = "| Case | Ours | Against | Ratio | Target |\n|---|---|---|---|---|";
    rows.iter().fold(head.into(), |table, row| format!("{table}\n{row}"))
}

//! What one quantity measured in each round, and how numbers are shown.

use std::fmt;

/// Stands for the result of a measurement that was left out.
pub const SKIPPED: f64 = f64::NAN;

#[derive(Clone)]
pub struct Figure(Vec<f64>);

impl FromIterator<f64> for Figure {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut samples: Vec<_> = samples.into_iter().filter(|sample| !sample.is_nan()).collect();
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }
}

impl From<f64> for Figure {
    fn from(sample: f64) -> Self {
        Self::from_iter([sample])
    }
}

impl Figure {
    pub fn is_skipped(&self) -> bool {
        self.0.is_empty()
    }

    /// Interpolates between the two nearest samples.
    pub fn quantile(&self, share: f64) -> f64 {
        let position = (self.0.len() - 1) as f64 * share;
        let (below, above) = (self.0[position.floor() as usize], self.0[position.ceil() as usize]);
        below + (above - below) * position.fract()
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn range(&self) -> (f64, f64) {
        (self.quantile(0.0), self.quantile(1.0))
    }

    /// The median, and the range if there were several rounds.
    pub fn show(&self, unit: &str) -> String {
        let (median, (least, most)) = (Number(self.median()), self.range());
        match self.0.len() {
            1 => format!("{median}{unit}"),
            _ => format!("{median}{unit} ({}–{})", Number(least), Number(most)),
        }
    }
}

/// Displays three digits of a small number, and a large one whole with commas.
pub struct Number(pub f64);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whole = self.0.round() as u64;
        match self.0 {
            _ if whole >= 1000 => write!(f, "{},{:03}", Self((whole / 1000) as f64), whole % 1000),
            value if value >= 100.0 || value.fract() == 0.0 => write!(f, "{whole}"),
            value if value >= 10.0 => write!(f, "{value:.1}"),
            value if value >= 1.0 => write!(f, "{value:.2}"),
            value => write!(f, "{value:.3}"),
        }
    }
}

pub fn commas(count: usize) -> Number {
    Number(count as f64)
}

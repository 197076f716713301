//! Ours beside the peer: a pair of bars for each row that compares them, with each one's range.

use crate::figure::{Figure, Number};
use crate::report::{PER_SECOND, Row};
use crate::sender::PEER;

const WIDTH: usize = 760;
const PANEL_HEIGHT: usize = 88;
const MARGIN: usize = 16;
const BAR_LEFT: f64 = 136.0;
const LONGEST_BAR: f64 = 520.0;

pub fn draw(rows: &[Row]) -> Option<String> {
    let compared = rows.iter().filter_map(|row| {
        let (_, peer) = row.baseline.as_ref().filter(|(name, _)| name == PEER)?;
        Some((row, peer))
    });
    let panels: Vec<_> = compared.enumerate().map(|(index, (row, peer))| panel(index, row, peer)).collect();
    let height = panels.len() * PANEL_HEIGHT + MARGIN;
    (!panels.is_empty()).then(|| {
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>webhooks and {PEER}: medians, with the range of the rounds</title>
<rect width="100%" height="100%" fill="#fff"/>
{}</svg>
"##,
            panels.concat()
        )
    })
}

fn panel(index: usize, row: &Row, peer: &Figure) -> String {
    let pixels_per_unit = LONGEST_BAR / row.ours.range().1.max(peer.range().1);
    let bar = |name: &str, figure: &Figure, top: usize, colour: &str| {
        let (least, most) = figure.range();
        let [least, median, most] = [least, figure.median(), most].map(|value| value * pixels_per_unit);
        format!(
            r##"<g transform="translate({BAR_LEFT} {top})"><text x="-8" y="14" text-anchor="end">{name}</text><rect width="{median:.1}" height="19" fill="{colour}"/><path d="M{least:.1} 5v9m0-4.5H{most:.1}m0-4.5v9" stroke="#1f2328" fill="none"/><text x="{:.1}" y="14">{}{}</text></g>"##,
            most + 8.0,
            Number(figure.median()),
            row.unit
        )
    };
    let better = if row.unit == PER_SECOND { "higher" } else { "lower" };
    format!(
        r##"<g transform="translate(0 {})"><text x="{MARGIN}" y="12"><tspan font-weight="bold">{}</tspan> ({better} is better)</text>
{}
{}</g>
"##,
        MARGIN + index * PANEL_HEIGHT,
        row.what.replace('`', ""),
        bar("webhooks", &row.ours, 22, "#4c8dd6"),
        bar(PEER, peer, 45, "#b4bcc6"),
    )
}

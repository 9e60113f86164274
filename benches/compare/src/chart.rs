//! The medians as SVG: a panel of bars for each measurement that has more than one contestant.

use crate::contestants::Name;
use crate::results::{Figure, NOTES, Row};

const COLUMNS: usize = 2;
const MARGIN: usize = 16;
const PANEL_WIDTH: usize = 350;
const LINE: usize = 18;
const PANEL_HEIGHT: usize = LINE * (Name::ALL.len() + 2);
const BAR_START: usize = 64;
const LONGEST_BAR: f64 = 210.0;

pub fn draw(rows: &[Row]) -> String {
    let is_contest = |row: &&Row| row.figures.iter().filter(|figure| !matches!(figure, Figure::Absent)).count() > 1;
    let panels: Vec<String> = rows.iter().filter(is_contest).enumerate().map(panel).collect();
    let width = 2 * MARGIN + COLUMNS * PANEL_WIDTH;
    let bottom = MARGIN + LINE + panels.len().div_ceil(COLUMNS) * PANEL_HEIGHT;
    let note =
        |(line, note)| format!("<text x=\"{MARGIN}\" y=\"{}\" fill=\"#59636e\">{note}</text>\n", bottom + line * LINE);
    let notes: String = NOTES.lines().enumerate().map(note).collect();
    let height = bottom + NOTES.lines().count() * LINE;
    // The white ground keeps the text readable on a dark page.
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<title>depute beside other delegation runtimes</title>
<rect width="{width}" height="{height}" fill="#fff"/>
<g font-family="sans-serif" font-size="12" fill="#1f2328">
{}{notes}</g>
</svg>
"##,
        panels.concat()
    )
}

fn panel((index, row): (usize, &Row)) -> String {
    let (left, top) = (MARGIN + index % COLUMNS * PANEL_WIDTH, MARGIN + LINE + index / COLUMNS * PANEL_HEIGHT);
    let most = row.figures.iter().filter_map(|figure| figure.value()).fold(f64::MIN_POSITIVE, f64::max);
    let title = row.about.replace('&', "&amp;").replace('<', "&lt;");
    let mut svg = format!("<text x=\"{left}\" y=\"{top}\" font-weight=\"bold\">{title}</text>\n");
    for (line, (name, figure)) in Name::ALL.into_iter().zip(row.figures).enumerate() {
        let (mut x, y) = (left + BAR_START, top + (line + 1) * LINE);
        svg += &format!(r#"<text x="{left}" y="{y}">{name}</text>"#);
        if let Some(value) = figure.value() {
            let length = (value / most * LONGEST_BAR).max(1.0).round() as usize;
            svg += &format!(r#"<rect x="{x}" y="{}" width="{length}" height="12" fill="{}"/>"#, y - 10, colour(name));
            x += length + 6;
        }
        svg += &format!("<text x=\"{x}\" y=\"{y}\">{figure}</text>\n");
    }
    svg
}

fn colour(name: Name) -> &'static str {
    match name {
        Name::Depute => "#0969da",
        Name::Floor => "#d1d9e0",
        _ => "#818b98",
    }
}

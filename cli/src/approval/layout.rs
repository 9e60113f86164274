//! A call as rows of a terminal, in which every character of its arguments can be seen and none can act.
//!
//! Each row of the arguments is indented, also where a line wraps, so none can pass for a question.

use depute::Approval;
use serde_json::Value;

use super::change::Change;

/// Room for the margin and the widest mark.
const MIN_COLUMNS: usize = 20;

/// The rows of a model's question.
pub(crate) fn question(posture: &str, question: &str, columns: usize) -> Vec<String> {
    let (mut rows, columns) = (vec![String::new()], columns.max(MIN_COLUMNS));
    wrap(&mut rows, "", &format!("{posture} asks"), columns);
    question.lines().for_each(|line| wrap(&mut rows, "  | ", line, columns));
    rows
}

/// The rows of a call. A `change` stands for the arguments that it was made from.
pub(super) fn rows(approval: &Approval, change: Option<&Change>, columns: usize) -> Vec<String> {
    let columns = columns.max(MIN_COLUMNS);
    let mut rows = vec![String::new()];
    wrap(&mut rows, "", &format!("{} wants to call {}", approval.path().join(" > "), approval.tool), columns);
    let mut arguments: Vec<_> = match &approval.arguments {
        Value::Object(fields) => {
            let is_shown = |name: &str| change.is_none_or(|change| !change.arguments.contains(&name));
            fields
                .iter()
                .filter(|(name, _)| is_shown(name))
                .map(|(name, value)| argument(name, value, columns))
                .collect()
        }
        other => vec![argument("arguments", other, columns)],
    };
    // A path says more than a file's text does, so it is not left to the last screen.
    arguments.sort_by_key(|rows| rows.iter().map(String::len).sum::<usize>());
    rows.extend(arguments.into_iter().flatten());
    if let Some(change) = change {
        wrap(&mut rows, "  ", "changes:", columns);
        change.diff.split_terminator('\n').for_each(|line| wrap(&mut rows, "  | ", line, columns));
    }
    rows
}

fn argument(name: &str, value: &Value, columns: usize) -> Vec<String> {
    let text = match value {
        Value::String(text) if text.contains('\n') => text.clone(),
        Value::String(text) => format!("\"{text}\""),
        other => format!("{other:#}"),
    };
    let mut rows = Vec::new();
    if text.contains('\n') {
        wrap(&mut rows, "  ", &format!("{name}:"), columns);
        text.split('\n').for_each(|line| wrap(&mut rows, "  | ", line, columns));
    } else {
        wrap(&mut rows, "  ", &format!("{name}: {text}"), columns);
    }
    rows
}

fn wrap(rows: &mut Vec<String>, margin: &str, line: &str, columns: usize) {
    const WRAPPED: &str = "  + ";
    let (mut row, mut used) = (margin.to_owned(), margin.len());
    for shown in line.chars().map(visible) {
        // Terminals disagree on widths, but give no character more than two columns.
        let width: usize = shown.chars().map(|character| if character.is_ascii() { 1 } else { 2 }).sum();
        if used + width > columns {
            rows.push(std::mem::replace(&mut row, WRAPPED.to_owned()));
            used = WRAPPED.len();
        }
        row += &shown;
        used += width;
    }
    rows.push(row);
}

/// `character`, or a mark in its place if it would act or could not be seen. A mark cannot be forged.
fn visible(character: char) -> String {
    let is_plain = match character {
        '\t' => return "⟨tab⟩".to_owned(),
        ' '..='~' => true,
        '⟨' => false,
        // Letters and accents that draw nothing: a joiner, Hangul fillers, variation selectors.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{3164}' => false,
        '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}' => false,
        // The standard library knows the controls, bidi and other formats, and odd spaces. After a letter, it keeps accents.
        _ => format!("a{character}").escape_debug().count() == 2,
    };
    if is_plain { character.to_string() } else { format!("⟨U+{:04X}⟩", u32::from(character)) }
}

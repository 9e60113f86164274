//! A check as a person reads it. What matters most comes last, where a terminal leaves it in sight.

use depute::survey::{Obstacle, RefusedRoutes, Standing, Survey};
use depute::{Budget, Posture};

use super::Checked;
use crate::bill::count;
use crate::print;

/// How many names of postures a line shows.
const SHOWN: usize = 12;

pub(super) fn of(checked: &Checked) -> String {
    let mut lines = Vec::new();
    if let Some(survey) = &checked.survey {
        let standings = || checked.standings().map(|(_, standing)| standing);
        let postures = checked.standings().flat_map(|(posture, standing)| describe(checked, posture, standing, survey));
        section(&mut lines, "Postures", postures);
        let others = standings().filter(|it| it.name != survey.root.name && !it.delegates.is_empty());
        let edges = [&survey.root].into_iter().chain(others).map(|it| {
            let mark = if it.name == survey.root.name { " (root)" } else { "" };
            format!("{}{mark} -> {}", it.name, names(it.delegates.iter(), SHOWN))
        });
        section(&mut lines, "Who may delegate to whom", edges);
        section(&mut lines, "Calls that need no approval", checked.allowed.iter().cloned());
        section(&mut lines, "Routes that would be refused", survey.refused.iter().map(refused));
        let mut most = limits(&survey.root.max_budget);
        most.extend(survey.root.max_budget.cost.is_none().then(|| "no limit on cost".to_owned()));
        most.push(format!("depth {}", survey.max_depth));
        section(&mut lines, "The most that a run can spend", [most.join(", ")]);
    }
    lines.extend(checked.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.extend(checked.errors.iter().map(|error| format!("error: {error}")));
    let counts =
        [(checked.postures.len(), "posture"), (checked.errors.len(), "error"), (checked.warnings.len(), "warning")];
    lines.push(counts.map(|(number, noun)| count(number as u64, noun)).join(", "));
    lines.iter().map(|line| print::one_line(line) + "\n").collect()
}

fn section(lines: &mut Vec<String>, title: &str, body: impl IntoIterator<Item = String>) {
    let body: Vec<String> = body.into_iter().map(|line| format!("  {line}")).collect();
    if !body.is_empty() {
        lines.extend([title.to_owned()].into_iter().chain(body).chain([String::new()]));
    }
}

fn describe(checked: &Checked, posture: &Posture, standing: &Standing, survey: &Survey) -> Vec<String> {
    let file = posture.file().map_or_else(|| "built in".into(), |file| file.to_string_lossy());
    let mut lines = vec![format!("{} ({file})", standing.name)];
    if let Some(refusal) = &standing.refusal {
        lines.push(format!("  always refused: {refusal}"));
        return lines;
    }
    lines.push(format!("  tools: {}", names(standing.tools.iter(), usize::MAX)));
    for (label, rules) in [("only", &standing.allowed_rules), ("never", &standing.denied_rules)] {
        lines.extend((!rules.is_empty()).then(|| format!("  {label}: {}", rules.join(", "))));
    }
    lines.extend(checked.sandbox_of(standing).map(|sandbox| format!("  sandbox: {sandbox}")));
    let (mut own, run) = (limits(&standing.max_budget), limits(&survey.root.max_budget));
    own.retain(|limit| !run.contains(limit));
    lines.extend((!own.is_empty()).then(|| format!("  at most: {}", own.join(", "))));
    lines.extend(standing.depth.is_none().then(|| format!("  never starts under {}", survey.root.name)));
    lines
}

fn refused(RefusedRoutes { from, to, obstacle, .. }: &RefusedRoutes) -> String {
    let why = match obstacle {
        Obstacle::Lacks(tools) => {
            format!("the parent lacks {}; add to its `grant_tools` what it is to pass on", tools.join(", "))
        }
        Obstacle::DepthCap(cap) => format!("the child would pass the depth cap of {cap}"),
        other => format!("{other:?}"),
    };
    format!("{} -> {}: {why}", names(from.iter(), SHOWN), names(to.iter(), SHOWN))
}

fn limits(most: &Budget) -> Vec<String> {
    let limits = [
        most.tokens.map(|tokens| count(tokens.get(), "token")),
        most.cost.map(|cost| cost.to_string()),
        most.tool_calls.map(|calls| count(calls, "tool call")),
        most.delegations.map(|delegations| count(delegations, "delegation")),
        most.turns.map(|turns| count(turns.into(), "turn") + " a session"),
        most.timeout.map(|time| humantime::format_duration(time).to_string()),
    ];
    limits.into_iter().flatten().collect()
}

fn names<'a>(mut names: impl Iterator<Item = &'a (impl AsRef<str> + 'a)>, shown: usize) -> String {
    let first = names.by_ref().take(shown).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 if first.is_empty() => "none".to_owned(),
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}

//! The example at the end of each command's `--help`.

use clap::Command;

const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "run",
        &[
            "depute run 'Find the cause of the failing test' --max-cost 0.50",
            "git diff | depute run 'Review this' --attach - --fail-on child",
        ],
    ),
    (
        "map",
        &[
            "depute map 'Sort this ticket' --posture triage --input tickets.jsonl --output sorted.jsonl --id march --max-cost 5",
        ],
    ),
    ("resume", &["depute resume march --max-cost 10"]),
    ("inbox", &["depute inbox --run march --json"]),
    ("approve", &["depute approve \"$ITEM\" --by ops"]),
    ("deny", &["depute deny \"$ITEM\" --reason 'Refund order 9, not 7'"]),
    ("answer", &["depute answer \"$ITEM\" 'Use the March figures'"]),
    ("send", &["depute send march 'Order 9, not 7' --withdraw"]),
    ("runs", &["depute runs --label tenant=acme --since 7d --status error"]),
    ("usage", &["depute usage --by label:tenant --since 2026-03-01 --until 2026-04-01"]),
    ("show", &["depute show --last --html run.html"]),
    ("export", &["depute export --last"]),
    ("replay", &["depute replay run.json --postures postures"]),
    ("cancel", &["depute cancel march"]),
    ("delete", &["depute delete --label tenant=acme"]),
    ("prune", &["depute prune --older-than 30d"]),
    ("check", &["depute check postures --posture lead"]),
    ("mcp", &["depute mcp --postures postures --max-cost 5"]),
    ("worker", &["depute worker --pool gpu --postures postures --nats nats://127.0.0.1:4222"]),
    ("init", &["depute init my-agents"]),
    ("completions", &["depute completions fish"]),
];

/// `command`, with its examples before what else ends its help.
pub(super) fn added(command: Command) -> Command {
    let examples = EXAMPLES.iter().filter(|(name, _)| *name == command.get_name()).flat_map(|(_, lines)| *lines);
    let examples: String = examples.map(|line| format!("\n  {line}")).collect();
    let rest = command.get_after_help().map(|text| format!("\n\n{text}")).unwrap_or_default();
    command.after_help(format!("Example:{examples}{rest}"))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::EXAMPLES;
    use crate::flags::Cli;

    #[test]
    fn each_command_has_an_example_that_parses() {
        for command in Cli::command().get_subcommands() {
            let (_, lines) = EXAMPLES.iter().find(|(name, _)| *name == command.get_name()).unwrap();
            for line in *lines {
                let line = line.rsplit("| ").next().unwrap().replace("\"$ITEM\"", "0123456789abcdef");
                let parts = line.split('\'').enumerate();
                let words =
                    parts.flat_map(|(i, part)| if i % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
                Cli::try_parse_from(words).unwrap();
            }
        }
    }
}

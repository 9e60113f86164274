//! Reads a command as a shell would, far enough to tell which programs it runs.

use tree_sitter::{Node, Parser};

/// All that a plain command line is made of: words, quotes, and the operators that join commands.
const PLAIN: [&str; 19] = [
    "program",
    "list",
    "pipeline",
    "command",
    "command_name",
    "word",
    "number",
    "string",
    "string_content",
    "raw_string",
    "concatenation",
    "comment",
    "\"",
    "$",
    "&&",
    "||",
    ";",
    "|",
    "\n",
];
/// The kinds of node that run something.
const COMMANDS: [&str; 3] = ["command", "declaration_command", "unset_command"];

/// A word of a command, without its quotes. It is `None` if only the shell can tell what it will be.
pub(super) type Word = Option<String>;

/// The simple commands of a command line, at any depth.
pub(super) struct Script {
    pub(super) commands: Vec<Vec<Word>>,
    /// Whether it has no variable, substitution, redirection, assignment, loop or background job.
    pub(super) is_plain: bool,
}

impl Script {
    /// `None` if it is not valid, or the parser and the shell might read it differently.
    pub(super) fn parse(text: &str) -> Option<Self> {
        // The parser takes these for a gap between words, where a shell does not.
        let is_odd = |letter: char| letter.is_control() && !"\n\t".contains(letter);
        let splits_word = text.split("\\\n").collect::<Vec<_>>().windows(2).any(|it| !it[0].ends_with([' ', '\t']));
        let hides_comment = text.contains("\\ #") || text.contains("\\\t#");
        if text.contains(is_odd) || splits_word || hides_comment {
            return None;
        }
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let tree = parser.parse(text, None).filter(|tree| !tree.root_node().has_error())?;
        let (mut script, mut cursor) = (Self { commands: Vec::new(), is_plain: true }, tree.walk());
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            script.is_plain &= PLAIN.contains(&node.kind());
            // The parser reads a line that starts with a backslash as more of the line before.
            if node.kind() == "word" && text[node.byte_range()].starts_with('\n') {
                return None;
            }
            if COMMANDS.contains(&node.kind()) {
                let is_word =
                    |child: &Node| !child.kind().ends_with("redirect") && child.kind() != "variable_assignment";
                let words: Vec<Word> = node.children(&mut cursor).filter(is_word).map(|it| word(it, text)).collect();
                // A second reading of the whole command, since a grant rests on it.
                script.is_plain = script.is_plain && agrees(&text[node.byte_range()], &words);
                script.commands.push(words);
            }
            pending.extend(node.children(&mut cursor));
        }
        Some(script)
    }
}

fn word(node: Node, text: &str) -> Word {
    let (mut pending, mut cursor) = (vec![node], node.walk());
    while let Some(part) = pending.pop() {
        let has = |signs: &[char]| text[part.byte_range()].contains(signs);
        let expands = match part.kind() {
            "word" => has(&['*', '?', '[', '{', '$', '`']),
            "string_content" => has(&['$', '`']) && !has(&['\\']),
            kind => part.is_named() && !PLAIN.contains(&kind),
        };
        if expands {
            return None;
        }
        pending.extend(part.children(&mut cursor));
    }
    <[String; 1]>::try_from(shlex::split(&text[node.byte_range()])?).ok().map(|[word]| word)
}

/// Whether shlex finds the same `words` in `command`, and nothing in them is for the shell to run.
fn agrees(command: &str, words: &[Word]) -> bool {
    let same = |split: Vec<String>| {
        split.len() == words.len()
            && split.iter().zip(words).all(|(one, other)| other.as_ref().is_none_or(|it| it == one))
    };
    // shlex would make an empty word of a line's continuation.
    shlex::split(&command.replace("\\\n", "")).is_some_and(same) && !has_live_sign(command)
}

/// Whether the shell would act on a `$`, a backtick or an operator in what the parser took for one command.
fn has_live_sign(command: &str) -> bool {
    let (mut quote, mut letters) = (None, command.chars().peekable());
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (None, '\'' | '"') => quote = Some(letter),
            (Some(_), '$') if letters.peek() == Some(&'"') => {}
            (_, '$' | '`') | (None, '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')') => return true,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second reading must refuse these by itself, should the parser ever take one for a plain command.
    #[test]
    fn the_second_reading_finds_each_sign_that_the_shell_would_act_on() {
        for command in ["a $b", "a `b`", "a \"$b\"", "a 'b' $c", "a \"b\" ; c", "a > b", "a\nb", "a $\"b\""] {
            assert!(has_live_sign(command), "{command}");
        }
        for command in ["a '$b; c'", "a \"b; c$\"", "a \\$b"] {
            assert!(!has_live_sign(command), "{command}");
        }
        let words = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| Some(word.to_owned())));
        assert!(agrees("a 'b c'", &words(&["a", "b c"])));
        assert!(
            !agrees("a b", &words(&["a"]))
                && !agrees("a b", &words(&["a", "c"]))
                && !agrees("a $b", &words(&["a", "$b"]))
        );
    }

    #[test]
    fn text_that_the_parser_and_the_shell_read_differently_is_not_parsed() {
        for text in ["ls \\ #; rm x", "ls \\\t#; rm x", "ls\rrm", "l\\\ns"] {
            assert!(Script::parse(text).is_none(), "{text:?}");
        }
    }

    #[test]
    fn a_commands_words_leave_out_its_assignments_and_redirections() {
        let Script { commands, is_plain } = Script::parse("A=1 <in ls 'a b' *.rs").unwrap();
        assert_eq!((commands, is_plain), (vec![vec![Some("ls".to_owned()), Some("a b".to_owned()), None]], false));
    }
}

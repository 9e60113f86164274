//! Tells a reply's leading `<think>` block from its answer, however the stream splits the tags.
//!
//! Servers that do not parse an open model's reasoning leave it in the text in this form.

use std::mem;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub(super) struct Think {
    /// The block as it came, with its tags and the white space around it.
    pub(super) block: String,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// All so far is white space and the start of an opening tag.
    #[default]
    Undecided,
    Inside,
    /// The block has closed, and only white space has followed.
    After,
    Answer,
}

impl Think {
    /// Takes `more` of the reply's text, and gives what has now turned out to be answer.
    pub(super) fn push(&mut self, more: &str) -> String {
        match self.state {
            State::Undecided => {
                self.block.push_str(more);
                if self.block.trim_start().starts_with(OPEN) {
                    self.state = State::Inside;
                    let block = mem::take(&mut self.block);
                    return self.push(&block);
                }
                if OPEN.starts_with(self.block.trim_start()) && self.block.len() < 256 {
                    String::new()
                } else {
                    self.end()
                }
            }
            State::Inside => {
                let searched = self.block.floor_char_boundary(self.block.len().saturating_sub(CLOSE.len()));
                self.block.push_str(more);
                let Some(close) = self.block[searched..].find(CLOSE) else { return String::new() };
                self.state = State::After;
                let rest = self.block.split_off(searched + close + CLOSE.len());
                self.push(&rest)
            }
            State::After => {
                let answer = more.trim_start();
                self.block.push_str(&more[..more.len() - answer.len()]);
                if !answer.is_empty() {
                    self.state = State::Answer;
                }
                answer.to_owned()
            }
            State::Answer => more.to_owned(),
        }
    }

    /// Gives the text that was held back as the possible start of a block.
    pub(super) fn end(&mut self) -> String {
        if self.state != State::Undecided || self.block.is_empty() {
            return String::new();
        }
        self.state = State::Answer;
        mem::take(&mut self.block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_block_and_the_answer_are_the_same_for_any_split() {
        for (block, answer) in [
            ("\n<think>é < </think >\n</think>\n\n", "7 <think>x</think>"),
            ("<think></think>", "é"),
            ("<think>never closed", ""),
            ("", " <thinking>x</thinking>"),
            ("", "so <think>x</think>"),
            ("", " <thi"),
        ] {
            let text: Vec<char> = block.chars().chain(answer.chars()).collect();
            for size in 1..=text.len() {
                let mut think = Think::default();
                let said: String = text.chunks(size).map(|piece| think.push(&String::from_iter(piece))).collect();
                assert_eq!((said + &think.end(), &*think.block), (answer.to_owned(), block));
            }
        }
    }
}

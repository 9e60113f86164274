//! What a child is asked to do.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Attachment, Budget, Name, attachment};

/// A task, with the context that goes with it. Any string converts into one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// What to do.
    pub text: String,
    /// Data that the task needs.
    pub context: Option<Value>,
    /// Each has its marker in the text.
    #[doc(hidden)]
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

impl Task {
    /// Has the model see `attachment`, whose marker goes at the end of the text unless the text has it.
    #[must_use]
    pub fn attach(mut self, attachment: Attachment) -> Self {
        attachment::mark(&mut self.text, [attachment.handle()]);
        self.attachments.push(attachment);
        self
    }

    /// What has been [attached](Self::attach).
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    /// The first user message: the context as canonical JSON inside its tag, then the task.
    #[doc(hidden)]
    pub fn prompt(&self) -> String {
        let Some(mut context) = self.context.clone() else { return self.text.clone() };
        context.sort_all_objects();
        // `<` occurs only inside JSON strings, where its escape means the same and closes no tag.
        let context = context.to_string().replace('<', "\\u003c");
        format!("<delegate_context>{context}</delegate_context>\n\n{}", self.text)
    }

    /// The task in `prompt`, without its context.
    #[doc(hidden)]
    pub fn text_of(prompt: &str) -> &str {
        let after_context =
            prompt.strip_prefix("<delegate_context>").and_then(|it| it.split_once("</delegate_context>\n\n"));
        after_context.map_or(prompt, |(_, text)| text)
    }

    /// The start of the task in `prompt`, to tell sessions apart by.
    #[doc(hidden)]
    pub fn headline(prompt: &str) -> Name {
        let task = Self::text_of(prompt).trim_start();
        task[..task.floor_char_boundary(200)].into()
    }
}

impl<T: Into<String>> From<T> for Task {
    fn from(text: T) -> Self {
        Self { text: text.into(), context: None, attachments: Vec::new() }
    }
}

/// A task for a child of a given posture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Delegation {
    /// The name of the posture.
    pub posture: String,
    /// The task.
    pub task: Task,
    /// Limits that replace the posture's defaults, up to its `max_budget`.
    pub budget: Budget,
}

impl Delegation {
    /// Asks `posture` to do `task`.
    pub fn new(posture: impl Into<String>, task: impl Into<Task>) -> Self {
        Self { posture: posture.into(), task: task.into(), budget: Budget::new() }
    }

    /// Gives the child data along with its task.
    pub fn context(mut self, context: Value) -> Self {
        self.task.context = Some(context);
        self
    }

    /// Has the child see `attachment`.
    pub fn attach(self, attachment: Attachment) -> Self {
        Self { task: self.task.attach(attachment), ..self }
    }

    /// Replaces the posture's default limits.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_context_closes_its_tag() {
        let context = serde_json::json!({"</delegate_context>": "</delegate_context>"});
        let prompt = Delegation::new("p", "go").context(context.clone()).task.prompt();
        let (json, task) = prompt["<delegate_context>".len()..].split_once("</delegate_context>").unwrap();
        assert_eq!(serde_json::from_str::<Value>(json).unwrap(), context);
        assert_eq!(task.trim(), "go");
    }
}

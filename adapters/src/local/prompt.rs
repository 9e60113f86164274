//! A request as the turns that a very small model can follow.
//!
//! Such a model loses the question in a long chat with tools. So it is asked one thing at a time: to make a
//! call, or to answer from results that it sees beside the question, with no word of tools. The posture's
//! examples are cut down to the same thing.

use std::borrow::Cow;

use depute_messages::chat::{Message, ToolResult, Turn};
use depute_messages::model::Request;
use depute_messages::output::Wire;
use serde_json::Value;

use super::reply::{CLOSE, Expects, OPEN};

#[derive(Clone, Copy)]
pub(super) enum Role {
    System,
    User,
    Assistant,
}

pub(super) type ChatMessage = (Role, String);

pub(super) struct Prompt {
    /// The system prompt and the examples.
    pub(super) shared: Vec<ChatMessage>,
    pub(super) own: Vec<ChatMessage>,
    pub(super) expects: Expects,
}

impl Prompt {
    pub(super) fn of(request: &Request) -> Self {
        let mut results = request.messages().iter().rev().map_while(result).peekable();
        if results.peek().is_some() && results.all(|result| !result.is_error) {
            Self::to_answer(request)
        } else {
            Self::to_act(request)
        }
    }

    fn to_act(request: &Request) -> Self {
        let mut shared = vec![(Role::System, format!("{}{}", system(request), tools(request)))];
        for example in examples(request) {
            let last_call =
                example.iter().rposition(|it| matches!(it, Message::Assistant(turn) if !turn.calls.is_empty()));
            shared.extend(last_call.map_or(example, |last| &example[..=last]).iter().filter_map(said));
        }
        let expects = match (request.tools().len(), request.turn()) {
            (0, _) => Expects::Text,
            (_, 0) => Expects::Call,
            _ => Expects::Either,
        };
        Self { shared, own: request.messages().iter().filter_map(said).collect(), expects }
    }

    fn to_answer(request: &Request) -> Self {
        let mut shared = vec![(Role::System, system(request).to_owned())];
        for example in examples(request) {
            shared.push(question(example));
            shared.extend(example.last().and_then(said));
        }
        Self { shared, own: vec![question(request.messages())], expects: Expects::Text }
    }
}

fn system(request: &Request) -> &str {
    if request.system().is_empty() { "You are a helpful assistant." } else { request.system() }
}

fn tools(request: &Request) -> String {
    let mut lines = String::new();
    for tool in request.tools() {
        let (name, description) = (Value::from(&*tool.name), Value::from(&*tool.description));
        lines +=
            &format!("{{\"name\": {name}, \"description\": {description}, \"parameters\": {}}}\n", tool.parameters);
    }
    if lines.is_empty() {
        return lines;
    }
    let call = r#"[{"name": "tool_name", "arguments": {"argument": "value"}}]"#;
    format!("\n\nYou have these tools:\n<tools>\n{lines}</tools>\n\nCall them like this:\n{OPEN}{call}{CLOSE}")
}

fn examples(request: &Request) -> impl Iterator<Item = &[Message]> {
    request.examples().chunk_by(|_, next| !matches!(next, Message::User(_)))
}

/// All that the calls of `exchange` found, and then all that the user asked.
fn question(exchange: &[Message]) -> ChatMessage {
    let found = exchange.iter().filter_map(result).filter(|result| !result.is_error);
    let mut parts: Vec<String> = found.map(|result| content(result).trim().to_owned()).collect();
    parts.extend(exchange.iter().filter_map(|message| match message {
        Message::User(text) => Some(format!("Question: {text}")),
        _ => None,
    }));
    (Role::User, parts.join("\n\n"))
}

fn said(message: &Message) -> Option<ChatMessage> {
    match message {
        Message::User(text) => Some((Role::User, text.clone())),
        Message::Assistant(turn) => Some((Role::Assistant, spoken(turn))),
        Message::Tool(result) => Some((Role::User, format!("<tool_response>{}</tool_response>", content(result)))),
        _ => None,
    }
}

fn spoken(turn: &Turn) -> String {
    let calls = turn
        .calls
        .iter()
        .map(|call| format!(r#"{{"name": {}, "arguments": {}}}"#, Value::from(&*call.name), call.arguments));
    match calls.collect::<Vec<_>>().join(", ") {
        calls if calls.is_empty() => turn.text.clone(),
        calls => format!("{}{OPEN}[{calls}]{CLOSE}", turn.text),
    }
}

fn result(message: &Message) -> Option<&ToolResult> {
    match message {
        Message::Tool(result) => Some(result),
        _ => None,
    }
}

/// Of a child's `Output`, only its words: a small model would take the other keys for the answer.
fn content(result: &ToolResult) -> Cow<'_, str> {
    match result.is_delegation.then(|| serde_json::from_str::<Wire<'_>>(&result.content)) {
        Some(Ok(output)) if output.status.is_success() => output.result,
        Some(Ok(output)) => format!("{}\n{}: {}", output.result, output.status, output.error).trim().to_owned().into(),
        _ => Cow::Borrowed(&result.content),
    }
}

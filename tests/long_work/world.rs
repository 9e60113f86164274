//! A researcher, its pages and its model.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};

use crate::cast::*;

pub(crate) const SUMMARY: &str = "I have read some pages.";

/// About so many bytes, which end in a fact.
pub(crate) fn page(number: u64, bytes: u64) -> String {
    format!("page {number}\n{}the fact of {number} is {}\n", "some text\n".repeat(bytes as usize / 10), number * 7 + 3)
}

pub(crate) fn fetch(number: u32, bytes: u64) -> ToolCall {
    ToolCall::new("fetch", json!({"number": number, "bytes": bytes}))
}

pub(crate) fn search(handle: ResultHandle, pattern: &str) -> ToolCall {
    ToolCall::new("read_result", json!({"handle": handle, "pattern": pattern}))
}

pub(crate) fn fetcher() -> Tool {
    let run = |it: Value| async move { Ok(page(it["number"].as_u64().unwrap(), it["bytes"].as_u64().unwrap())) };
    Tool::new("fetch", "", run).read_only()
}

/// The `trio`, which can `fetch` and may take many turns.
pub(crate) fn library(model: &ScriptedModel) -> RuntimeBuilder {
    trio(model).tool(fetcher()).default_budget(Budget::new().turns(5000).tokens(1_000_000_000))
}

pub(crate) fn text_of(request: &Request) -> String {
    format!("{:?}", request.messages())
}

/// What the scripted model counts for the messages.
pub(crate) fn size(request: &Request) -> u64 {
    let bytes = request.messages().iter().map(|message| match message {
        Message::User(text) => text.len(),
        Message::Assistant(turn) => {
            turn.text.len() + turn.calls.iter().map(|it| it.name.len() + it.arguments.len()).sum::<usize>()
        }
        Message::Tool(result) => result.content.len(),
        _ => 0,
    });
    bytes.sum::<usize>() as u64 / 4
}

pub(crate) fn handles_in(request: &Request) -> Vec<ResultHandle> {
    ResultHandle::all_in(&text_of(request)).collect()
}

pub(crate) fn asked_for(model: &ScriptedModel, purpose: Purpose) -> Vec<Request> {
    model.requests().into_iter().filter(|request| request.purpose() == purpose).collect()
}

/// Fetches so many `pages` of so many `bytes`. It then follows handles to the fact of the first, and answers with it.
pub(crate) fn research(request: &Request, pages: u32, bytes: u64) -> Reply {
    let found = request.results().last().unwrap_or_default();
    match request.turn() {
        _ if request.purpose() != Purpose::Turn => Reply::text(SUMMARY),
        turn if turn < pages => Reply::calls([fetch(turn, bytes)]),
        turn if turn == pages => match handles_in(request).first() {
            Some(&first) => Reply::calls([search(first, r#"fact of 0 |"number":0\b"#)]),
            None => Reply::text("I have no handle"),
        },
        _ => match ResultHandle::all_in(found).last().filter(|_| !found.contains("fact of 0 ")) {
            Some(next) => Reply::calls([search(next, r#"fact of 0 |"number":0\b"#)]),
            None => Reply::text(found),
        },
    }
}

/// A model that refuses a request above `window`, in words that do not name it.
pub(crate) fn within(window: u64, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> ScriptedModel {
    ScriptedModel::from_async(move |request| {
        let fits = size(&request) <= window;
        std::future::ready(fits.then(|| script(&request)).ok_or(ModelError::ContextFull("it is too long".to_owned())))
    })
}

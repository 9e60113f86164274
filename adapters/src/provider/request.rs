//! A request in genai's terms, whatever the protocol.

use depute_messages::chat::{Message, ToolCall, Turn};
use depute_messages::model::Request;
use depute_messages::tool::ToolSpec;
use genai::chat::{self, ChatMessage, ChatOptions, ChatRequest, ContentPart, MessageContent, Tool, ToolResponse};
use serde_json::Value;

/// The prompt and the tools. Strict servers refuse an empty system message or an empty list of tools.
pub(super) fn chat(request: &Request) -> ChatRequest {
    let mut chat = ChatRequest::new(request.messages().iter().filter_map(message).collect());
    chat.system = Some(request.system()).filter(|system| !system.trim().is_empty()).map(str::to_owned);
    chat.tools = Some(request.tools().map(tool).collect::<Vec<_>>()).filter(|tools| !tools.is_empty());
    chat
}

/// The options that every protocol takes in the same way.
pub(super) fn options(request: &Request) -> ChatOptions {
    ChatOptions { temperature: request.temperature(), capture_usage: Some(true), ..ChatOptions::default() }
}

fn tool(spec: &ToolSpec) -> Tool {
    Tool::new(&*spec.name).with_description(&spec.description).with_schema(spec.parameters.clone())
}

fn message(message: &Message) -> Option<ChatMessage> {
    match message {
        Message::User(text) => Some(ChatMessage::user(text.as_str())),
        Message::Assistant(turn) => Some(assistant(turn)),
        Message::Tool(result) => Some(ToolResponse::new(&result.call_id, &result.content).into()),
        _ => None,
    }
}

fn assistant(turn: &Turn) -> ChatMessage {
    let text = (!turn.text.is_empty()).then(|| ContentPart::Text(turn.text.clone()));
    let parts: Vec<_> = text.into_iter().chain(turn.calls.iter().map(call)).collect();
    ChatMessage::assistant(MessageContent::from_parts(parts))
}

/// A server may refuse a transcript for a malformed call that its own model wrote. The call's result
/// already tells the model what was wrong, so it goes back in a form that passes.
fn call(call: &ToolCall) -> ContentPart {
    ContentPart::ToolCall(chat::ToolCall {
        call_id: call.id.clone(),
        fn_name: if call.name.is_empty() { "unnamed".to_owned() } else { call.name.clone() },
        fn_arguments: Value::Object(serde_json::from_str(&call.arguments).unwrap_or_default()),
        thought_signatures: None,
    })
}

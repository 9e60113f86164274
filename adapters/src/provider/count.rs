//! Estimates a request's input with OpenAI's o200k tokenizer. It blocks.
//!
//! The model behind a compatible server has its own tokenizer and chat template, so the estimate
//! errs on the high side.

use depute_messages::Tokens;
use depute_messages::chat::{Message, Reply, ToolCall, Turn};
use depute_messages::model::Request;
use depute_messages::tool::ToolSpec;

/// The start of the reply, and the system prompt that a chat template adds when there is none.
const REQUEST_FRAMING: usize = 32;
/// The role and delimiters of a message, or of a call in one.
const MESSAGE_FRAMING: usize = 8;
const TOOL_FRAMING: usize = 24;
/// What a provider's hidden prompt says about how to call tools. Recorded bills imply up to 611 tokens.
const TOOL_INSTRUCTIONS: usize = 768;
/// Prose has four or five bytes a token. A server that counts fewer tokens than one for this many is suspect.
const SUSPECT_BYTES_A_TOKEN: u64 = 6;
/// No server's window is smaller, so an input below this is never cut.
const SMALLEST_WINDOW: u64 = 2048;

/// On a long run with no word boundary the tokenizer slows down, and its regex can overflow and
/// panic. Cutting text into pieces of this size bounds both, for about a token more a piece.
const PIECE_BYTES: usize = 512;

pub(super) fn estimate(request: &Request) -> Tokens {
    let tools: usize = request.declared_tools().map(tool).sum();
    let tools = if tools == 0 { 0 } else { TOOL_INSTRUCTIONS + tools };
    let messages: usize = request.examples().iter().chain(request.messages()).map(message).sum();
    // A provider that enforces the schema states it to the model once more.
    let schema = request.output_schema().map_or(0, |schema| TOOL_INSTRUCTIONS + text(&schema.to_string()));
    let extra = request.settings().extra_bytes();
    ((REQUEST_FRAMING + MESSAGE_FRAMING + text(request.system()) + tools + schema + messages + extra) as u64).into()
}

/// The tokenizer's count of the texts of `request`, if the server `counted` less than three quarters of that.
/// This does not block, and runs the tokenizer only if their length in bytes gives cause.
pub(super) async fn far_above(request: &Request, counted: Tokens) -> Option<u64> {
    let bytes: usize = texts(request).map(str::len).sum();
    if bytes as u64 <= counted.get().max(SMALLEST_WINDOW) * SUSPECT_BYTES_A_TOKEN {
        return None;
    }
    let request = request.clone();
    let sent = tokio::task::spawn_blocking(move || texts(&request).map(tokenize).sum::<usize>()).await.ok()? as u64;
    (sent > SMALLEST_WINDOW && counted.get() * 4 < sent * 3).then_some(sent)
}

fn texts(request: &Request) -> impl Iterator<Item = &str> {
    let messages = request.examples().iter().chain(request.messages()).map(|message| match message {
        Message::User(text) => text,
        Message::Assistant(turn) => &turn.text,
        Message::Tool(result) => result.content.as_str(),
        _ => "",
    });
    messages.chain([request.system()])
}

fn tool(tool: &ToolSpec) -> usize {
    TOOL_FRAMING + text(&tool.name) + text(&tool.description) + text(&tool.parameters.to_string())
}

fn message(message: &Message) -> usize {
    let call = |call: &ToolCall| MESSAGE_FRAMING + text(&call.id) + text(&call.name) + text(&call.arguments);
    let content = match message {
        Message::User(task) => text(task),
        Message::Assistant(turn) => text(&turn.text) + turn.calls.iter().map(call).sum::<usize>() + reasoning(turn),
        Message::Tool(result) => text(&result.call_id) + text(&result.content),
        other => other.token_bound() as usize,
    };
    MESSAGE_FRAMING + content
}

/// What goes back with a turn may be encrypted, so it counts at its bound.
fn reasoning(turn: &Turn) -> usize {
    let visible = Reply::text(&turn.text).and_calls(turn.calls.iter().cloned()).turn;
    turn.token_bound().saturating_sub(visible.token_bound()) as usize
}

/// The count plus a fifth, and at least a token for four bytes: o200k packs long words and repeats
/// far tighter than a small vocabulary does.
fn text(text: &str) -> usize {
    let count = tokenize(text);
    (count + count.div_ceil(5)).max(text.len().div_ceil(4))
}

fn tokenize(text: &str) -> usize {
    let tokenizer = tiktoken_rs::o200k_base_singleton();
    let (mut count, mut rest) = (0, text);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        count += tokenizer.count_ordinary(piece);
        rest = after;
    }
    count
}

//! Sends one request, follows its stream, and decides whether the reply is whole.

use std::sync::Arc;

use depute_messages::TokenUsage;
use depute_messages::chat::{Finish, Reply, ToolCall};
use depute_messages::model::{Progress, Request};
use futures_util::StreamExt;
use genai::chat::{ChatStream, ChatStreamEvent, StopReason};

use super::completions::{self, Tap};
use super::endpoint::Endpoint;
use super::failure::Failure;
use super::{client, request};

/// Finish reasons with which compatible servers say that they gave up on a reply.
const ABANDONED: [&str; 4] = ["error", "abort", "cancelled", "insufficient_system_resource"];

/// All of a reply but its text.
#[derive(Default)]
pub(super) struct Ending {
    pub(super) calls: Vec<ToolCall>,
    pub(super) reason: Option<StopReason>,
    /// The model's words, if it declined to answer.
    pub(super) refusal: String,
    pub(super) usage: Option<TokenUsage>,
}

pub(super) async fn exchange(
    endpoint: &Endpoint,
    model: &str,
    request: &Request,
    progress: Progress<'_>,
) -> Result<Reply, Failure> {
    let client = client::shared(endpoint).map_err(Failure::Unsendable)?;
    let tap = Arc::new(Tap::default());
    let options = request::options(request)
        .with_extra_body(completions::overrides(endpoint, model, request.max_output_tokens().get()))
        .with_raw_frame_sink_arc(tap.clone());
    // This only builds the request. It is sent when the stream is polled.
    let opening =
        client.exec_chat_stream(endpoint.target(completions::STAND_IN), request::chat(request), Some(&options));
    let stream = opening.await.map_err(|error| Failure::Unsendable(error.into()))?.stream;

    let mut text = String::new();
    let closed = follow(stream, &mut text, progress).await;
    conclude(text, tap.ending(), closed)
}

/// Passes output on as it arrives. `Ok` if the stream reached its end marker.
async fn follow(mut stream: ChatStream, text: &mut String, progress: Progress<'_>) -> Result<(), Failure> {
    let mut had_output = false;
    while let Some(event) = stream.next().await {
        match event.map_err(|error| Failure::of(error, had_output))? {
            ChatStreamEvent::Start | ChatStreamEvent::Heartbeat | ChatStreamEvent::ThoughtSignatureChunk(_) => continue,
            ChatStreamEvent::Chunk(chunk) => {
                progress.text(&chunk.content);
                text.push_str(&chunk.content);
            }
            ChatStreamEvent::ReasoningChunk(chunk) => progress.other(chunk.content.len()),
            ChatStreamEvent::ToolCallChunk(chunk) => {
                let call = chunk.tool_call;
                progress.other(call.fn_name.len() + call.fn_arguments.as_str().map_or(0, str::len));
            }
            ChatStreamEvent::End(_) => return Ok(()),
        }
        had_output = true;
    }
    let why = if had_output { "the stream closed early" } else { "it closed without streaming any output" };
    Err(Failure::Cut(why.to_owned()))
}

fn conclude(text: String, ending: Ending, closed: Result<(), Failure>) -> Result<Reply, Failure> {
    match closed {
        // After a finish reason the reply is whole and paid for. At worst its usage is lost.
        Ok(()) | Err(Failure::Cut(_)) if ending.reason.is_some() => {}
        Err(failure) => return Err(failure),
        // A gateway may add the end marker to a stream that broke behind it, but it will have no bill.
        Ok(()) if ending.usage.is_none() => return Err(Failure::Cut("it ended with no finish reason".to_owned())),
        Ok(()) => {}
    }
    let finish = match ending.reason {
        Some(StopReason::Other(reason)) if ABANDONED.contains(&reason.as_str()) => {
            return Err(Failure::Cut(format!("its finish reason is `{reason}`")));
        }
        _ if !ending.refusal.is_empty() => Finish::Refused(ending.refusal),
        Some(StopReason::ContentFilter(reason)) => Finish::Refused(reason),
        Some(StopReason::MaxTokens(_)) => Finish::Length,
        _ => Finish::Complete,
    };
    let mut reply = Reply::text(text).and_calls(ending.calls).finish(finish);
    reply.usage = ending.usage;
    Ok(reply)
}

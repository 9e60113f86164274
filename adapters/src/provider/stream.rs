//! Reads the body of a request that was answered with 200: a stream of events, or whatever came in its place.

use std::time::Duration;

use depute_messages::chat::Finish;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tokio::time::timeout;

use super::endpoint::Endpoint;
use super::failure::Failure;
use super::frames::{self, Frames};
use super::wire::{Decoder, Draft, Prompt};

/// The most that is read of a stream is this, and `STREAM_BYTES_A_TOKEN` for each token of its output limit.
const STREAM_BYTES: u64 = 64 << 20;
/// A server may send each token in an event of its own, with all its framing.
const STREAM_BYTES_A_TOKEN: u64 = 1024;
/// A connection is used again only if its body was read to the end, which follows the end marker at once.
const LINGER: Duration = Duration::from_millis(50);
const EMPTY: &str = "the body is empty";

/// Waits for `next` for as long as the server may be silent.
pub(super) async fn patiently<T>(
    endpoint: &Endpoint,
    next: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    let idle = endpoint.idle_timeout;
    let silent = |_| Failure::Cut(format!("nothing came for {idle:?}, which is the idle timeout"));
    Ok(timeout(idle, next).await.map_err(silent)??)
}

/// Passes output on as it arrives. `Ok` if the reply reached its end, or was given up for passing its limit.
pub(super) async fn follow(
    prompt: &Prompt<'_>,
    mut response: Response,
    decoder: &mut dyn Decoder,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let limit = prompt.output_limit();
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let claims_stream = kind.to_ascii_lowercase().contains("event-stream");
    if !claims_stream && response.content_length() == Some(0) {
        return Err(Failure::NoStream(EMPTY.into()));
    }
    let (mut frames, mut length) = (Frames::default(), 0);
    // All that has come, until an event shows it to be a stream. Servers mislabel both streams and other bodies.
    let mut unframed = Some(Vec::new());
    loop {
        let bytes = patiently(prompt.endpoint, response.chunk()).await?;
        unframed.iter_mut().for_each(|body| body.extend_from_slice(bytes.as_deref().unwrap_or_default()));
        // The last event may lack its blank line.
        let mut events = frames.push(bytes.as_deref().unwrap_or(b"\n\n")).into_iter();
        while let Some(data) = events.next() {
            // Plain text that starts like this only looks like the event in which llama.cpp reports a failure.
            let is_plain_error =
                unframed.take().is_some_and(|body| !claims_stream && body.trim_ascii().starts_with(b"error:"));
            match read(data.trim_ascii(), decoder, draft) {
                Err(Failure::Reported(error)) if is_plain_error => return Err(Failure::NoStream(error)),
                Err(failure @ Failure::Reported(_)) => {
                    // The bill may follow the error.
                    let last = timeout(LINGER, response.chunk()).await.ok().and_then(|last| last.ok()?);
                    let rest = events.chain(frames.push(&last.unwrap_or_default()));
                    rest.filter_map(|data| serde_json::from_slice::<Value>(&data).ok())
                        .for_each(|frame| decoder.salvage(&frame, draft));
                    return Err(failure);
                }
                other => other?,
            }
            if draft.closed {
                let _ = timeout(LINGER, response.chunk()).await;
                return Ok(());
            }
        }
        let Some(bytes) = bytes else {
            return match unframed {
                // With no stated length, it may be a reply that was cut before its first byte.
                Some(body) if !claims_stream && body.trim_ascii().is_empty() => Err(Failure::Unreadable(EMPTY.into())),
                Some(body) => read_whole(&body, decoder, draft),
                None => Err(closed_early(draft)),
            };
        };
        length += bytes.len() as u64;
        if frames.pending().max(unframed.as_ref().map_or(0, Vec::len)) > frames::LARGEST {
            return Err(Failure::Cut(format!("an event is over {} MiB", frames::LARGEST >> 20)));
        }
        if draft.is_past(limit) || length > STREAM_BYTES + STREAM_BYTES_A_TOKEN * limit {
            tracing::warn!(model = prompt.name, "giving up a reply that went on far past its output limit");
            draft.stop(Finish::Length);
            return Ok(());
        }
    }
}

fn closed_early(draft: &Draft<'_>) -> Failure {
    Failure::Cut(
        if draft.had_output { "the stream closed early" } else { "it closed without streaming any output" }.into(),
    )
}

fn read(data: &[u8], decoder: &mut dyn Decoder, draft: &mut Draft<'_>) -> Result<(), Failure> {
    if data == b"[DONE]" {
        draft.closed = true;
        return Ok(());
    }
    let frame = serde_json::from_slice(data).map_err(|error| Failure::Cut(format!("a chunk is not JSON: {error}")))?;
    if let Some(failure) = Failure::in_frame(&frame, draft.had_output) {
        decoder.salvage(&frame, draft);
        return Err(failure);
    }
    decoder.frame(&frame, draft);
    Ok(())
}

/// Reads a body that has no event in it. It is free only if it cannot be a model's reply, or a part of one.
fn read_whole(body: &[u8], decoder: &mut dyn Decoder, draft: &mut Draft<'_>) -> Result<(), Failure> {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim();
    let is_start_of_stream =
        [":", "data:", "event:", "id:", "retry:"].iter().any(|it| text.starts_with(it) || it.starts_with(text));
    match serde_json::from_str::<Value>(text) {
        Ok(json) => {
            let error = Failure::in_frame(json.get(0).unwrap_or(&json), false);
            if error.is_some() {
                decoder.salvage(&json, draft);
            }
            match error {
                None if decoder.whole(&json, draft) => {
                    // A list holds the chunks of a stream, which may have stopped short.
                    draft.came_whole = json.is_object();
                    Ok(())
                }
                Some(failure @ Failure::Status { .. }) => Err(failure),
                // It is billed, so it is a reply in the format of another API.
                None if ["usage", "usageMetadata", "eval_count"].iter().any(|field| json.get(field).is_some()) => {
                    Err(Failure::Foreign)
                }
                _ => Err(Failure::NoStream(json)),
            }
        }
        Err(error) if text.starts_with(['{', '[']) => {
            let first = text.lines().next().filter(|line| serde_json::from_str::<Value>(line).is_ok());
            Err(Failure::Unreadable(match first {
                Some(first) => format!("the body is lines of JSON, starting with {first}"),
                None => format!("the body is not JSON: {error}"),
            }))
        }
        Err(_) if is_start_of_stream => Err(closed_early(draft)),
        Err(_) => Err(Failure::NoStream(text.into())),
    }
}

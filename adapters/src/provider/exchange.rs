//! Sends a request, and follows its stream.

use std::time::Duration;

use depute_messages::chat::Reply;
use depute_messages::model::{Progress, TokenCount};
use reqwest::{Response, Url};
use serde_json::Value;
use tokio::time::timeout;

use super::endpoint::Endpoint;
use super::failure::Failure;
use super::frames::{self, Frames};
use super::wire::{Decoder, Draft, Prompt};
use super::{client, retry_after};

/// The most that is read of one stream: several times what the longest output limit can fill.
const LONGEST_STREAM: usize = 256 << 20;
/// The most that is read of an error, or of a count.
const LONGEST_BODY: usize = 256 << 10;
/// A connection is used again only if its body was read to the end, which follows the end marker at once.
const LINGER: Duration = Duration::from_millis(50);
/// A count only saves budget, so it is not waited for as a reply is.
const COUNT_TIMEOUT: Duration = Duration::from_secs(10);
/// Added, with a fiftieth, to a count that the bill may differ from a little.
const COUNT_MARGIN: u64 = 32;

/// Gets a reply, amending the request for as long as a refusal says how.
pub(super) async fn complete(mut prompt: Prompt<'_>, progress: Progress<'_>) -> Result<Reply, Failure> {
    let endpoint = prompt.endpoint;
    let (response, mut decoder) = loop {
        if prompt.reasons_unseen() {
            progress.unseen();
        }
        let (body, decoder) = endpoint.vendor.wire.encode(&prompt);
        let failure = match post(endpoint, endpoint.stream_url(prompt.model), &body).await {
            Ok(response) => break (response, decoder),
            Err(failure) => failure,
        };
        let Some(amended) = prompt.amendments.after(&failure, &body, prompt.output_limit()) else {
            return Err(failure);
        };
        let refusal = failure.explain(endpoint, prompt.model);
        tracing::warn!(model = prompt.name, %refusal, "sending the request again, changed as the refusal asks");
        prompt.amendments = amended;
    };
    endpoint.amendments.lock().learn(prompt.amendments);
    let mut draft = Draft::new(progress);
    let ended = follow(endpoint, response, &mut *decoder, &mut draft).await;
    draft.conclude(&prompt, ended)
}

/// The server's count of the input, if it has a way to count and answers in time.
pub(super) async fn count(prompt: Prompt<'_>) -> Option<TokenCount> {
    let (endpoint, wire) = (prompt.endpoint, prompt.endpoint.vendor.wire);
    let counting = wire.counting(&prompt)?;
    let asking = async {
        let response = post(endpoint, endpoint.url(&counting.route), &counting.body).await.ok()?;
        u32::try_from(body(endpoint, response).await[counting.field].as_u64()?).ok()
    };
    let count = u64::from(timeout(COUNT_TIMEOUT, asking).await.ok()?.filter(|&count| count > 0)?);
    Some(match counting.is_exact {
        true => TokenCount::Exact(count.into()),
        false => TokenCount::Estimate((count + count / 50 + COUNT_MARGIN).into()),
    })
}

async fn post(endpoint: &Endpoint, url: Url, json: &Value) -> Result<Response, Failure> {
    let request = client::shared(endpoint).map_err(Failure::Unsendable)?.post(url).json(json);
    let response = patiently(endpoint, endpoint.sign(request).send()).await?;
    endpoint.recognise(response.headers());
    if response.status().is_success() {
        return Ok(response);
    }
    let (status, pause) = (response.status(), retry_after::read(response.headers()));
    Err(Failure::Status { status, body: body(endpoint, response).await, pause })
}

/// As much of a body as arrives: JSON, or else a string.
async fn body(endpoint: &Endpoint, mut response: Response) -> Value {
    let mut bytes = Vec::new();
    while bytes.len() < LONGEST_BODY
        && let Ok(Some(more)) = patiently(endpoint, response.chunk()).await
    {
        bytes.extend_from_slice(&more);
    }
    serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())
}

async fn patiently<T>(endpoint: &Endpoint, next: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
    let idle = endpoint.idle_timeout;
    let silent = |_| Failure::Cut(format!("nothing came for {idle:?}, which is the idle timeout"));
    Ok(timeout(idle, next).await.map_err(silent)??)
}

/// Passes output on as it arrives. `Ok` if the stream reached its end marker.
async fn follow(
    endpoint: &Endpoint,
    mut response: Response,
    decoder: &mut dyn Decoder,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let (mut frames, mut length) = (Frames::default(), 0);
    loop {
        let bytes = patiently(endpoint, response.chunk()).await?;
        // The last event may lack its blank line.
        for data in frames.push(bytes.as_deref().unwrap_or(b"\n\n")) {
            read(data.trim_ascii(), decoder, draft)?;
            if draft.closed {
                let _ = timeout(LINGER, response.chunk()).await;
                return Ok(());
            }
        }
        length += bytes.as_deref().map_or(0, <[u8]>::len);
        let why = match bytes {
            Some(_) if frames.pending() > frames::LARGEST => format!("an event is over {} MiB", frames::LARGEST >> 20),
            Some(_) if length > LONGEST_STREAM => format!("it is over {} MiB", LONGEST_STREAM >> 20),
            Some(_) => continue,
            None if draft.had_output => "the stream closed early".to_owned(),
            None => "it closed without streaming any output".to_owned(),
        };
        return Err(Failure::Cut(why));
    }
}

fn read(data: &[u8], decoder: &mut dyn Decoder, draft: &mut Draft<'_>) -> Result<(), Failure> {
    if data == b"[DONE]" {
        draft.closed = true;
        return Ok(());
    }
    let frame = serde_json::from_slice(data).map_err(|error| Failure::Cut(format!("a chunk is not JSON: {error}")))?;
    if let Some(failure) = Failure::in_frame(&frame, draft.had_output) {
        return Err(failure);
    }
    decoder.frame(&frame, draft);
    Ok(())
}

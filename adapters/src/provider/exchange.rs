//! Sends a request, and again for as long as the server's refusal says what to change.

use std::time::Duration;

use depute_messages::chat::{Finish, Reply};
use depute_messages::model::{Caveat, Progress, TokenCount};
use reqwest::{Response, Url};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::endpoint::Endpoint;
use super::failure::Failure;
use super::stream::{self, patiently};
use super::wire::{Draft, Prompt, extra};
use super::{amend, caveats, client, descriptors, retry_after};

/// The most that is read of an error, or of a count.
const LONGEST_BODY: usize = 256 << 10;
/// A count only saves budget, so it is not waited for as a reply is.
const COUNT_TIMEOUT: Duration = Duration::from_secs(10);
/// Added, with a fiftieth, to a count that the bill may differ from a little.
const COUNT_MARGIN: u64 = 32;

/// Gets a reply, amending the request for as long as a refusal says how.
pub(super) async fn complete(mut prompt: Prompt<'_>, progress: Progress<'_>) -> Result<Reply, Failure> {
    let (endpoint, settings) = (prompt.endpoint, prompt.request.settings());
    // A run is checked before it starts, but a model can also be called directly.
    let mut caveats = caveats::of(endpoint.vendor, prompt.model, settings).into_iter();
    if let Some(Caveat::Unsupported(why)) = caveats.find(|caveat| matches!(caveat, Caveat::Unsupported(_))) {
        return Err(Failure::Unsendable(why.into()));
    }
    let _descriptor = descriptors::take().await;
    loop {
        if prompt.reasons_unseen() {
            progress.unseen();
        }
        let (mut body, mut decoder) = endpoint.vendor.wire().encode(&prompt);
        if let Some(body) = body.as_object_mut() {
            extra::merge(body, &settings.extra_body);
        }
        let failure = match post(&prompt, endpoint.stream_url(prompt.model), &body).await {
            Ok(response) => {
                // A stream can be open for minutes, and the body is as large as the transcript.
                body = amend::outline(body);
                endpoint.amendments.lock().learn(prompt.amendments);
                let mut draft = Draft::new(progress);
                let ended = stream::follow(&prompt, response, &mut *decoder, &mut draft).await;
                match draft.conclude(&prompt, ended) {
                    Ok(reply) => return Ok(reply),
                    Err(failure) => failure,
                }
            }
            Err(failure) => failure,
        };
        if let Some(why) = failure.bad_call() {
            return Ok(Reply::default().finish(Finish::BadCall(why)));
        }
        let Failure::Status { status, body: answer, .. } = &failure else { return Err(failure) };
        let Some((amended, change)) =
            prompt.amendments.after(status.as_u16(), answer, &body, prompt.output_limit(), prompt.effort())
        else {
            return Err(failure);
        };
        let refusal = failure.explain(endpoint, prompt.model);
        match change {
            Some(change) => tracing::warn!(model = prompt.name, %refusal, "sending the request again {change}"),
            None => tracing::debug!(model = prompt.name, %refusal, "sending the request again, as the refusal asks"),
        }
        prompt.amendments = amended;
    }
}

/// The server's count of the input, if it has a way to count and answers in time.
pub(super) async fn count(prompt: Prompt<'_>) -> Option<TokenCount> {
    let (endpoint, wire) = (prompt.endpoint, prompt.endpoint.vendor.wire());
    let counting = wire.counting(&prompt)?;
    let asking = async {
        let _descriptor = descriptors::take().await;
        let response = post(&prompt, endpoint.url(&counting.route), &counting.body).await.ok()?;
        u32::try_from(body(endpoint, response).await[counting.field].as_u64()?).ok()
    };
    let count = u64::from(timeout(COUNT_TIMEOUT, asking).await.ok()?.filter(|&count| count > 0)?);
    let extra = prompt.request.settings().extra_bytes() as u64;
    Some(match counting.is_exact {
        true => TokenCount::Exact(count.into()),
        false => TokenCount::Estimate((count + count / 50 + COUNT_MARGIN + extra).into()),
    })
}

async fn post(prompt: &Prompt<'_>, url: Url, json: &Value) -> Result<Response, Failure> {
    let endpoint = prompt.endpoint;
    let (client, mut tries) = (client::shared(endpoint).map_err(Failure::Unsendable)?, 1);
    let response = loop {
        let request = endpoint.add_headers(client.post(url.clone()).json(json), prompt.request.session());
        match patiently(endpoint, request.send()).await {
            Err(Failure::NoDescriptor(_)) if tries < descriptors::TRIES => tries += 1,
            sent => break sent?,
        }
        sleep(descriptors::PAUSE).await;
    };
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

//! Which of a request's attachments its model is shown, and the most that they can be billed.
//!
//! Each marker either shows its attachment or makes way for a note that says why not, so none is lost in silence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use depute_messages::chat::Message;
use depute_messages::model::{AttachmentLimits, NamedModel, Request};
use depute_messages::{Attachment, ResultHandle, Tokens, attachment};

use crate::node::NodeContext;

const NOT_TAKEN: &str = "this model does not take it; a child with another model can be given its handle";
const TOO_MUCH: &str = "one request has no room for it beside the later ones; read_result shows it again";
const TOO_LARGE: &str = "it is too large for this model";
const REFUSED: &str = "the provider refused the request that had it";

/// The bound of the tokens of a request's attachments.
#[derive(Clone, Copy, Default)]
pub(super) struct Bound {
    /// Of all of them.
    pub(super) all: u64,
    /// Of those that came after the provider's last count.
    pub(super) uncounted: u64,
    /// Whether one of the latter is a PDF, whose bound is so loose that a count is always worth asking for.
    pub(super) is_loose: bool,
}

/// Gives `request` the attachments that `model` is to see, the newest first, and none of the `suspects`. The provider has
/// `counted` so many of its messages.
pub(super) async fn show(
    context: &NodeContext,
    model: &NamedModel,
    request: &mut Request,
    counted: usize,
    suspects: &BTreeSet<ResultHandle>,
) -> Result<Bound, String> {
    let (mut shown, mut notes, mut left) = (BTreeMap::new(), Vec::new(), model.attachment_limits);
    for (position, message) in request.messages().iter().enumerate().rev() {
        for handle in Vec::from_iter(message.attachments()) {
            let is_refused = suspects.contains(&handle) || context.attachments.lock().refused.contains(&handle);
            match if is_refused { Err(REFUSED) } else { admit(context, model, handle, &mut left).await? } {
                Ok(attachment) => _ = shown.insert(handle, attachment),
                Err(why) => notes.push((position, handle, why)),
            }
        }
    }
    for (position, handle, why) in notes {
        if why != REFUSED && !model.has_missed_attachment.swap(true, Relaxed) {
            tracing::warn!(model = %model.name, "the model gets a note in place of an attachment: {why}");
        }
        match &mut request.messages_mut()[position] {
            Message::User(text) => *text = attachment::withhold(text, handle, why),
            Message::Tool(result) => result.content = attachment::withhold(&result.content, handle, why),
            _ => {}
        }
    }
    request.shown = Some(Arc::new(shown));
    context.attachments.lock().last_shown.clone_from(&request.shown);

    // A count is of no use once a note has changed the messages.
    let recent = request.messages().iter().skip(if request.is_rewritten() { 0 } else { counted });
    let recent = Vec::from_iter(recent.flat_map(|message| request.attachments_of(message)));
    let is_loose = recent.iter().any(|attachment| attachment.dimensions().is_none());
    Ok(Bound { all: total(model, request.attachments()), uncounted: total(model, recent.into_iter()), is_loose })
}

/// The attachment of `handle` if it fits what is `left`, or else why it is not shown. The outer error is the store's.
async fn admit(
    context: &NodeContext,
    model: &NamedModel,
    handle: ResultHandle,
    left: &mut AttachmentLimits,
) -> Result<Result<Attachment, &'static str>, String> {
    let Some(held) = context.read(|session| session.progress().handles.get(handle)) else {
        return Ok(Err("you were not given it"));
    };
    if left.count == 0 {
        return Ok(Err(TOO_MUCH));
    }
    let attachment = match Attachment::loaded(handle) {
        None => Attachment::stored(&context.run.recorder.text(handle, held).await.map_err(|error| error.to_string())?),
        loaded => loaded,
    };
    let Some(attachment) = attachment else { return Ok(Err("it is no image or PDF that can be read")) };
    let bytes = attachment.base64().len();
    Ok(match model.model.attachment_bound(&attachment) {
        None => Err(NOT_TAKEN),
        Some(_) if bytes > model.attachment_limits.bytes => Err(TOO_LARGE),
        // No older one is shown either, so that each need not be read to learn its size.
        Some(_) if bytes > left.bytes => {
            left.count = 0;
            Err(TOO_MUCH)
        }
        Some(_) => {
            (left.count, left.bytes) = (left.count - 1, left.bytes - bytes);
            Ok(attachment)
        }
    })
}

/// The sum of the bounds. One that is the model's whole window covers all the others.
fn total<'a>(model: &NamedModel, attachments: impl Iterator<Item = &'a Attachment>) -> u64 {
    let bounds = Vec::from_iter(attachments.filter_map(|it| model.model.attachment_bound(it)).map(Tokens::get));
    let whole = model.context_window.map(Tokens::get).filter(|window| bounds.contains(window));
    whole.unwrap_or_else(|| bounds.into_iter().fold(0, u64::saturating_add))
}

/// Adds to the `suspects` what may have made the provider refuse `request`: the attachments that the model has yet to
/// answer, or else all. Returns whether there are any.
pub(super) fn suspect(request: &Request, suspects: &mut BTreeSet<ResultHandle>) -> bool {
    let unanswered = request.messages().iter().rev().take_while(|message| !matches!(message, Message::Assistant(_)));
    let before = suspects.len();
    suspects.extend(unanswered.flat_map(|message| request.attachments_of(message)).map(Attachment::handle));
    if suspects.len() == before {
        suspects.extend(request.attachments().map(Attachment::handle));
    }
    suspects.len() > before
}

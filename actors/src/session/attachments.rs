//! Which of a request's attachments its model is shown, and the most that they can be billed.
//!
//! Each marker either shows its attachment or makes way for a note that says why not, so none is lost in silence.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use depute_messages::attachment::{self, LARGE_WINDOW};
use depute_messages::chat::Message;
use depute_messages::model::{AttachmentLimits, NamedModel, Purpose, Request};
use depute_messages::output::Status;
use depute_messages::{Attachment, ResultHandle, Tokens};

use super::retry::Failure;
use crate::node::{NodeContext, Place};
use crate::state::Ending;

const NOT_TAKEN: &str = "this model does not take it; a child with another model can be given its handle";
const TOO_MUCH: &str = "one request has no room for it beside the later ones; read_result shows it again";
const TOO_LARGE: &str = "it is too large for this model";
const TOO_DEAR: &str = "the budget cannot pay for it";
const REFUSED: &str = "the provider refused the request that had it; read_result tries it again";
/// Words by which a refusal is about how much was attached, and not about one file.
const ABOUT_SIZE: [&str; 6] = ["413", "too large", "too many", "at most", "up to", "exceed"];

/// The bound of the tokens of a request's attachments.
#[derive(Clone, Copy, Default)]
pub(super) struct Bound {
    /// Of all of them.
    pub(super) all: u64,
    /// Of those that the provider's last count may lack.
    pub(super) uncounted: u64,
    /// Whether one of the latter is a PDF, whose bound is so loose that a count is always worth asking for.
    pub(super) is_loose: bool,
}

/// An attachment at one place in a request.
struct Shown {
    place: Place,
    attachment: Attachment,
    bound: u64,
}

/// The attachments of one request, through all its tries.
#[derive(Default)]
pub(super) struct Showing {
    /// Those of the last try, the oldest first.
    shown: Vec<Shown>,
    /// Those that earlier tries are taken to have failed for, each with the reason.
    withheld: BTreeMap<Place, &'static str>,
}

impl Showing {
    /// Gives `request` the attachments that `model` is to see, the newest first. The provider has `counted` so many of its
    /// messages. Returns their bound, and the bytes that notes have added to the text.
    pub(super) async fn show(
        &mut self,
        context: &NodeContext,
        model: &NamedModel,
        request: &mut Request,
        counted: usize,
    ) -> Result<(Bound, u64), String> {
        let places = request.messages().iter().enumerate();
        let places = Vec::from_iter(
            places.flat_map(|(position, message)| message.attachment_handles().map(move |handle| (position, handle))),
        );
        let (mut left, mut added) = (model.attachment_limits, 0);
        self.shown.clear();
        for place @ (position, handle) in places.into_iter().rev() {
            let withheld =
                self.withheld.get(&place).copied().or_else(|| context.attachments.lock().withheld.get(&place).copied());
            let why = match withheld {
                Some(why) => why,
                None => match admit(context, model, handle, &mut left).await? {
                    Ok((attachment, bound)) => {
                        self.shown.push(Shown { place, attachment, bound });
                        continue;
                    }
                    Err(why) => why,
                },
            };
            if withheld.is_none() && !model.has_missed_attachment.swap(true, Relaxed) {
                tracing::warn!(model = %model.name, "the model gets a note in place of an attachment: {why}");
            }
            context.attachments.lock().ever_missing.insert(place);
            added += note(&mut Arc::make_mut(&mut request.transcript)[position], handle, why);
        }
        self.shown.reverse();
        request.shown = Some(Arc::new(self.shown.iter().map(|it| (it.place.1, it.attachment.clone())).collect()));

        let mut known = context.attachments.lock();
        known.last_shown.clone_from(&request.shown);
        let uncounted = Vec::from_iter(
            self.shown.iter().filter(|it| it.place.0 >= counted || known.ever_missing.contains(&it.place)),
        );
        let is_loose = uncounted.iter().any(|it| it.attachment.dimensions().is_none());
        Ok((
            Bound { all: total(model, self.shown.iter()), uncounted: total(model, uncounted.into_iter()), is_loose },
            added,
        ))
    }

    /// Withholds what may have caused the `failure` of `request`, which cost nothing. Returns whether there is any such thing.
    ///
    /// The task is not worth doing without its own files, so those stay unless the provider will not have them.
    pub(super) fn withhold_after(&mut self, context: &NodeContext, request: &Request, failure: &Failure) -> bool {
        let task = (request.purpose == Purpose::Turn).then(|| context.read(|it| it.progress().log.view().task));
        let others = || self.shown.iter().filter(|it| Some(it.place.0) != task);
        let (suspects, why): (Vec<_>, _) = match failure {
            Failure::Unpaid(_) => {
                let dearest = others().map(|it| it.bound).max().unwrap_or(0);
                (others().filter(|it| it.bound >= dearest / 2).collect(), TOO_DEAR)
            }
            // Images are left to compaction, which knows their size.
            Failure::Overflow(_) => (others().filter(|it| it.attachment.dimensions().is_none()).collect(), TOO_LARGE),
            Failure::Declined(Ending::Short(Status::Error, why))
                if ABOUT_SIZE.iter().any(|words| why.contains(words)) =>
            {
                (self.shown.iter().take(self.shown.len().div_ceil(2)).collect(), REFUSED)
            }
            Failure::Declined(Ending::Short(Status::Error, _)) => {
                let answer = request.messages().iter().rposition(|message| matches!(message, Message::Assistant(_)));
                let has_new = self.shown.last().is_some_and(|it| Some(it.place.0) > answer);
                (self.shown.iter().filter(|it| !has_new || Some(it.place.0) > answer).collect(), REFUSED)
            }
            _ => return false,
        };
        self.withheld.extend(suspects.iter().map(|it| (it.place, why)));
        !suspects.is_empty()
    }

    /// `request` has its reply, so what was withheld from a turn stays so. Returns whether anything was.
    pub(super) fn succeeded(self, context: &NodeContext, request: &Request) -> bool {
        let Some(why) = self.withheld.values().next_back() else { return false };
        tracing::warn!(posture = request.posture(), "the model gets a note in place of an attachment: {why}");
        context
            .attachments
            .lock()
            .withheld
            .extend(self.withheld.into_iter().filter(|_| request.purpose == Purpose::Turn));
        true
    }
}

/// Puts a note in place of the marker of `handle`, and returns by how many bytes `message` is longer.
fn note(message: &mut Message, handle: ResultHandle, why: &str) -> u64 {
    let before = message.token_bound();
    match message {
        Message::User(text) => *text = attachment::withhold(text, handle, why),
        Message::Tool(result) => result.content = attachment::withhold(&result.content, handle, why),
        _ => {}
    }
    message.token_bound() - before
}

/// The attachment of `handle` with its bound if it fits what is `left`, or else why it is not shown. The outer error is the store's.
async fn admit(
    context: &NodeContext,
    model: &NamedModel,
    handle: ResultHandle,
    left: &mut AttachmentLimits,
) -> Result<Result<(Attachment, u64), &'static str>, String> {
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
        Some(bound) => {
            (left.count, left.bytes) = (left.count - 1, left.bytes - bytes);
            Ok((attachment, bound.get()))
        }
    })
}

/// The sum of the bounds. One that is the model's whole window covers all the others.
fn total<'a>(model: &NamedModel, shown: impl Iterator<Item = &'a Shown> + Clone) -> u64 {
    let (window, bounds) = (model.context_window.map_or(LARGE_WINDOW, Tokens::get), shown.map(|it| it.bound));
    if bounds.clone().any(|bound| bound == window) {
        bounds.max().unwrap_or(window)
    } else {
        bounds.fold(0, u64::saturating_add)
    }
}

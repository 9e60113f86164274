//! A request that depute makes by itself, for a summary or a closing answer. It passes the hooks and the budget as
//! any other does, and no call can come of it.

use std::sync::Arc;

use depute_messages::chat::{Finish, Message};
use depute_messages::inbox::ItemKind;
use depute_messages::model::{NamedModel, Preamble, Purpose, Request};

use super::retry::Failure;
use super::{RequestTemplate, fit, request};
use crate::node::SessionNode;
use crate::state::{Ending, InputBound, bound_of, bytes_of};
use crate::untrusted::contain;

/// What a model is to answer a question about.
#[derive(Clone)]
pub(super) struct Question<'a> {
    pub(super) purpose: Purpose,
    pub(super) turn: u32,
    pub(super) messages: Vec<Message>,
    /// The positions of the messages that are the last to be left out.
    pub(super) pinned: &'a [usize],
    /// The bound of the messages, if the provider has counted some of them.
    pub(super) bound: Option<InputBound>,
}

impl Question<'_> {
    /// The model's answer to `words`, if it gives one. Messages that do not fit its window are shortened.
    pub(super) async fn ask(
        mut self,
        node: &impl SessionNode,
        template: &RequestTemplate,
        model: &NamedModel,
        words: &str,
    ) -> Option<String> {
        let context = node.context();
        let mut template =
            template.with_preamble(Preamble { output_schema: None, ..Preamble::clone(&template.preamble) });
        template.is_optional |= self.purpose == Purpose::ClosingAnswer;
        let question = Message::user(words);
        let mut bound = self.bound.unwrap_or(InputBound { counted: None, since: bound_of(&self.messages) });
        bound.since += question.token_bound();
        self.messages.push(question);
        let (mut allowed, whole) = (bytes_of(&self.messages), Arc::new(self.messages));
        let mut messages = whole.clone();
        let reply = loop {
            let mut request = Request::new(template.preamble.clone(), messages, context.caller.session(), self.turn);
            request.purpose = self.purpose;
            match contain(request::serve(node, &template, model, request, bound)).await {
                Ok(Err(Failure::Overflow(_))) if allowed / 2 >= fit::LEAST_BYTES => allowed /= 2,
                Ok(Err(Failure::Down(Ending::Short(_, why))))
                    if self.purpose == Purpose::ClosingAnswer
                        && context.pause(ItemKind::Outage, why.clone(), None).await => {}
                served => break served.ok().and_then(Result::ok).map(|served| served.reply),
            }
            messages = Arc::new(fit::within(&whole, self.pinned, allowed));
            bound = InputBound { counted: None, since: bound_of(&messages) };
        };
        let streamed = std::mem::take(&mut *context.streamed.lock()).text;
        let has_shown_text = !streamed.is_empty() || reply.as_ref().is_some_and(|reply| !reply.turn.text.is_empty());
        // A server may ignore that calls are forbidden. An answer that was cut short is still worth having.
        let answer = reply
            .filter(|it| it.turn.calls.is_empty() && !matches!(it.finish, Finish::Refused(_) | Finish::BadCall(_)));
        let answer = answer.map(|reply| reply.turn.text).filter(|text| !text.trim().is_empty());
        if answer.is_none() && has_shown_text && self.purpose != Purpose::Summary {
            context.withdrawn("the reply is no closing answer".to_owned());
        }
        answer
    }
}

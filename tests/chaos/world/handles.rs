//! What the model knows of handles. It shares each that one session is shown with all, so that it can try to steal them.

use depute::{Message, Purpose, Request, ResultHandle, ToolCall};
use serde_json::json;

use super::Stage;

impl Stage {
    /// Notes the handles that depute has made for the session of `request`. The model never writes such words itself.
    ///
    /// A request for a summary may show handles that the session gets only if the `answer` names them.
    pub(super) fn note_handles(&self, request: &Request, answer: &str) {
        let is_held =
            |handle: &ResultHandle| request.purpose() != Purpose::Summary || answer.contains(&handle.to_string());
        let mut calls = [].iter();
        for message in request.messages() {
            let text = match (message, calls.next()) {
                (Message::Assistant(turn), _) => {
                    calls = turn.calls.iter();
                    &turn.text
                }
                // What it reads may quote another session's.
                (Message::Tool(result), Some(call)) if call.name != "read_result" => &result.content,
                _ => continue,
            };
            let handles = text.split("set aside as ").skip(1).filter_map(|rest| rest.get(..36)?.parse().ok());
            for made in handles.filter(is_held).map(|handle| (request.session(), handle)) {
                let all = &mut self.0.trace.lock().handles;
                all.extend((!all.contains(&made)).then_some(made));
            }
        }
    }

    /// Every other time one that `request` names, and else anybody's.
    fn some_handle(&self, request: &Request, choice: usize) -> Option<ResultHandle> {
        let named = || ResultHandle::all_in(&format!("{:?}", request.messages())).collect();
        let all = || self.0.trace.lock().handles.iter().map(|&(_, handle)| handle).collect();
        let handles: Vec<_> = if choice.is_multiple_of(2) { named() } else { all() };
        handles.into_iter().cycle().nth(choice / 2)
    }

    pub(super) fn read(&self, request: &Request, choice: usize) -> ToolCall {
        let handle = self.some_handle(request, choice).unwrap_or_else(|| ResultHandle::of("nothing"));
        ToolCall::new("read_result", json!({"handle": handle}))
    }

    /// The handles that it writes for another session to read, each after a space.
    pub(super) fn passed_handles(&self, request: &Request) -> String {
        let choices = if self.0.plan.long_work.passes_handles { 0..2 } else { 0..0 };
        let handles = choices.filter_map(|choice| self.some_handle(request, 2 * request.messages().len() + choice));
        handles.map(|handle| format!(" {handle}")).collect()
    }
}

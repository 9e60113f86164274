//! Stands in for the core: makes requests, and listens to their progress.

use std::sync::{Arc, Mutex};

use depute_adapters::provider::Provider;
use depute_messages::SessionId;
use depute_messages::chat::{Message, Reply};
use depute_messages::model::{Listener, Model, ModelError, Preamble, Progress, Request};

use crate::server::Server;

/// The pieces of text, and the count of all bytes.
#[derive(Default)]
pub(crate) struct Heard(pub(crate) Mutex<(Vec<String>, usize)>);

impl Listener for Heard {
    fn heard(&self, text: &str, bytes: usize) {
        let mut heard = self.0.lock().unwrap();
        heard.0.extend((!text.is_empty()).then(|| text.to_owned()));
        heard.1 += bytes;
    }
}

pub(crate) fn request(preamble: Preamble, messages: Vec<Message>) -> Request {
    let mut request = Request::new(Arc::new(preamble), Arc::new(messages), SessionId::random(), 0);
    request.output_limit = 100;
    request
}

pub(crate) fn task(task: &str) -> Request {
    request(Preamble::default(), vec![Message::User(task.to_owned())])
}

pub(crate) async fn send(provider: &Provider, request: &Request) -> Result<Reply, ModelError> {
    provider.complete(request, Progress(&Heard::default())).await
}

/// What the provider makes of `response`, having sent exactly one request.
pub(crate) async fn outcome(response: String) -> Result<Reply, ModelError> {
    let mut server = Server::answering(response).await;
    let outcome = send(&server.provider(), &task("go")).await;
    server.seen();
    outcome
}

//! A small model that runs in this process, on the CPU.

mod builder;
mod chatml;
mod engine;
mod error;
mod hub;
mod json;
mod loading;
mod prompt;
mod quantise;
mod reply;
mod weights;

use std::fmt;
use std::sync::Arc;

use depute_messages::chat::Reply;
use depute_messages::model::{Model, ModelError, Progress, Request, TokenCount};
use depute_messages::{Price, TokenUsage, Tokens};
use tokio::sync::{Mutex, mpsc};
use tokio::task::spawn_blocking;

pub use self::builder::LocalModelBuilder;
use self::chatml::{ChatMl, Encoded};
use self::engine::{Engine, Job};
pub use self::error::LocalModelError;
pub use self::loading::Loading;
use self::prompt::Prompt;
use self::reply::Reader;

/// A Llama-architecture chat model, such as SmolLM2, that runs in this process. It needs no key and no server.
///
/// A model this small is for trying depute out. It serves one request at a time, on a blocking thread, and
/// costs nothing. Its clones share the weights.
#[derive(Clone)]
pub struct LocalModel {
    name: Arc<str>,
    /// How many tokens fit, input and output together.
    window: usize,
    chatml: Arc<ChatMl>,
    /// Requests queue here, and not on a thread each. One already uses every core.
    engine: Arc<Mutex<Engine>>,
}

impl LocalModel {
    /// The smallest SmolLM2 that gets sixteen of the demo's twenty questions right.
    pub const DEFAULT: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

    /// The one way from a request to tokens, so that what is counted is what is billed.
    async fn encode(&self, request: &Request) -> Result<(Encoded, Reader), ModelError> {
        let (chatml, request) = (self.chatml.clone(), request.clone());
        let encode = move || {
            let prompt = Prompt::of(&request);
            Ok((chatml.encode(&prompt)?, Reader::new(prompt.expects)))
        };
        spawn_blocking(encode).await.map_err(|error| ModelError::Rejected(format!("the tokenizer failed: {error}")))?
    }
}

impl Model for LocalModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn provider(&self) -> &str {
        "local"
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let (prompt, mut reader) = self.encode(request).await?;
        let (input, window) = (prompt.len(), self.window);
        if input >= window {
            return Err(ModelError::ContextFull(format!(
                "the request has {input} tokens, and the context window of {} holds {window}",
                self.name
            )));
        }
        let limit = usize::try_from(request.max_output_tokens().get()).unwrap_or(usize::MAX);
        let job = Job { prompt, limit, window, temperature: request.temperature() };

        // Dropping this future drops the receiver, which is what stops the engine.
        let (sender, mut pieces) = mpsc::unbounded_channel();
        let (mut engine, chatml) = (self.engine.clone().lock_owned().await, self.chatml.clone());
        let running = spawn_blocking(move || engine.run(&job, &chatml, &sender));
        while let Some(piece) = pieces.recv().await {
            reader.hear(&piece, progress);
        }
        let failed = |error: &dyn fmt::Display| ModelError::Unreadable(format!("{} failed: {error}", self.name));
        let (finish, output) = running.await.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;
        Ok(reader.into_reply(finish, progress).usage(TokenUsage::new(input as u64, output as u64)))
    }

    fn can_count_tokens(&self) -> bool {
        true
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        let (prompt, _) = self.encode(request).await.ok()?;
        Some(TokenCount::Exact((prompt.len() as u64).into()))
    }

    fn price(&self, _: Tokens) -> Option<Price> {
        Some(Price::per_million(0.0, 0.0))
    }
}

impl fmt::Debug for LocalModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalModel").field("name", &self.name).finish_non_exhaustive()
    }
}

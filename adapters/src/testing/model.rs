//! A model that follows a script.

use std::fmt;
use std::sync::Arc;

use depute_messages::chat::{Finish, Message, Reply, Turn};
use depute_messages::model::{Caveat, Model, ModelError, ModelSettings, Progress, Request, TokenCount};
use depute_messages::{Attachment, Name, Price, TokenUsage, Tokens};
use futures_util::future::{self, BoxFuture};
use parking_lot::Mutex;

const BYTES_A_TOKEN: usize = 4;
const ATTACHMENT_TOKENS: u64 = 1000;

type Script = dyn Fn(Request) -> BoxFuture<'static, Result<Reply, ModelError>> + Send + Sync;

/// A model whose replies come from a function. Clones share their record of requests.
///
/// It bills as a provider would: a token for four bytes and 1,000 for an attachment, unless a reply gives its own usage, and
/// never more output than the request allows. A reply that is longer is cut, as [`Finish::Length`].
#[derive(Clone)]
pub struct ScriptedModel {
    name: Name,
    price: Option<Price>,
    script: Arc<Script>,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    requests: Vec<Request>,
    billed: Tokens,
}

impl ScriptedModel {
    /// A model that answers each request at once.
    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::from_async(move |request| future::ready(Ok(script(&request))))
    }

    /// A model that may also wait, hang or fail.
    pub fn from_async<F>(script: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Reply, ModelError>> + Send + 'static,
    {
        let script: Arc<Script> = Arc::new(move |request| Box::pin(script(request)));
        Self { name: "scripted".into(), price: None, script, record: Arc::default() }
    }

    /// Gives it another name than `scripted`.
    #[must_use]
    pub fn named(self, name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), ..self }
    }

    /// Gives it a price, so that it can run under a limit on cost.
    #[must_use]
    pub fn priced(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Every request so far, in the order that they came.
    pub fn requests(&self) -> Vec<Request> {
        self.record.lock().requests.clone()
    }

    /// The requests so far from sessions of one posture.
    pub fn requests_from(&self, posture: &str) -> Vec<Request> {
        self.record.lock().requests.iter().filter(|request| request.posture() == posture).cloned().collect()
    }

    /// The tokens that it has billed for the replies that it gave.
    pub fn billed(&self) -> Tokens {
        self.record.lock().billed
    }
}

fn turn_bytes(turn: &Turn) -> usize {
    turn.text.len() + turn.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
}

fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_A_TOKEN) as u64
}

fn input_tokens(request: &Request) -> u64 {
    let tools = request.tools().map(|tool| tool.description.len() + tool.parameters.to_string().len());
    let messages = request.examples().iter().chain(request.messages()).map(|message| match message {
        Message::User(text) => text.len(),
        Message::Assistant(turn) => turn_bytes(turn),
        Message::Tool(result) => result.content.len(),
        _ => 0,
    });
    tokens(request.system().len() + tools.chain(messages).sum::<usize>())
        + request.attachments().count() as u64 * ATTACHMENT_TOKENS
}

impl Model for ScriptedModel {
    fn name(&self) -> &str {
        &self.name
    }

    /// A script can read every setting.
    fn caveats(&self, _: &ModelSettings) -> Vec<Caveat> {
        Vec::new()
    }

    fn only_appends(&self) -> bool {
        true
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        self.record.lock().requests.push(request.clone());
        let mut reply = (self.script)(request.clone()).await?;
        let counted = || TokenUsage::new(input_tokens(request), tokens(turn_bytes(&reply.turn)));
        let mut usage = reply.usage.unwrap_or_else(counted);
        if usage.output > request.max_output_tokens() {
            usage.output = request.max_output_tokens();
            let text = &mut reply.turn.text;
            text.truncate(text.floor_char_boundary((usage.output.get() as usize).saturating_mul(BYTES_A_TOKEN)));
            reply.finish = Finish::Length;
        }
        progress.text(&reply.turn.text);
        self.record.lock().billed += usage.total();
        Ok(reply.usage(usage))
    }

    fn attachment_bound(&self, _: &Attachment) -> Option<Tokens> {
        Some(ATTACHMENT_TOKENS.into())
    }

    fn can_count_tokens(&self) -> bool {
        true
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        Some(TokenCount::Exact(input_tokens(request).into()))
    }

    fn price(&self, _: Tokens) -> Option<Price> {
        self.price
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").field("name", &self.name).finish_non_exhaustive()
    }
}

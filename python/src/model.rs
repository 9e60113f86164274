//! Providers, and models that are written in Python.

use std::collections::BTreeMap;
use std::sync::Arc;

use depute::{AnyModel, Attachment, Message, Model, ModelError, Price, Progress, Provider, RateLimits, Reply, Tokens};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::call::{Arguments, Function, Raised, Scope};
use crate::failure::Result;
use crate::wire::{self, set};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ModelSpec {
    Provider(ProviderSpec),
    Python(Arc<PythonSpec>),
}

#[derive(Deserialize)]
pub(crate) struct ProviderSpec {
    spec: String,
    base_url: Option<String>,
    api_key: Option<String>,
    headers: BTreeMap<String, String>,
    price: Option<Rates>,
    requests_per_minute: Option<u32>,
    tokens_per_minute: Option<u32>,
}

#[derive(Deserialize)]
pub(crate) struct PythonSpec {
    function: Function,
    name: String,
    price: Option<Rates>,
    context_window: Option<Tokens>,
    attachment_tokens: Option<Tokens>,
}

#[derive(Clone, Copy, Deserialize)]
struct Rates {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

impl From<Rates> for Price {
    fn from(rates: Rates) -> Self {
        let mut price = Self::per_million(rates.input, rates.output);
        set!(price: cache_read(rates.cache_read), cache_write(rates.cache_write));
        price
    }
}

impl ModelSpec {
    pub(crate) fn model(&self) -> Result<AnyModel> {
        let spec = match self {
            Self::Python(spec) => return Ok(AnyModel::new(PythonModel { spec: spec.clone(), scope: None })),
            Self::Provider(spec) => spec,
        };
        let mut limits = RateLimits::default();
        set!(limits: requests(spec.requests_per_minute), tokens(spec.tokens_per_minute));
        let mut provider = Provider::builder(&spec.spec).rate_limits(limits);
        set!(provider: base_url(&spec.base_url), api_key(&spec.api_key), price(spec.price.map(Price::from)));
        Ok(AnyModel::new(spec.headers.iter().fold(provider, |it, (name, value)| it.header(name, value)).build()?))
    }

    /// If it is a Python model, the one that a run in `scope` is to have, since a request does not tell its run.
    pub(crate) fn in_scope(&self, scope: &Scope) -> Option<impl Model + use<>> {
        let Self::Python(spec) = self else { return None };
        Some(PythonModel { spec: spec.clone(), scope: Some(scope.clone()) })
    }
}

struct PythonModel {
    spec: Arc<PythonSpec>,
    scope: Option<Scope>,
}

impl Model for PythonModel {
    fn name(&self) -> &str {
        &self.spec.name
    }

    async fn complete(
        &self,
        request: &depute::Request,
        progress: Progress<'_>,
    ) -> std::result::Result<Reply, ModelError> {
        let scope = self.scope.as_ref().ok_or_else(|| ModelError::Rejected("the run has no event loop".to_owned()))?;
        let calling =
            scope.call(self.spec.function, Arguments { request: Some(request.clone()), ..Arguments::default() });
        calling.streamed(|text| progress.text(text)).await.map_err(|Raised { kind, message }| match &*kind {
            "rejected" => ModelError::Rejected(message),
            "rate_limited" => ModelError::RateLimited(message, None),
            "unavailable" => ModelError::Unavailable(message),
            "context_full" => ModelError::ContextFull(message),
            "interrupted" => ModelError::Interrupted(message),
            // Nobody knows whether the request was sent, so it counts as a panic does in Rust.
            _ => std::panic::resume_unwind(Box::new(message)),
        })
    }

    fn attachment_bound(&self, _: &Attachment) -> Option<Tokens> {
        self.spec.attachment_tokens
    }

    fn context_window(&self) -> Option<Tokens> {
        self.spec.context_window
    }

    fn price(&self, _: Tokens) -> Option<Price> {
        self.spec.price.map(Price::from)
    }
}

/// Python reads only the parts that it needs.
#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Request(pub(crate) depute::Request);

#[pymethods]
impl Request {
    /// Its posture, its turn, its task, its system prompt and its output limit.
    fn head(&self) -> (&str, u32, &str, &str, u64) {
        (self.0.posture(), self.0.turn(), self.0.task(), self.0.system(), self.0.max_output_tokens().get())
    }

    /// The bytes of its system prompt and its messages.
    fn size(&self) -> usize {
        let size = |message: &Message| match message {
            Message::User(text) => text.len(),
            Message::Assistant(turn) => {
                turn.text.len() + turn.calls.iter().map(|call| call.arguments.len()).sum::<usize>()
            }
            Message::Tool(result) => result.content.len(),
            _ => 0,
        };
        self.0.system().len() + self.0.messages().iter().map(size).sum::<usize>()
    }

    fn results(&self) -> Vec<&str> {
        self.0.results().collect()
    }

    fn messages(&self) -> PyResult<String> {
        Ok(wire::write(self.0.messages())?)
    }

    fn attachments(&self) -> Vec<Vec<u8>> {
        self.0.attachments().map(Attachment::to_bytes).collect()
    }

    fn rest(&self) -> String {
        let request = &self.0;
        let rest = json!({
            "examples": request.examples(),
            "tools": Vec::from_iter(request.tools()),
            "output_schema": request.output_schema(),
            "temperature": request.temperature(),
        });
        rest.to_string()
    }
}

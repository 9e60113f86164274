//! What all the requests of a posture's sessions have in common.

use std::sync::{Arc, OnceLock};

use depute_messages::Tokens;
use depute_messages::chat::{Finish, Reply};
use depute_messages::model::{NamedModel, Preamble};
use depute_messages::shape::Shape;
use depute_messages::tool::ToolSpec;

use crate::state::RequestDigest;

const DEFAULT_OUTPUT_LIMIT: u64 = 8192;

/// How a session talks to its model. Siblings share one.
pub struct RequestTemplate {
    /// What each request starts with.
    pub preamble: Arc<Preamble>,
    /// The bound of the preamble's tokens.
    pub preamble_bound: u64,
    /// The output limit of each request, if the posture or the runtime sets one.
    pub max_output_tokens: Option<u64>,
    /// The form of its answer.
    pub shape: Option<Arc<Shape>>,
    /// The tool that reads handles, which the preamble has only in the copy that `with_reader` gives.
    pub reader: Arc<ToolSpec>,
    /// How much of the preamble's bound is for that tool.
    pub(super) reader_bound: u64,
    /// Whether the session can do without the reply, so that a provider that fails is not waited for.
    pub(super) is_optional: bool,
    with_reader: OnceLock<Arc<Self>>,
    digest: OnceLock<RequestDigest>,
}

impl RequestTemplate {
    /// A template whose prompt states `shape`, since not every provider can be told in another way.
    pub fn new(
        mut preamble: Preamble,
        max_output_tokens: Option<u64>,
        shape: Option<Arc<Shape>>,
        reader: Arc<ToolSpec>,
    ) -> Arc<Self> {
        if let Some(schema) = shape.as_deref().map(Shape::schema) {
            let demand = "Give your final answer as one JSON value, and nothing else, that matches this JSON Schema:";
            preamble.system = format!("{}\n\n{demand}\n{schema}", preamble.system).trim_start().into();
            preamble.output_schema = Some(schema.clone());
        }
        let (preamble_bound, preamble, with_reader) = (preamble.token_bound(), Arc::new(preamble), OnceLock::new());
        Arc::new(Self {
            preamble,
            preamble_bound,
            max_output_tokens,
            shape,
            reader,
            reader_bound: 0,
            is_optional: false,
            with_reader,
            digest: OnceLock::new(),
        })
    }

    /// That of each of its requests, before any hook.
    pub fn digest(&self) -> RequestDigest {
        *self.digest.get_or_init(|| RequestDigest::of(&self.preamble))
    }

    /// This template, with the tool that reads handles on offer.
    pub(super) fn with_reader(&self) -> &Arc<Self> {
        self.with_reader.get_or_init(|| {
            let mut preamble = Preamble::clone(&self.preamble);
            preamble.tools.push(self.reader.clone());
            let mut template = self.with_preamble(preamble);
            template.reader_bound = template.preamble_bound - self.preamble_bound;
            Arc::new(template)
        })
    }

    pub(super) fn with_preamble(&self, preamble: Preamble) -> Self {
        let (shape, reader, with_reader) = (self.shape.clone(), self.reader.clone(), OnceLock::new());
        Self {
            preamble_bound: preamble.token_bound(),
            preamble: Arc::new(preamble),
            shape,
            reader,
            with_reader,
            digest: OnceLock::new(),
            ..*self
        }
    }

    pub(super) fn output_limit(&self, model: &NamedModel) -> u64 {
        let models_own = || model.model.default_max_output_tokens(&self.preamble.settings).map(Tokens::get);
        self.max_output_tokens.or_else(models_own).unwrap_or(DEFAULT_OUTPUT_LIMIT)
    }

    /// Holds an answer against the shape, and leaves only its JSON if it passes.
    pub(super) fn objection(&self, reply: &mut Reply) -> Option<String> {
        let is_answer = reply.finish == Finish::Complete && reply.turn.calls.is_empty();
        match self.shape.as_ref().filter(|_| is_answer)?.check(&reply.turn.text) {
            Ok(json) => reply.turn.text = json.to_owned(),
            Err(objection) => return Some(objection),
        }
        None
    }
}

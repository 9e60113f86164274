//! A model as the runtime keeps it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::future::BoxFuture;

use super::{AttachmentLimits, Caveat, Model, ModelError, ModelSettings, Progress, RateLimits, Request, TokenCount};
use crate::chat::Reply;
use crate::{Attachment, Name, Price, Tokens};

/// [`Model`], as a trait object.
#[expect(missing_docs, reason = "each method is that of `Model`")]
pub trait DynModel: Send + Sync {
    fn complete<'a>(&'a self, request: &'a Request, progress: Progress<'a>)
    -> BoxFuture<'a, Result<Reply, ModelError>>;
    fn count_tokens<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Option<TokenCount>>;
    fn input_bound(&self, request: &Request) -> Option<Tokens>;
    fn attachment_bound(&self, attachment: &Attachment) -> Option<Tokens>;
    fn caveats(&self, settings: &ModelSettings) -> Vec<Caveat>;
    fn default_max_output_tokens(&self, settings: &ModelSettings) -> Option<Tokens>;
    fn price(&self, input: Tokens) -> Option<Price>;
}

impl<M: Model> DynModel for M {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(Model::complete(self, request, progress))
    }

    fn count_tokens<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Option<TokenCount>> {
        Box::pin(Model::count_tokens(self, request))
    }

    fn input_bound(&self, request: &Request) -> Option<Tokens> {
        Model::input_bound(self, request)
    }

    fn attachment_bound(&self, attachment: &Attachment) -> Option<Tokens> {
        Model::attachment_bound(self, attachment)
    }

    fn caveats(&self, settings: &ModelSettings) -> Vec<Caveat> {
        Model::caveats(self, settings)
    }

    fn default_max_output_tokens(&self, settings: &ModelSettings) -> Option<Tokens> {
        Model::default_max_output_tokens(self, settings)
    }

    fn price(&self, input: Tokens) -> Option<Price> {
        Model::price(self, input)
    }
}

/// A model with its names read once, so that no actor has to call into it for them.
pub struct NamedModel {
    /// [`Model::name`].
    pub name: Name,
    /// [`Model::provider`].
    pub provider: Name,
    /// [`Model::id`].
    pub id: Name,
    /// [`Model::rate_limit_group`].
    pub group: Name,
    /// [`Model::rate_limits`].
    pub rate_limits: RateLimits,
    /// [`Model::only_appends`].
    pub only_appends: bool,
    /// [`Model::can_count_tokens`].
    pub can_count_tokens: bool,
    /// [`Model::context_window`].
    pub context_window: Option<Tokens>,
    /// [`Model::attachment_limits`].
    pub attachment_limits: AttachmentLimits,
    /// Whether the user has been told that it was not shown an attachment.
    pub has_missed_attachment: AtomicBool,
    /// Whether it has a price.
    pub priced: bool,
    /// Whether it has caveats even for a posture with no settings.
    pub has_caveats: bool,
    /// The model.
    pub model: Box<dyn DynModel>,
    /// Who is asked when this one refuses, or cannot be reached.
    pub fallback: Option<Arc<NamedModel>>,
}

impl NamedModel {
    /// Takes `model` to be shared.
    pub fn new(model: impl Model, fallback: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            name: model.name().into(),
            provider: model.provider().into(),
            id: model.id().into(),
            group: model.rate_limit_group().into(),
            rate_limits: model.rate_limits(),
            only_appends: model.only_appends(),
            can_count_tokens: model.can_count_tokens(),
            context_window: model.context_window(),
            attachment_limits: model.attachment_limits(),
            has_missed_attachment: false.into(),
            priced: model.price(Tokens::default()).is_some(),
            has_caveats: !model.caveats(&ModelSettings::default()).is_empty(),
            model: Box::new(model),
            fallback,
        })
    }

    /// This model, and then its fallback.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |model| model.fallback.as_deref())
    }
}

//! A model whose type is chosen at run time.

use std::fmt;
use std::sync::Arc;

use super::{
    AttachmentLimits, Caveat, Model, ModelError, ModelSettings, NamedModel, Progress, RateLimits, Request, TokenCount,
};
use crate::chat::Reply;
use crate::{Attachment, Name, Price, Tokens};

/// Any [`Model`] as one type, for a choice that is made at run time. Clones share the model.
#[derive(Clone)]
#[must_use]
pub struct AnyModel {
    name: Name,
    inner: Arc<NamedModel>,
}

impl AnyModel {
    /// Hides the type of `model`.
    pub fn new(model: impl Model) -> Self {
        let inner = NamedModel::new(model, None);
        Self { name: inner.name.clone(), inner }
    }

    /// Gives it another [name](Model::name).
    pub fn named(self, name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), ..self }
    }
}

impl Model for AnyModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn provider(&self) -> &str {
        &self.inner.provider
    }

    fn id(&self) -> &str {
        &self.inner.id
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        self.inner.model.complete(request, progress).await
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        self.inner.model.count_tokens(request).await
    }

    fn can_count_tokens(&self) -> bool {
        self.inner.can_count_tokens
    }

    fn input_bound(&self, request: &Request) -> Option<Tokens> {
        self.inner.model.input_bound(request)
    }

    fn attachment_bound(&self, attachment: &Attachment) -> Option<Tokens> {
        self.inner.model.attachment_bound(attachment)
    }

    fn attachment_limits(&self) -> AttachmentLimits {
        self.inner.attachment_limits
    }

    fn caveats(&self, settings: &ModelSettings) -> Vec<Caveat> {
        self.inner.model.caveats(settings)
    }

    fn default_max_output_tokens(&self, settings: &ModelSettings) -> Option<Tokens> {
        self.inner.model.default_max_output_tokens(settings)
    }

    fn context_window(&self) -> Option<Tokens> {
        self.inner.context_window
    }

    fn only_appends(&self) -> bool {
        self.inner.only_appends
    }

    fn price(&self, input: Tokens) -> Option<Price> {
        self.inner.model.price(input)
    }

    fn rate_limit_group(&self) -> &str {
        &self.inner.group
    }

    fn rate_limits(&self) -> RateLimits {
        self.inner.rate_limits
    }
}

impl fmt::Debug for AnyModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyModel").field("name", &self.name).finish_non_exhaustive()
    }
}

//! Which model serves which posture.

use std::collections::BTreeMap;
use std::sync::Arc;

use depute_messages::Name;
use depute_messages::model::NamedModel;
use depute_messages::posture::Fields;

/// A default model, and models by role.
#[derive(Clone, Default)]
pub(crate) struct Choices {
    pub(crate) default: Option<Arc<NamedModel>>,
    pub(crate) roles: BTreeMap<Name, Arc<NamedModel>>,
}

/// The models of a run.
pub(crate) struct Models {
    default: Arc<NamedModel>,
    roles: BTreeMap<Name, Arc<NamedModel>>,
}

impl Choices {
    pub(crate) fn is_empty(&self) -> bool {
        self.default.is_none() && self.roles.is_empty()
    }

    /// These choices, with the gaps filled from `others`. `None` if that leaves no default.
    pub(crate) fn over(self, others: &Self) -> Option<Arc<Models>> {
        let mut roles = others.roles.clone();
        roles.extend(self.roles);
        Some(Arc::new(Models { default: self.default.or_else(|| others.default.clone())?, roles }))
    }
}

impl Models {
    pub(crate) fn serving(&self, posture: &Fields) -> &Arc<NamedModel> {
        let mut wishes = [&posture.model, &posture.model_role].into_iter().flatten();
        wishes.find_map(|wish| self.roles.get(wish)).unwrap_or(&self.default)
    }

    /// The model that writes summaries, if one has that role.
    pub(crate) fn summariser(&self) -> Option<&Arc<NamedModel>> {
        self.roles.get("compaction")
    }

    /// Every role and name, since any of them may serve a descendant whose result is cached.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        let roles = self.roles.iter().flat_map(|(role, model)| model.chain().map(|model| &model.name).chain([role]));
        roles.chain([&self.default.name])
    }

    /// Whether `test` holds for any of the models.
    pub(crate) fn any(&self, test: impl Fn(&NamedModel) -> bool) -> bool {
        self.roles.values().chain([&self.default]).flat_map(|model| model.chain()).any(test)
    }
}

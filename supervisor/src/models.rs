//! Which model serves which posture.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use depute_messages::Name;
use depute_messages::model::NamedModel;
use depute_messages::posture::{Delegates, Fields};

use crate::catalog::{Catalog, Route};
use crate::gateway::Authority;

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

    /// Every role and name, since any of them may serve a descendant whose result is cached.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        let roles = self.roles.iter().flat_map(|(role, model)| model.chain().map(|model| &model.name).chain([role]));
        roles.chain([&self.default.name])
    }

    /// A model with no price that would serve `tops`, or a posture that they lead to, under a limit
    /// on cost. Each top comes with whether it starts under one.
    pub(crate) fn unpriced<'a>(
        &self,
        catalog: &'a Catalog,
        run: &Authority,
        mut tops: Vec<(&'a Arc<Route>, bool)>,
    ) -> Option<Name> {
        let mut seen = HashSet::new();
        while let Some((route, limited)) = tops.pop() {
            let limited = limited || route.limits_cost();
            if !seen.insert((Arc::as_ptr(route), limited)) {
                continue;
            }
            if let Some(model) = self.serving(&route.posture).chain().find(|model| limited && !model.priced) {
                return Some(model.name.clone());
            }
            let delegates = match &route.posture.delegates {
                Delegates::Named(postures) => Some(postures),
                Delegates::All => Some(&run.held),
                Delegates::Unset => None,
            };
            let delegates =
                delegates.into_iter().flat_map(|names| names.iter()).filter_map(|name| catalog.postures.get(name));
            let onward = delegates.chain(route.children.values()).filter(|next| run.held.contains(&next.name));
            tops.extend(onward.map(|next| (next, limited)));
        }
        None
    }

    pub(crate) fn are_priced(&self) -> bool {
        self.roles.values().chain([&self.default]).all(|model| model.chain().all(|model| model.priced))
    }
}

//! The registered tools and postures, and the authority that follows from them. A run keeps the catalog that it
//! started with.
//!
//! This module knows of no running node.

mod authority;
#[cfg(test)]
mod authority_tests;
pub(crate) mod delegate_tool;
mod digest;
pub(crate) mod listing;
mod missing_tools;
mod models;
pub(crate) mod read_result;
mod resolver;
pub(crate) mod steering_tools;
pub(crate) mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use depute_actors::limits::Permits;
use depute_messages::model::{ModelSettings, ReasoningEffort};
use depute_messages::posture::{Allowed, Delegates, Fields, OutputSchema};
use depute_messages::rule::{self, Rules};
use depute_messages::shape::Shape;
use depute_messages::text::is_plain_name;
use depute_messages::tool::Parts;
use depute_messages::{CapabilitySet, Name, PostureVersion, Refusal, Wait, stands_for};

pub(crate) use self::authority::{Admission, Authority};
pub(crate) use self::digest::Digest;
pub(crate) use self::models::{Choices, Models};
pub(crate) use self::resolver::{Resolved, Resolver};
use crate::error::BuildError;

/// The name of the tool that reaches postures.
pub(crate) const DELEGATE: &str = "delegate";

pub(crate) struct RegisteredTool {
    pub(crate) parts: Parts,
    pub(crate) permits: Option<Permits>,
    /// Tells it from an earlier tool of the same name, whose results must miss the cache.
    pub(crate) serial: u64,
}

/// A way to reach a posture: by its name through `delegate`, or as a tool of its own.
pub(crate) struct Route {
    pub(crate) name: Name,
    pub(crate) description: String,
    pub(crate) posture: Fields,
    pub(crate) version: PostureVersion,
    pub(crate) children: BTreeMap<Name, Arc<Route>>,
    /// All that the child holds, if this is a child route.
    pub(crate) given: Option<CapabilitySet>,
    /// Its output schema, if it has one in place.
    shape: Option<Arc<Shape>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ModelDefaults {
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) reasoning_effort: Option<ReasoningEffort>,
}

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub(crate) tools: BTreeMap<Name, Arc<RegisteredTool>>,
    pub(crate) postures: BTreeMap<Name, Arc<Route>>,
    pub(crate) schemas: BTreeMap<Name, Arc<Shape>>,
    /// Whether any posture has had a limit on cost.
    pub(crate) limits_cost: bool,
    /// Whether any posture has had model settings.
    pub(crate) has_model_settings: bool,
    /// What the runtime asks of the model for a posture that does not say.
    pub(crate) model_defaults: ModelDefaults,
    /// The host's denials.
    pub(crate) rules: Rules,
    /// The host's rules for calls that need no approval.
    pub(crate) approved: BTreeSet<Name>,
    /// What the host adds to each system prompt.
    pub(crate) instructions: Name,
    /// The tools that postures with a pool name. Those that are not registered can be held, but only called there.
    pub(crate) in_pools: BTreeSet<Name>,
    /// The postures that have had child routes, so that a new name is checked without a visit to all.
    parents: BTreeSet<Name>,
}

impl Route {
    pub(crate) fn new(posture: Fields) -> Result<Arc<Self>, BuildError> {
        Self::build(posture.name.clone(), posture.description.clone(), posture, None)
    }

    fn build(
        name: Name,
        description: String,
        posture: Fields,
        given: Option<CapabilitySet>,
    ) -> Result<Arc<Self>, BuildError> {
        // A posture's name is only ever an argument, so it is freer than the name of a tool.
        let odd = posture.name.is_empty() || posture.name.len() > 128 || posture.name.contains(char::is_control);
        if odd {
            return Err(BuildError::BadName(posture.name));
        }
        if let Some(pool) = posture.pool.as_ref().filter(|pool| !is_plain_name(pool)) {
            return Err(BuildError::BadName(pool.clone()));
        }
        if given.is_some() && posture.max_depth == Some(0) {
            return Err(BuildError::BadSetting(format!(
                "the child route `{name}` could never be taken: its max_delegation_depth is 0, which is the depth \
                 of the root; leave it unset, since a child delegates only through the routes that it is given"
            )));
        }
        if let Some(fault) = posture.model_settings.fault().or(posture.long_work.fault()) {
            return Err(BuildError::BadSetting(format!("in the posture `{}`, {fault}", posture.name)));
        }
        let version = posture.version();
        let shape = match &posture.output_schema {
            Some(OutputSchema::Inline(schema)) => Some(Shape::new(schema.clone(), None)),
            _ => None,
        };
        let shape = shape.transpose().map_err(|why| BuildError::BadSchema { name: posture.name.clone(), why })?;
        let mut children = BTreeMap::new();
        for child in posture.children.iter().cloned() {
            let name = checked_tool_name(child.descriptor.name)?;
            let route =
                Self::build(name.clone(), child.descriptor.description, child.posture, Some(child.capabilities))?;
            if children.insert(name.clone(), route).is_some() {
                return Err(BuildError::DuplicateName(name));
            }
        }
        Ok(Arc::new(Self { name, description, posture, version, children, given, shape }))
    }

    pub(crate) fn limits_cost(&self) -> bool {
        self.posture.default_budget.or(self.posture.max_budget).cost.is_some()
    }

    /// The tools that it and its child routes name, where they run in a pool.
    fn tools_in_pools(&self) -> impl Iterator<Item = Name> {
        let in_pools = self.family().into_iter().filter(|member| member.posture.pool.is_some());
        in_pools.flat_map(|member| member.posture.named_tools().cloned())
    }

    /// Its name, if it is a child route and not a posture's own.
    pub(crate) fn child_route(&self) -> Option<Name> {
        self.given.is_some().then(|| self.name.clone())
    }

    /// This route, and the child routes under it at any depth.
    pub(crate) fn family(&self) -> Vec<&Self> {
        let mut family = vec![self];
        family.extend(self.children.values().flat_map(|child| child.family()));
        family
    }
}

impl Catalog {
    /// Adds a tool, and returns whether it replaced one.
    pub(crate) fn add_tool(&mut self, parts: Parts) -> Result<bool, BuildError> {
        let name = checked_tool_name(parts.spec.name.clone())?;
        if self.has_route(&name) {
            return Err(BuildError::DuplicateName(name));
        }
        if parts.max_concurrency == Some(0) {
            return Err(BuildError::BadSetting(format!("the max_concurrency of `{name}` is 0, so it could never run")));
        }
        if parts.spec.parameters["type"] != "object" {
            return Err(BuildError::BadSetting(format!(
                "the arguments of `{name}` must be a struct with named fields"
            )));
        }
        let serial = self.tools.get(&name).map_or(0, |earlier| earlier.serial + 1);
        let permits = parts.max_concurrency.map(|calls| Permits::new(calls, Wait::Permit));
        Ok(self.tools.insert(name, Arc::new(RegisteredTool { parts, permits, serial })).is_some())
    }

    /// Adds a posture, and returns whether it replaced one.
    pub(crate) fn add_posture(&mut self, route: Arc<Route>) -> Result<bool, BuildError> {
        // A capability is a name, so to grant a child route would be to grant the posture of that name too.
        let shadows = |member: &Route| match member.given {
            Some(_) => member.name == route.name || self.postures.contains_key(&member.name),
            None => self.child_routes().any(|other| other.name == member.name),
        };
        let taken = |route: &&Route| &*route.name == DELEGATE || self.tools.contains_key(&route.name) || shadows(route);
        if let Some(clash) = route.family().into_iter().find(taken) {
            return Err(BuildError::DuplicateName(clash.name.clone()));
        }
        self.limits_cost |= route.family().into_iter().any(Route::limits_cost);
        self.has_model_settings |=
            route.family().iter().any(|it| it.posture.model_settings != ModelSettings::default());
        self.in_pools.extend(route.tools_in_pools());
        if !route.children.is_empty() {
            self.parents.insert(route.name.clone());
        }
        Ok(self.postures.insert(route.name.clone(), route).is_some())
    }

    /// Forgets the pools' tools that only postures which have been removed or replaced had named.
    pub(crate) fn recount_pools(&mut self) {
        if !self.in_pools.is_empty() {
            self.in_pools = self.postures.values().flat_map(|route| route.tools_in_pools()).collect();
        }
    }

    /// Checks that what a posture names exists. One from a file may name more, since files are
    /// shared between hosts; it is refused when someone delegates to it.
    pub(crate) fn check_names(&self, route: &Route) -> Result<(), BuildError> {
        for route in route.family().into_iter().filter(|route| route.posture.file.is_none()) {
            let posture = &route.posture;
            let check = |names: &CapabilitySet, kind, exists: &dyn Fn(&Name) -> bool| {
                let unknown = names.iter().find(|name| !exists(name));
                unknown.map_or(Ok(()), |name| {
                    Err(BuildError::Unregistered { posture: posture.name.clone(), name: name.clone(), kind })
                })
            };
            let is_tool = |name: &Name| self.tools_under(name).next().is_some() || self.in_pools.contains(name);
            check(&posture.grant_tools, "tool", &is_tool)?;
            if let Allowed::Named(tools) = &posture.allowed_tools {
                check(tools, "tool", &is_tool)?;
            }
            if let Delegates::Named(postures) = &posture.delegates {
                check(postures, "posture", &|name| self.postures.contains_key(name))?;
            }
            posture.rules.all().try_for_each(|rule| self.check_rule(rule))?;
            if let Some(given) = &route.given {
                check(given, "tool or route", &|name| is_tool(name) || self.has_route(name))?;
            }
        }
        Ok(())
    }

    /// Checks the form of a rule, and that its scope means something to each tool that it is about.
    pub(crate) fn check_rule(&self, rule: &str) -> Result<(), BuildError> {
        let bad = |why: &str| BuildError::BadSetting(format!("the rule `{}` {why}", rule.escape_debug()));
        let (name, scope) = rule::parts(rule);
        if !is_plain_name(name.trim_end_matches('*')) && name != "*" {
            return Err(bad("is not TOOL or TOOL(SCOPE), as in write_file(docs/**)"));
        }
        for (tool, scope) in self.tools_under(&name.into()).filter_map(|tool| Some((tool, scope?))) {
            let scoping = self.tools[tool].parts.scoping.as_ref();
            let scoping = scoping.ok_or_else(|| bad(&format!("has a scope, and `{tool}` takes none")))?;
            scoping.check(scope).map_err(|why| bad(&format!("cannot be used: {why}")))?;
        }
        Ok(())
    }

    /// `names`, with each pattern replaced by the tools that it covers. One that covers none stays, to be refused by name.
    pub(crate) fn expand(&self, names: &CapabilitySet) -> CapabilitySet {
        let mut expanded = CapabilitySet::new();
        for name in names.iter() {
            let mut tools = self.tools_under(name).peekable();
            let itself = tools.peek().is_none().then_some(name);
            expanded.extend(tools.chain(itself).cloned());
        }
        expanded
    }

    pub(crate) fn tools_under<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a Name> {
        let start = name.trim_end_matches('*');
        let from_start = self.tools.range::<str, _>((Included(start), Unbounded)).map(|(tool, _)| tool);
        from_start.take_while(move |tool| tool.starts_with(start)).filter(move |tool| stands_for(name, tool))
    }

    /// What `posture` asks of its model, with the runtime's defaults for what it leaves unset.
    pub(crate) fn model_settings(&self, posture: &Fields) -> ModelSettings {
        let mut settings = posture.model_settings.clone();
        settings.reasoning_effort = settings.reasoning_effort.or(self.model_defaults.reasoning_effort);
        settings
    }

    /// The form that the answers of `route` must have.
    pub(crate) fn shape_of(&self, route: &Route) -> Result<Option<Arc<Shape>>, Refusal> {
        let Some(OutputSchema::Named(name)) = &route.posture.output_schema else { return Ok(route.shape.clone()) };
        let unknown = || Refusal::unknown_schema(route.posture.name.clone(), name.clone());
        self.schemas.get(name).cloned().ok_or_else(unknown).map(Some)
    }

    /// The posture of this name and version, whether it is registered or is that of a child route.
    pub(crate) fn version_of(&self, name: &Name, version: PostureVersion) -> Option<&Arc<Route>> {
        let parents = self.parents.iter().filter_map(|name| self.postures.get(name));
        let children = parents.flat_map(|parent| parent.family()).flat_map(|member| member.children.values());
        self.postures.get(name).into_iter().chain(children).find(|route| route.version == version)
    }

    fn child_routes(&self) -> impl Iterator<Item = &Route> {
        let parents = self.parents.iter().filter_map(|name| self.postures.get(name));
        parents.flat_map(|parent| parent.family().into_iter().skip(1))
    }

    fn has_route(&self, name: &Name) -> bool {
        self.postures.contains_key(name) || self.child_routes().any(|route| route.name == *name)
    }

    /// Every tool and route.
    pub(crate) fn everything(&self) -> CapabilitySet {
        let children = self.child_routes().map(|route| &route.name);
        let elsewhere = self.in_pools.iter().filter(|name| self.tools_under(name).next().is_none());
        self.tools.keys().chain(self.postures.keys()).chain(children).chain(elsewhere).cloned().collect()
    }
}

/// What OpenAI and Anthropic both take as the name of a function.
fn checked_tool_name(name: Name) -> Result<Name, BuildError> {
    match &*name {
        name_of if [DELEGATE, listing::FIND].contains(&name_of) || steering_tools::is_tool(name_of) => {
            Err(BuildError::DuplicateName(name))
        }
        _ if is_plain_name(&name) => Ok(name),
        _ => Err(BuildError::BadName(name)),
    }
}

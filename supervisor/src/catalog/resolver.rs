//! Resolves a posture under a given parent: its authority and its request template, worked out once for all siblings.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use depute_actors::session::RequestTemplate;
use depute_messages::model::Preamble;
use depute_messages::posture::Fields;
use depute_messages::rule::Access;
use depute_messages::shape::Shape;
use depute_messages::tool::ToolSpec;
use depute_messages::{CapabilitySet, Name, PostureVersion, Refusal};
use lru::LruCache;
use parking_lot::Mutex;

use super::{
    Admission, Authority, Catalog, Digest, Route, delegate_tool, listing, missing_tools, read_result, steering_tools,
};
use crate::error::{BuildError, StartError};

/// How many resolved postures are remembered. One that was forgotten is only worked out again.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

/// A posture under a given parent.
#[derive(Clone)]
pub(crate) struct Resolved {
    id: u64,
    /// The route that leads to it; none for the host's.
    pub(crate) route: Option<Arc<Route>>,
    /// The route whose choice of model serves it: its own, or an ancestor's. None under the host.
    pub(crate) model_of: Option<Arc<Route>>,
    pub(crate) authority: Authority,
    pub(crate) access: Arc<Access>,
    /// What the host of its run adds to each system prompt.
    pub(crate) instructions: Name,
    pub(crate) template: Arc<RequestTemplate>,
    /// Covers all that decides what a session here may do: its part of a cache key.
    pub(crate) fingerprint: [u8; 32],
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Root(Option<Name>, Option<CapabilitySet>, Admission),
    /// The id of the parent's `Resolved`, and the address of the route, which the catalog keeps alive.
    Child(u64, usize, Admission),
    /// The id of another `Resolved`, and the address of a shape, which this one keeps alive.
    Shaped(u64, usize),
    /// The address of the route of a job, and what the job has been granted and told.
    Granted(usize, Box<Authority>, Name),
}

impl Resolved {
    /// The version of its posture. The host has none.
    pub(crate) fn version(&self) -> PostureVersion {
        self.route.as_ref().map(|route| route.version).unwrap_or_default()
    }

    /// Its child route of this name.
    pub(crate) fn child_route(&self, name: &str) -> Option<&Arc<Route>> {
        self.route.as_ref()?.children.get(name)
    }

    /// Whether `name` is one of the tools with which its model steers its children.
    pub(crate) fn steers_with(&self, name: &str) -> bool {
        let sends = || self.route.as_ref().is_some_and(|route| route.posture.message_children);
        self.steers() && (steering_tools::is_tool(name) || (name == steering_tools::SEND && sends()))
    }

    /// Whether its model can name its children.
    pub(crate) fn steers(&self) -> bool {
        self.route.as_ref().is_some_and(|route| route.posture.background_children)
    }
}

fn template(preamble: Preamble, max_output_tokens: Option<u64>, shape: Option<Arc<Shape>>) -> Arc<RequestTemplate> {
    let reader = read_result::spec(&preamble.tools);
    RequestTemplate::new(preamble, max_output_tokens, shape, reader)
}

/// A catalog, and the postures that have been resolved from it.
pub(crate) struct Resolver {
    pub(crate) catalog: Catalog,
    pub(crate) depth_cap: u32,
    remembered: Mutex<LruCache<Key, Arc<Resolved>>>,
    ids: AtomicU64,
}

impl Resolver {
    pub(crate) fn new(catalog: Catalog, depth_cap: u32) -> Self {
        Self { catalog, depth_cap, remembered: Mutex::new(LruCache::sparse(REMEMBERED)), ids: AtomicU64::new(0) }
    }

    /// This resolver, with `postures` in place of those of their names, and no deeper than `depth_cap`.
    pub(crate) fn with_postures<'a>(
        self: Arc<Self>,
        postures: impl IntoIterator<Item = &'a Fields>,
        depth_cap: u32,
    ) -> Result<Arc<Self>, BuildError> {
        let differs =
            |kept: &&Fields| self.catalog.postures.get(&kept.name).is_none_or(|now| now.version != kept.version());
        let changed: Vec<&Fields> = postures.into_iter().filter(differs).collect();
        if changed.is_empty() && self.depth_cap <= depth_cap {
            return Ok(self);
        }
        let mut catalog = self.catalog.clone();
        for posture in changed {
            catalog.add_posture(Route::new(posture.clone())?)?;
        }
        Ok(Arc::new(Self::new(catalog, self.depth_cap.min(depth_cap))))
    }

    /// Resolves a run's root, or with no `posture`, the host.
    pub(crate) fn root(
        &self,
        posture: Option<&str>,
        held: Option<CapabilitySet>,
        admission: Admission,
    ) -> Result<Arc<Resolved>, StartError> {
        let postures = &self.catalog.postures;
        let find =
            |name| postures.get(name).ok_or_else(|| Refusal::unknown_posture(name, postures.keys().cloned().collect()));
        let route = posture.map(find).transpose()?;
        if let Some((name, pool)) = route.and_then(|route| Some((&route.name, route.posture.pool.as_ref()?))) {
            let why = format!("`{name}` runs in the pool `{pool}`, and a root runs here; delegate to it instead");
            return Err(StartError::BadSetting(why));
        }
        let key = Key::Root(route.map(|route| route.name.clone()), held.clone(), admission);
        self.remembered(key, route, route, &self.catalog.instructions, || {
            let (everything, held) = (self.catalog.everything(), held.map(|held| self.catalog.expand(&held)));
            let unknown: Vec<Name> =
                held.iter().flat_map(CapabilitySet::iter).filter(|name| !everything.contains(name)).cloned().collect();
            if !unknown.is_empty() {
                return Err(StartError::UnknownCapabilities(unknown));
            }
            let host = Authority::host(&self.catalog, held.unwrap_or(everything), self.depth_cap);
            Ok(match route {
                Some(route) => host.root(&self.catalog, route, admission)?,
                None => host,
            })
        })
    }

    /// Resolves a child of `parent`, if admission allows one.
    pub(crate) fn child(
        &self,
        parent: &Resolved,
        route: &Arc<Route>,
        admission: Admission,
    ) -> Result<Arc<Resolved>, Refusal> {
        let key = Key::Child(parent.id, Arc::as_ptr(route).addr(), admission);
        let model_of = if route.posture.inherits_model { parent.model_of.as_ref() } else { Some(route) };
        self.remembered(key, Some(route), model_of, &parent.instructions, || {
            parent.authority.admit_as(admission, &self.catalog, route)
        })
    }

    /// Resolves a job's child, whose parent has admitted it on another machine.
    pub(crate) fn granted(
        &self,
        route: &Arc<Route>,
        authority: Authority,
        instructions: &Name,
    ) -> Result<Arc<Resolved>, Refusal> {
        let instructions = if instructions.is_empty() { &self.catalog.instructions } else { instructions };
        let key = Key::Granted(Arc::as_ptr(route).addr(), Box::new(authority.clone()), instructions.clone());
        self.remembered(key, Some(route), Some(route), instructions, || Ok(authority))
    }

    /// `resolved`, with `shape` in place of its posture's output schema.
    pub(crate) fn shaped(&self, resolved: &Arc<Resolved>, shape: &Arc<Shape>) -> Arc<Resolved> {
        let Some(route) = &resolved.route else { return resolved.clone() };
        let make = || {
            let mut digest = Digest::default();
            digest.add(resolved.fingerprint);
            digest.add(shape.schema().to_string());
            let preamble = self.preamble(route, &resolved.authority, &resolved.instructions);
            let template = template(preamble, resolved.template.max_output_tokens, Some(shape.clone()));
            Arc::new(Resolved { template, fingerprint: digest.finish(), ..(**resolved).clone() })
        };
        self.remembered.lock().get_or_insert(Key::Shaped(resolved.id, Arc::as_ptr(shape).addr()), make).clone()
    }

    fn remembered<E: From<Refusal>>(
        &self,
        key: Key,
        route: Option<&Arc<Route>>,
        model_of: Option<&Arc<Route>>,
        instructions: &Name,
        authority: impl FnOnce() -> Result<Authority, E>,
    ) -> Result<Arc<Resolved>, E> {
        if let Some(resolved) = self.remembered.lock().get(&key) {
            return Ok(resolved.clone());
        }
        let authority = authority()?;
        let preamble = route.map(|route| self.preamble(route, &authority, instructions)).unwrap_or_default();
        let shape = route.map(|route| self.catalog.shape_of(route)).transpose()?.flatten();
        let max_output_tokens =
            route.and_then(|route| route.posture.max_output_tokens).or(self.catalog.model_defaults.max_output_tokens);
        let fingerprint = route.map(|route| self.fingerprint(route, model_of, &authority, &preamble));
        let resolved = Arc::new(Resolved {
            id: self.ids.fetch_add(1, Relaxed),
            route: route.cloned(),
            model_of: model_of.cloned(),
            fingerprint: fingerprint.unwrap_or_default(),
            access: Arc::new(authority.access(route.map(|route| &route.posture))),
            instructions: instructions.clone(),
            authority,
            template: template(preamble, max_output_tokens, shape),
        });
        self.remembered.lock().put(key, resolved.clone());
        Ok(resolved)
    }

    /// The route to the posture that a session of `parent` means by `name`.
    pub(crate) fn route(&self, parent: &Resolved, name: &str) -> Result<&Arc<Route>, Refusal> {
        let (postures, reachable) = (&self.catalog.postures, &parent.authority.reachable);
        let in_other_case = || {
            let mut alike = reachable.iter().filter(|posture| posture.eq_ignore_ascii_case(name.trim()));
            alike.next().filter(|_| alike.next().is_none()).and_then(|name| postures.get(name))
        };
        let unknown = || Refusal::unknown_posture(name, reachable.iter().cloned().collect());
        postures.get(name).or_else(in_other_case).ok_or_else(unknown)
    }

    /// The routes that `authority` may name to `delegate`.
    pub(crate) fn reachable(&self, authority: &Authority) -> Vec<&Route> {
        authority.reachable.iter().filter_map(|name| Some(&**self.catalog.postures.get(name)?)).collect()
    }

    /// The tools by which a model or the host reaches postures, `delegate` first.
    pub(crate) fn reaching(&self, authority: &Authority) -> Vec<ToolSpec> {
        let reachable = self.reachable(authority);
        if reachable.is_empty() || authority.depth >= authority.depth_cap {
            return Vec::new();
        }
        let (delegate, find) = listing::specs(&self.catalog, &reachable);
        [delegate].into_iter().chain(find).collect()
    }

    fn preamble(&self, route: &Route, authority: &Authority, instructions: &str) -> Preamble {
        let callable = authority.callable.iter().filter_map(|name| self.catalog.tools.get(name));
        let mut tools: Vec<_> = callable.map(|tool| tool.parts.spec.clone()).collect();
        if authority.depth < authority.depth_cap {
            let children = route.children.values().filter(|child| authority.held.contains(&child.name));
            tools.extend(children.map(|child| Arc::new(delegate_tool::child_spec(child))));
        }
        let reaching = self.reaching(authority);
        let steering = reaching.first().filter(|_| route.posture.background_children).map(steering_tools::specs);
        let send = (steering.is_some() && route.posture.message_children).then(|| steering_tools::SEND_SPEC.clone());
        tools.extend(reaching.into_iter().chain(steering.into_iter().flatten()).chain(send).map(Arc::new));
        let (posture, missing) = (&route.posture, missing_tools::for_child(route, &authority.callable));
        let mut system = vec![&*posture.system, instructions, missing.as_deref().unwrap_or_default()];
        system.retain(|part| !part.is_empty());
        Preamble {
            posture: posture.name.clone(),
            system: system.join("\n\n").into(),
            tools,
            temperature: posture.temperature,
            settings: self.catalog.model_settings(posture),
            examples: posture.example_messages(),
            output_schema: None,
        }
    }

    fn fingerprint(
        &self,
        route: &Route,
        model_of: Option<&Arc<Route>>,
        authority: &Authority,
        preamble: &Preamble,
    ) -> [u8; 32] {
        let mut digest = Digest::default();
        digest.add(route.version.to_string());
        digest.add(model_of.map(|route| route.version.to_string()).unwrap_or_default());
        digest.add(format!("{:?}", authority.rules));
        digest.add(&*preamble.system);
        for name in authority.held.iter() {
            digest.add(&**name);
            digest.add([u8::from(authority.callable.contains(name)), u8::from(authority.reachable.contains(name))]);
            digest.add(self.catalog.tools.get(name).map_or(0, |tool| tool.serial).to_le_bytes());
            digest.add(self.catalog.postures.get(name).map(|route| route.version.to_string()).unwrap_or_default());
        }
        // Depth matters only to a session that is offered a route.
        if preamble.tools.len() > authority.callable.iter().count() {
            digest.add(authority.depth.to_le_bytes());
            digest.add(authority.depth_cap.to_le_bytes());
        }
        digest.finish()
    }
}

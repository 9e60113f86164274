//! Changes to the tools and postures of a runtime that is up. Each puts a changed copy of the catalog in place.

use std::collections::HashSet;
use std::sync::Arc;

use depute_messages::Name;
use depute_messages::event::{Event, EventKind};
use depute_messages::posture::Posture;
use depute_messages::tool::{Tool, ToolSpec};

use super::Runtime;
use crate::catalog::{Catalog, Resolver, Route};
use crate::error::BuildError;

impl Runtime {
    /// Adds a tool, in place of any of the same name. Runs in progress keep the tools that they started with.
    pub fn register_tool(&self, tool: Tool) -> Result<(), BuildError> {
        self.revise(|catalog, events| {
            let name = tool.spec().name.clone();
            catalog.add_tool(tool.into_parts()).map(|_| events.push(EventKind::tool_register(name)))
        })
    }

    /// Adds a posture, in place of any of the same name. Runs in progress keep the postures that they started with.
    pub fn register_posture(&self, posture: Posture) -> Result<(), BuildError> {
        self.update_postures([posture], []).pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Removes a posture for the runs that start from now on, and returns whether there was one.
    pub fn remove_posture(&self, name: &str) -> bool {
        self.revise(|catalog, events| {
            events.extend(remove(catalog, name));
            !events.is_empty()
        })
    }

    /// Removes some postures and registers others in one step, so that no run starts with only part of the change.
    ///
    /// It returns the name of each posture that it refused, with the cause. An earlier version of that one stays.
    #[must_use = "some postures may have been refused"]
    pub fn update_postures<'a>(
        &self,
        registered: impl IntoIterator<Item = Posture>,
        removed: impl IntoIterator<Item = &'a str>,
    ) -> Vec<(Name, BuildError)> {
        // Hashing and compiling happen before the lock, which every start of a run takes.
        let routes = registered.into_iter().map(Posture::into_fields).map(|it| (it.name.clone(), Route::new(it)));
        let (routes, removed): (Vec<_>, Vec<_>) = (routes.collect(), removed.into_iter().collect());
        self.revise(|catalog, events| {
            events.extend(removed.into_iter().filter_map(|name| remove(catalog, name)));
            let (mut names, mut added, mut refused) = (HashSet::new(), Vec::new(), Vec::new());
            for (name, route) in routes {
                let earlier = catalog.postures.get(&name).cloned();
                let is_first = names.insert(name.clone());
                let route = if is_first { route } else { Err(BuildError::DuplicateName(name.clone())) };
                match route.and_then(|route| catalog.add_posture(route.clone()).map(|_| route)) {
                    Ok(route) => added.push((route, earlier)),
                    Err(error) => refused.push((name, error)),
                }
            }
            catalog.recount_pools();
            // Only now, since they may name each other.
            for (route, earlier) in added {
                let Err(error) = catalog.check_names(&route) else {
                    events.push(EventKind::posture_registered(route.name.clone(), route.version));
                    continue;
                };
                catalog.postures.remove(&route.name);
                catalog.postures.extend(earlier.map(|earlier| (earlier.name.clone(), earlier)));
                refused.push((route.name.clone(), error));
            }
            refused
        })
    }

    /// The tools that a run would start with now, in the order of their names.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let resolver = self.0.resolver.read().clone();
        resolver.catalog.tools.values().map(|tool| ToolSpec::clone(&tool.parts.spec)).collect()
    }

    /// The postures that a run would start with now, in the order of their names.
    pub fn postures(&self) -> Vec<Posture> {
        let resolver = self.0.resolver.read().clone();
        resolver.catalog.postures.values().map(|route| Posture::from_fields(route.posture.clone())).collect()
    }

    /// Keeps what `change` does to the catalog, if it has events to tell.
    fn revise<T>(&self, change: impl FnOnce(&mut Catalog, &mut Vec<EventKind>) -> T) -> T {
        let mut resolver = self.0.resolver.write();
        let (mut catalog, mut events) = (resolver.catalog.clone(), Vec::new());
        let result = change(&mut catalog, &mut events);
        if !events.is_empty() {
            catalog.recount_pools();
            *resolver = Arc::new(Resolver::new(catalog, self.0.settings.max_depth));
        }
        for event in events {
            self.0.events.emit(|| Event::new(None, None, event));
        }
        result
    }
}

fn remove(catalog: &mut Catalog, name: &str) -> Option<EventKind> {
    catalog.postures.remove_entry(name).map(|(name, _)| EventKind::posture_removed(name))
}

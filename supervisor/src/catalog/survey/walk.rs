//! Follows the routes from the root of a run, and puts each to the admission check.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use depute_messages::rule::Rules;
use depute_messages::{CapabilitySet, Name, Refusal};

use super::{Obstacle, RefusedRoutes, Standing};
use crate::catalog::{Authority, Catalog, Route};

/// Goes down from the root, level by level, and notes each posture's depth and tools.
///
/// There are too many paths to follow each, so parents with equal tools and delegates are followed once.
pub(crate) fn walk(
    catalog: &Catalog,
    root: &Standing,
    authority: &Authority,
    postures: &mut BTreeMap<Name, Standing>,
) -> Vec<RefusedRoutes> {
    let denied = denied_routes(catalog, &catalog.postures[&root.name]).collect();
    let top = Reach { authority: tools_only(catalog, authority), denied };
    let mut queue = VecDeque::from([(root.name.clone(), top, root.delegates.clone(), true)]);
    let (mut seen, mut followed) = (Seen::default(), HashMap::new());
    let mut refused: BTreeMap<(Obstacle, Vec<Name>), Vec<Name>> = BTreeMap::new();
    let mut groups: Vec<Group> = Vec::new();
    while let Some((name, parent, delegates, is_highest)) = queue.pop_front() {
        let place = *followed.entry((parent.clone(), Arc::as_ptr(&delegates))).or_insert_with(|| {
            let mut group = Group::default();
            for name in delegates.iter().filter(|name| !parent.denied.covers(name)) {
                let Some(standing) = postures.get_mut(name).filter(|it| it.refusal.is_none()) else { continue };
                match parent.admit(catalog, name) {
                    Ok(child) if seen.adds(name, &child) => {
                        let is_highest = *standing.depth.get_or_insert_with(|| {
                            standing.tools = CapabilitySet::new();
                            child.authority.depth
                        }) == child.authority.depth;
                        standing.tools.extend(child.authority.callable.iter().cloned());
                        queue.push_back((name.clone(), child, standing.delegates.clone(), is_highest));
                    }
                    Err(Refusal::ExceedsParent { missing, .. }) => group.refuse(name, Obstacle::Lacks(missing)),
                    Err(Refusal::TooDeep { cap, .. }) => group.refuse(name, Obstacle::DepthCap(cap)),
                    _ => {}
                }
            }
            groups.push(group);
            groups.len() - 1
        });
        groups[place].parents.push((name, is_highest));
    }
    for Group { parents, obstacles } in groups {
        for (obstacle, to) in obstacles {
            // Every cycle ends at the cap. That is news only of a parent that can stand no higher.
            let lacks = matches!(obstacle, Obstacle::Lacks(_));
            let from = parents.iter().filter(|(_, is_highest)| lacks || *is_highest).map(|(name, _)| name.clone());
            refused.entry((obstacle, to)).or_default().extend(from);
        }
    }
    let routes = refused.into_iter().filter(|(_, from)| !from.is_empty()).map(|((obstacle, to), mut from)| {
        from.sort();
        from.dedup();
        RefusedRoutes { from, to, obstacle }
    });
    routes.collect()
}

/// Parents that are alike, each with whether it is at its least depth, and the children that they are refused.
#[derive(Default)]
struct Group {
    parents: Vec<(Name, bool)>,
    obstacles: BTreeMap<Obstacle, Vec<Name>>,
}

impl Group {
    fn refuse(&mut self, child: &Name, obstacle: Obstacle) {
        self.obstacles.entry(obstacle).or_default().push(child.clone());
    }
}

/// A session's authority, without the routes that it holds: to carry them along would make each check linear.
///
/// In a run that holds everything, a session holds each route that it names, unless an ancestor was denied it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Reach {
    authority: Authority,
    denied: CapabilitySet,
}

impl Reach {
    fn admit(&self, catalog: &Catalog, name: &Name) -> Result<Self, Refusal> {
        let (route, mut parent, mut denied) = (&catalog.postures[name], self.authority.clone(), self.denied.clone());
        parent.held.extend([name.clone()]);
        parent.reachable.extend([name.clone()]);
        denied.extend(denied_routes(catalog, route));
        Ok(Self { authority: tools_only(catalog, &parent.admit(catalog, route)?), denied })
    }
}

/// For each posture and authority, at whatever depth, the routes that it has been denied along each path.
#[derive(Default)]
struct Seen(HashMap<(Name, Authority), Vec<CapabilitySet>>);

impl Seen {
    /// Whether `reach` may lead anywhere new. It cannot if it differs from an earlier one only in being denied more.
    fn adds(&mut self, name: &Name, reach: &Reach) -> bool {
        let earlier = self.0.entry((name.clone(), Authority { depth: 0, ..reach.authority.clone() })).or_default();
        let is_new = !earlier.iter().any(|denied| denied.iter().all(|route| reach.denied.contains(route)));
        earlier.extend(is_new.then(|| reach.denied.clone()));
        is_new
    }
}

fn denied_routes(catalog: &Catalog, route: &Route) -> impl Iterator<Item = Name> {
    route.posture.denied.iter().filter(|name| !catalog.tools.contains_key(*name)).cloned()
}

fn tools_only(catalog: &Catalog, authority: &Authority) -> Authority {
    let held = authority.held.iter().filter(|name| catalog.tools.contains_key(*name)).cloned().collect();
    // Rules with a scope refuse no route, and would tell apart parents that are otherwise alike.
    let mut rules = Rules::default();
    rules.read_only = authority.rules.read_only;
    Authority { held, reachable: CapabilitySet::new(), rules, ..authority.clone() }
}

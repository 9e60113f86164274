//! The admission check against a simple model: bit masks for authority, and a fixed point for routes.

use depute_messages::posture::Posture;
use depute_messages::tool::Tool;
use depute_messages::{CapabilitySet, Refusal};
use fastrand::Rng;
use serde_json::Value;

use super::Authority;
use crate::catalog::{Catalog, Route};

/// The low four bits are tools, and the high four are postures.
const TOOLS: u8 = 0x0f;
const POSTURES: u8 = 0xf0;

struct Asks {
    /// `None` inherits.
    allowed: Option<u8>,
    grants: u8,
    delegates: u8,
    depth_cap: u32,
}

fn names(mask: u8) -> CapabilitySet {
    (0..8).filter(|bit| mask >> bit & 1 == 1).map(|bit| format!("n{bit}")).collect()
}

fn catalog(asks: &[Asks]) -> Catalog {
    let mut catalog = Catalog::default();
    for name in names(TOOLS).iter() {
        catalog.add_tool(Tool::new(name, "", async |_: Value| Ok(())).into_parts()).unwrap();
    }
    for (name, asks) in names(POSTURES).iter().zip(asks) {
        let posture = Posture::new(name.clone()).grant_tools(names(asks.grants)).delegates(names(asks.delegates));
        let posture = match asks.allowed {
            Some(tools) => posture.allowed_tools(names(tools)),
            None => posture.inherit_tools(),
        };
        catalog.add_posture(Route::new(posture.max_delegation_depth(asks.depth_cap).into_fields()).unwrap()).unwrap();
    }
    catalog
}

#[test]
fn admission_agrees_with_the_model() {
    let mut admitted_at = [0; 4];
    for seed in 0..1500 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let asks = [(); 4].map(|()| Asks {
            allowed: (rng.u8(..4) > 0).then(|| rng.u8(..) & rng.u8(..) & TOOLS),
            grants: rng.u8(..) & rng.u8(..) & TOOLS,
            delegates: rng.u8(..) & POSTURES,
            depth_cap: rng.u32(1..6),
        });
        let catalog = catalog(&asks);
        let mut held = rng.u8(..) | rng.u8(..);
        let (mut callable, mut reachable, mut cap) = (held & TOOLS, held & POSTURES, 3);
        let mut parent = Authority::host(&catalog, names(held), cap);

        for _ in 0..12 {
            let index = rng.usize(..4);
            let child = &asks[index];
            let calls = child.allowed.unwrap_or(callable);
            let (depth, depth_cap) = (parent.depth + 1, cap.min(child.depth_cap));
            let verdict = parent.admit(&catalog, &catalog.postures[&*format!("n{}", index + 4)]);
            if reachable >> (index + 4) & 1 == 0 {
                assert!(matches!(verdict, Err(Refusal::RouteNotHeld { .. })));
            } else if (calls | child.grants) & !held != 0 {
                let lacked = names((calls | child.grants) & !held);
                assert!(
                    matches!(verdict, Err(Refusal::ExceedsParent { missing, .. }) if missing.iter().eq(lacked.iter()))
                );
            } else if depth > depth_cap {
                assert!(matches!(verdict, Err(Refusal::TooDeep { .. })));
            } else {
                let onward = |routes: u8| {
                    (0..4).filter(|i| routes >> (i + 4) & 1 == 1).fold(routes, |all, i| all | asks[i].delegates) & held
                };
                let routes = (0..4).fold(child.delegates & held, |routes, _| onward(routes));
                (callable, reachable, held, cap) =
                    (calls, child.delegates & held, calls | child.grants | routes, depth_cap);
                let expected = Authority {
                    held: names(held),
                    callable: names(callable),
                    reachable: names(reachable),
                    depth,
                    depth_cap,
                };
                assert_eq!(verdict.as_ref(), Ok(&expected));
                assert!(expected.held.iter().all(|name| parent.held.contains(name)));
                admitted_at[depth as usize] += 1;
                parent = expected;
            }
        }
    }
    assert!(admitted_at[1..].iter().all(|&count| count > 20), "{admitted_at:?}");
}

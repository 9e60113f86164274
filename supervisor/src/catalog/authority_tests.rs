//! The admission check against a simple model: bit masks for authority, and a fixed point for routes.

use depute_messages::posture::{Allowed, Delegates, Fields, Posture};
use depute_messages::tool::Tool;
use depute_messages::{CapabilitySet, Refusal};
use fastrand::Rng;
use serde_json::Value;

use super::{Admission, Authority, Catalog, Route};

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
                    rules: Default::default(),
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

/// What the host grants to `child`, beside the tools `read` and `mcp__files__write`, and a posture `far` with `remote` in a pool.
fn granted(child: Fields, admission: Admission) -> Result<Authority, Refusal> {
    let (mut catalog, tool) = (Catalog::default(), |name| Tool::new(name, "", async |_: Value| Ok(())));
    for tool in [tool("read").read_only(), tool("mcp__files__write")] {
        catalog.add_tool(tool.into_parts()).unwrap();
    }
    let child = Route::new(child).unwrap();
    let far = Posture::new("far").pool("gpu").allowed_tools(["remote", "mcp__gpu__*"]).into_fields();
    for route in [child.clone(), Route::new(far).unwrap()] {
        catalog.add_posture(route).unwrap();
    }
    Authority::host(&catalog, catalog.everything(), 3).admit_as(admission, &catalog, &child)
}

fn held(child: Fields) -> CapabilitySet {
    granted(child, Admission::New).unwrap().held
}

fn child() -> Posture {
    Posture::new("child")
}

#[test]
fn a_file_that_names_no_tools_gets_the_reads_and_one_that_names_no_routes_gets_no_tool_with_them() {
    assert_eq!(held(Fields { allowed_tools: Allowed::ParentReads, ..child().into_fields() }), ["read"].into());
    assert_eq!(held(Fields { delegates: Delegates::All, ..child().into_fields() }), ["child", "far"].into());
}

#[test]
fn a_denial_takes_each_tool_of_its_pattern_and_the_whole_of_a_pattern_that_it_is_part_of() {
    assert_eq!(held(child().inherit_tools().deny(["mcp__files"]).into_fields()), ["read"].into());
    let passer = child().grant_tools(["remote", "mcp__gpu__*"]).deny(["mcp__gpu__wipe"]);
    assert_eq!(held(passer.into_fields()), ["remote"].into());
}

#[test]
fn a_tool_that_is_not_here_is_refused_unless_it_is_optional_or_the_child_had_started() {
    let is_unknown =
        |child: Posture| matches!(granted(child.into_fields(), Admission::New), Err(Refusal::UnknownTools { .. }));
    assert!(is_unknown(child().allowed_tools(["remote"])) && is_unknown(child().grant_tools(["gone"])));
    assert!(!is_unknown(child().allowed_tools(["remote"]).pool("gpu")));

    let lacking = || child().allowed_tools(["read", "gone"]).into_fields();
    assert_eq!(held(Fields { tools_are_optional: true, ..lacking() }), ["read"].into());
    assert_eq!(granted(lacking(), Admission::Resumed).unwrap().held, ["read"].into());
}

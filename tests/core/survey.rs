//! A survey tells what the gateway then does, and postures change in one step.

use std::collections::{BTreeMap, BTreeSet};

use depute::survey::{Obstacle, Survey};
use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use serde_json::Value;

use crate::cast::*;

const TOOLS: [&str; 3] = ["t0", "t1", "t2"];
const POSTURES: [&str; 5] = ["p0", "p1", "p2", "p3", "p4"];

fn tools() -> [Tool; 3] {
    TOOLS.map(|name| RecordedTool::returning(name, "").tool())
}

fn random_posture(name: &str, random: &mut fastrand::Rng) -> Posture {
    let mut some = |names: &[&'static str]| names.iter().copied().filter(|_| random.bool()).collect::<Vec<_>>();
    let posture = Posture::new(name).allowed_tools(some(&TOOLS)).delegates(some(&POSTURES));
    let granted = some(&TOOLS);
    match random.u8(..6) {
        0 | 1 => posture.inherit_tools(),
        2 => posture.grant_tools(granted),
        3 => posture.max_delegation_depth(random.u32(1..3)),
        _ => posture,
    }
}

fn lacking(survey: &Survey) -> BTreeSet<(String, String)> {
    let routes = survey.refused.iter().filter(|routes| matches!(routes.obstacle, Obstacle::Lacks(_)));
    routes
        .flat_map(|it| it.from.iter().flat_map(|from| it.to.iter().map(|to| (from.to_string(), to.to_string()))))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_survey_agrees_with_a_run_that_tries_every_route() {
    let mut refusals = 0;
    for seed in 0..40 {
        let model = ScriptedModel::new(|request| match request.turn() {
            0 => Reply::calls(POSTURES.map(|name| to(name, "go"))),
            _ => Reply::text("done"),
        });
        let mut random = fastrand::Rng::with_seed(seed);
        let postures = POSTURES.map(|name| random_posture(name, &mut random));
        let root = Posture::new("root").delegates(["p0", "p1"]);
        let runtime = team(&model, postures).posture(root).tools(tools()).cache(false).build().unwrap();
        let survey = runtime.survey("root", Budget::new()).unwrap();
        let report = runtime.run("root", "go").budget(Budget::new().delegations(1000)).await.unwrap();

        let (mut offered, mut refused) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
        for request in model.requests() {
            let names = request.tools().map(|tool| tool.name.to_string()).filter(|name| name != "delegate");
            offered.entry(request.posture().to_owned()).or_default().extend(names);
            for output in request.results().map(|result| serde_json::from_str::<Value>(result).unwrap()) {
                if output["Error"].as_str().unwrap().contains("which you do not hold") {
                    refused.insert((request.posture().to_owned(), output["PostureName"].as_str().unwrap().to_owned()));
                }
            }
        }
        assert_eq!(lacking(&survey), refused, "seed {seed}");
        refusals += refused.len();
        for standing in survey.postures.iter().filter(|it| &*it.name != "root") {
            let sessions = report.sessions.iter().filter(|session| session.posture == standing.name);
            assert_eq!(standing.depth, sessions.map(|session| session.depth).min(), "seed {seed}");
            if let Some(offered) = offered.get(&*standing.name) {
                assert!(standing.tools.iter().map(|it| &**it).eq(offered.iter().map(String::as_str)), "seed {seed}");
            }
        }
    }
    assert!(refusals > 20, "only {refusals} routes were refused");
}

#[test]
fn a_survey_needs_no_model_and_gives_the_limits_and_the_routes_past_the_depth_cap() {
    let lead = Posture::new("lead").delegates(["mid"]).max_budget(Budget::new().tokens(9000));
    let mid = Posture::new("mid").delegates(["leaf"]).max_delegation_depth(1).max_budget(Budget::new().tokens(70));
    let leaf = Posture::new("leaf").default_budget(Budget::new().tokens(5).turns(80));
    let runtime = Runtime::builder().postures([lead, mid, leaf]).build().unwrap();
    let survey = runtime.survey("lead", Budget::new().tokens(10_000).delegations(7)).unwrap();

    assert_eq!(survey.root.max_budget, Budget::new().tokens(9000).delegations(7).turns(50).timeout(secs(3600)));
    let [_, leaf, mid] = &survey.postures[..] else { panic!("{survey:?}") };
    assert_eq!((leaf.depth, leaf.max_budget), (None, survey.root.max_budget.turns(80)));
    assert_eq!((mid.depth, mid.max_budget), (Some(1), survey.root.max_budget.tokens(70)));
    let [routes] = &survey.refused[..] else { panic!("{survey:?}") };
    assert_eq!((&*routes.from[0], &*routes.to[0], &routes.obstacle), ("mid", "leaf", &Obstacle::DepthCap(1)));
}

#[test]
fn postures_updated_together_may_name_each_other_and_a_refused_one_keeps_its_version() {
    let kept = Posture::new("kept").system("first");
    let runtime = Runtime::builder().postures([kept.clone(), Posture::new("old")]).build().unwrap();
    let (a, b) = (Posture::new("a").delegates(["b"]), Posture::new("b").delegates(["a"]));
    let broken = Posture::new("kept").allowed_tools(["ghost"]);
    let refused = runtime.update_postures([a.clone(), broken, b.clone(), Posture::new("b")], ["old"]);
    assert_eq!(refused.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), ["b", "kept"]);
    assert_eq!(runtime.postures(), [a, b, kept]);
}

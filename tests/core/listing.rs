//! The `delegate` tool stays small, and a model can still reach every posture.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};

use crate::cast::*;

fn crowd(count: usize, description: &str) -> Vec<Posture> {
    (0..count).map(|index| Posture::new(format!("p{index:04}")).description(description)).collect()
}

fn find(arguments: Value) -> ToolCall {
    ToolCall::new("find_postures", arguments)
}

/// The last request of a `lead` that makes `calls`.
async fn lead_sees(lead: Posture, others: Vec<Posture>, calls: Vec<ToolCall>) -> Request {
    let model = if calls.is_empty() { play([]) } else { play([("lead", calls)]) };
    team(&model, [lead]).postures(others).build().unwrap().run("lead", "go").await.unwrap();
    model.requests_from("lead").pop().unwrap()
}

fn listed(page: &str) -> Vec<&str> {
    page.lines().filter_map(|line| Some(line.strip_prefix("- ")?.split_once(':')?.0)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_small_catalog_is_listed_whole_with_no_search() {
    let lead = Posture::new("lead").delegates(["p0000", "p0001"]);
    let request = lead_sees(lead, crowd(300, "Reads\n  closely."), vec![find(json!({}))]).await;
    let [delegate] = request.tools().collect::<Vec<_>>()[..] else { panic!("there is more than one tool") };
    assert!(delegate.description.ends_with("together. Postures:\n- p0000: Reads closely.\n- p0001: Reads closely."));
    assert_eq!(delegate.parameters["properties"]["posture"]["enum"], json!(["p0000", "p0001"]));
    assert!(request.results().next().unwrap().contains("not allowed here"));
}

#[tokio::test(start_paused = true)]
async fn no_tool_reaches_8_kib_and_no_enum_forbids_a_posture() {
    let awkward = |count| (0..count).map(|index| Posture::new(format!("{index}{}", "\"".repeat(120)))).collect();
    let mut catalogs: Vec<Vec<Posture>> = vec![awkward(14), awkward(200)];
    for count in [1, 6, 7, 25, 60, 158, 380, 2000] {
        catalogs.extend(["", &"wordy ".repeat(600), &"\u{1}\"é".repeat(300)].map(|about| crowd(count, about)));
    }
    for others in catalogs {
        let count = others.len() + 1;
        let request = lead_sees(Posture::new("lead").background_children(true), others, vec![]).await;
        for ToolSpec { name, description, parameters, .. } in request.tools() {
            let function = json!({"name": name, "description": description, "parameters": parameters});
            let bytes = json!({"type": "function", "function": function}).to_string().len();
            assert!(bytes < 8192, "{name} has {bytes} bytes with {count} postures");
            match parameters["properties"]["posture"]["enum"].as_array() {
                Some(names) => assert_eq!(names.len(), count),
                None if &**name == "delegate" => assert!(request.tools().any(|it| &*it.name == "find_postures")),
                None => {}
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_search_ranks_what_the_caller_may_reach_and_nothing_else() {
    let mut others = crowd(2000, "Reviews the code of a Django project.");
    others.push(Posture::new("zig-pro").description("Reviews Zig and Go."));
    let lead = Posture::new("lead").delegates(others.iter().map(Posture::name).collect::<Vec<_>>());
    others.push(Posture::new("secret").description("Reviews Zig code."));
    let queries = ["review the ZIG code", "go", "secret", "p0999"];
    let mut calls = Vec::from(queries.map(|query| find(json!({"query": query}))));
    calls.extend([to("zig-pro", "look"), find(json!({"offset": -1}))]);

    let request = lead_sees(lead, others, calls).await;
    let results: Vec<&str> = request.results().collect();
    assert!(!request.tools().any(|tool| tool.description.contains("zig-pro")));
    assert_eq!(listed(results[0])[..2], ["zig-pro", "p0000"]);
    assert_eq!(results[1..4].iter().map(|page| listed(page)).collect::<Vec<_>>(), [&["zig-pro"][..], &[], &["p0999"]]);
    assert!(results[4].contains("look done"), "{}", results[4]);
    assert!(results[5].contains("`offset` must be a whole number"), "{}", results[5]);
}

#[tokio::test(start_paused = true)]
async fn pages_are_bounded_and_together_list_each_posture_once() {
    let calls = [0, 15, 30, u64::MAX].map(|offset| find(json!({"offset": offset})));
    let request = lead_sees(Posture::new("lead"), crowd(39, &"wordy ".repeat(600)), calls.into()).await;
    let pages: Vec<&str> = request.results().collect();
    assert!(pages.iter().all(|page| page.len() < 8192));
    assert!(pages[1].ends_with("offset 30.") && !pages[2].contains("offset"));
    let names: Vec<&str> = pages.iter().flat_map(|page| listed(page)).collect();
    assert!(names.len() == 40 && names.is_sorted_by(|one, next| one < next), "{names:?}");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_lists_few_postures_and_points_to_the_search() {
    let request = lead_sees(Posture::new("lead"), crowd(2000, ""), vec![to("ghost", "look")]).await;
    let refusal = request.results().next().unwrap();
    assert!(refusal.len() < 1024 && refusal.contains("1961 more; search them with find_postures"), "{refusal}");
}

#[test]
fn no_tool_may_take_the_name_of_the_search() {
    let tool = depute::testing::RecordedTool::returning("find_postures", "").tool();
    let built = team(&ScriptedModel::new(|_| Reply::text("")), []).tool(tool).build();
    assert_eq!(built.err(), Some(BuildError::DuplicateName("find_postures".into())));
}

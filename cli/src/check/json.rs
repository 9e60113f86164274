//! A check as one JSON object.

use std::borrow::Cow;
use std::sync::Arc;

use depute::survey::{Obstacle, RefusedRoutes, Standing};
use depute::{CapabilitySet, Posture};
use serde::Serialize;
use serde_json::{Value, json};

use super::Checked;
use crate::findings::Finding;

#[derive(Serialize)]
struct JsonReport<'a> {
    postures: Vec<Entry<'a>>,
    errors: &'a [Finding],
    warnings: &'a [Finding],
    root: Option<Entry<'a>>,
    max_depth: Option<u32>,
    refused_routes: Vec<Value>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    file: Option<Cow<'a, str>>,
    allowed_tools: &'a CapabilitySet,
    only: &'a [Arc<str>],
    never: &'a [Arc<str>],
    sandbox: Option<String>,
    delegates: &'a Arc<CapabilitySet>,
    depth: Option<u32>,
    refusal: Option<String>,
    max_spend: Value,
}

pub(super) fn of(checked: &Checked) -> impl Serialize {
    let survey = checked.survey.as_ref();
    JsonReport {
        postures: checked.standings().map(|(posture, standing)| entry(checked, Some(posture), standing)).collect(),
        errors: &checked.errors,
        warnings: &checked.warnings,
        root: survey.map(|survey| entry(checked, checked.postures.get(&*survey.root.name), &survey.root)),
        max_depth: survey.map(|survey| survey.max_depth),
        refused_routes: survey.iter().flat_map(|survey| &survey.refused).map(routes).collect(),
    }
}

fn entry<'a>(checked: &Checked, posture: Option<&'a Posture>, standing: &'a Standing) -> Entry<'a> {
    let most = &standing.max_budget;
    Entry {
        name: &standing.name,
        file: posture.and_then(Posture::file).map(|file| file.to_string_lossy()),
        allowed_tools: &standing.tools,
        only: &standing.allowed_rules,
        never: &standing.denied_rules,
        sandbox: checked.sandbox_of(standing),
        delegates: &standing.delegates,
        depth: standing.depth,
        refusal: standing.refusal.as_ref().map(ToString::to_string),
        max_spend: json!({
            "tokens": most.tokens,
            "cost_micros": most.cost,
            "tool_calls": most.tool_calls,
            "delegations": most.delegations,
            "turns": most.turns,
            "timeout_seconds": most.timeout.map(|time| time.as_secs_f64()),
        }),
    }
}

fn routes(RefusedRoutes { from, to, obstacle, .. }: &RefusedRoutes) -> Value {
    let mut routes = json!({"from": from, "to": to});
    match obstacle {
        Obstacle::Lacks(tools) => routes["lacks"] = json!(tools),
        Obstacle::DepthCap(cap) => routes["depth_cap"] = json!(cap),
        _ => {}
    }
    routes
}

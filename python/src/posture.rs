//! A posture from Python's keyword arguments.

use depute::{Budget, CapabilitySet, ClosingAnswer, Example, Posture, ReasoningEffort};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::wire::{Limits, set};

#[derive(Clone, Deserialize)]
pub(crate) struct PostureSpec {
    name: String,
    system: Option<String>,
    description: Option<String>,
    allowed_tools: Option<CapabilitySet>,
    inherit_tools: bool,
    grant_tools: Option<CapabilitySet>,
    denied_tools: Option<CapabilitySet>,
    delegates: Option<CapabilitySet>,
    read_only: Option<bool>,
    examples: Vec<(String, String)>,
    output_schema: Option<Value>,
    model_role: Option<String>,
    max_output_tokens: Option<u64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    reasoning_effort: Option<ReasoningEffort>,
    stop: Option<Vec<String>>,
    extra_body: Option<Map<String, Value>>,
    context_window: Option<u64>,
    compaction: Option<bool>,
    working_size: Option<u64>,
    closing_answer: Option<ClosingAnswer>,
    default_budget: Option<Limits>,
    max_budget: Option<Limits>,
    background_children: Option<bool>,
    message_children: Option<bool>,
    pool: Option<String>,
    cache: Option<bool>,
}

impl From<PostureSpec> for Posture {
    fn from(spec: PostureSpec) -> Self {
        let mut posture = Self::new(spec.name);
        set!(posture:
            system(spec.system),
            description(spec.description),
            allowed_tools(spec.allowed_tools),
            grant_tools(spec.grant_tools),
            deny(spec.denied_tools),
            delegates(spec.delegates),
            read_only(spec.read_only),
            output_schema(spec.output_schema),
            model_role(spec.model_role),
            max_output_tokens(spec.max_output_tokens),
            temperature(spec.temperature),
            top_p(spec.top_p),
            reasoning_effort(spec.reasoning_effort),
            stop(spec.stop),
            context_window(spec.context_window),
            compaction(spec.compaction),
            working_size(spec.working_size),
            closing_answer(spec.closing_answer),
            default_budget(spec.default_budget.map(Budget::from)),
            max_budget(spec.max_budget.map(Budget::from)),
            background_children(spec.background_children),
            message_children(spec.message_children),
            pool(spec.pool),
            cache(spec.cache),
        );
        posture = spec.examples.into_iter().fold(posture, |it, (task, answer)| it.example(Example::new(task, answer)));
        posture = spec.extra_body.into_iter().flatten().fold(posture, |it, (field, value)| it.extra_body(field, value));
        if spec.inherit_tools { posture.inherit_tools() } else { posture }
    }
}

//! Routes as a model sees them: the `delegate` tool, and a child as a tool of its own.

use std::sync::LazyLock;
use std::time::Duration;

use depute_messages::tool::ToolSpec;
use depute_messages::{Budget, Refusal, Task, arguments};
use serde_json::{Value, json};

use super::Route;

static CHILD_PARAMETERS: LazyLock<Value> = LazyLock::new(|| {
    json!({"type": "object", "required": ["task"], "properties": {
        "task": {"type": "string", "description": "All that the child needs to know; it sees nothing else"},
        "context": {"type": "object", "description": "Data for the task"},
    }})
});

pub(crate) static PARAMETERS: LazyLock<Value> = LazyLock::new(|| {
    let child = &CHILD_PARAMETERS["properties"];
    json!({"type": "object", "required": ["posture", "task"], "properties": {
        "posture": {"type": "string"},
        "task": child["task"],
        "context": child["context"],
        "max_tokens": {"type": "integer", "description": "Budget for all of the child's input and output"},
        "max_tool_calls": {"type": "integer"},
        "timeout_seconds": {"type": "integer"},
    }})
});

pub(crate) fn child_spec(route: &Route) -> ToolSpec {
    ToolSpec::new(route.name.clone(), route.description.clone(), CHILD_PARAMETERS.clone())
}

/// The posture, task and overrides of a call of `delegate`.
pub(crate) fn parse(raw: &str) -> Result<(String, Task, Budget), Refusal> {
    let mut arguments = arguments::parse(raw, &PARAMETERS).map_err(Refusal::BadArguments)?;
    Ok((string(&mut arguments, "posture")?, task(&mut arguments)?, overrides(&arguments)?))
}

/// The posture that a call names, if it does, whatever else is wrong with it.
pub(crate) fn posture_in(raw: &str) -> String {
    let arguments = serde_json::from_str::<Value>(raw).unwrap_or_default();
    arguments["posture"].as_str().unwrap_or_default().to_owned()
}

pub(crate) fn overrides(arguments: &Value) -> Result<Budget, Refusal> {
    let mut budget = Budget::new();
    budget.tokens = limit(arguments, "max_tokens")?.map(|tokens| (tokens.ceil() as u64).into());
    budget.tool_calls = limit(arguments, "max_tool_calls")?.map(|calls| calls.ceil() as u64);
    budget.timeout = limit(arguments, "timeout_seconds")?
        .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    Ok(budget)
}

/// The task of a call of a child route.
pub(crate) fn parse_child(raw: &str) -> Result<Task, Refusal> {
    task(&mut arguments::parse(raw, &CHILD_PARAMETERS).map_err(Refusal::BadArguments)?)
}

pub(crate) fn task(arguments: &mut Value) -> Result<Task, Refusal> {
    let mut task = Task::from(string(arguments, "task")?);
    let is_empty = |context: &Value| context == "" || context.as_object().is_some_and(|fields| fields.is_empty());
    task.context = arguments.get_mut("context").map(Value::take).filter(|context| !is_empty(context));
    Ok(task)
}

fn string(arguments: &mut Value, name: &str) -> Result<String, Refusal> {
    match arguments.get_mut(name).map(Value::take) {
        Some(Value::String(string)) => Ok(string),
        _ => Err(Refusal::BadArguments(format!("the argument `{name}` must be a string"))),
    }
}

/// A limit, where 0 means that none is set.
fn limit(arguments: &Value, name: &str) -> Result<Option<f64>, Refusal> {
    let Some(value) = arguments.get(name).filter(|value| *value != "") else { return Ok(None) };
    match value.as_f64() {
        Some(number) if number >= 0.0 => Ok(Some(number).filter(|&number| number > 0.0)),
        _ => Err(Refusal::BadArguments(format!("the argument `{name}` must be a positive number, or be left out"))),
    }
}

//! The keys of a posture file, and what each means.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use depute_messages::chat::ToolCall;
use depute_messages::model::ModelSettings;
use depute_messages::posture::{Allowed, Delegates, Example, Fields, OutputSchema};
use depute_messages::{Budget, ClosingAnswer, Cost, LongWork, Name};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::aliases::Aliases;
use super::walk::has_extension;
use super::{Problem, schema_in};

/// The tool that the runtime itself offers. Naming it asks for routes, not for a registered tool.
const DELEGATE: &str = "delegate";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PostureFile {
    name: Option<String>,
    description: Option<String>,
    system_prompt: Option<String>,
    allowed_tools: Option<Tools>,
    grant_tools: Option<Vec<String>>,
    #[serde(alias = "disallowed_tools")]
    denied_tools: Option<Vec<String>>,
    read_only: Option<bool>,
    delegates: Option<Vec<String>>,
    #[serde(default, deserialize_with = "spec_or_keys")]
    model: Option<ModelKeys>,
    default_budget: Option<BudgetKeys>,
    max_budget: Option<BudgetKeys>,
    max_recursion_depth: Option<u32>,
    cache: Option<bool>,
    background_children: Option<bool>,
    message_children: Option<bool>,
    pool: Option<String>,
    #[serde(default, deserialize_with = "switch")]
    compaction: Option<bool>,
    working_size: Option<Spanned<u64>>,
    closing_answer: Option<ClosingAnswer>,
    output_schema: Option<Spanned<Value>>,
    examples: Option<Vec<ExampleKeys>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExampleKeys {
    task: String,
    calls: Option<Vec<CallKeys>>,
    answer: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallKeys {
    name: String,
    arguments: Map<String, Value>,
    result: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelKeys {
    model_role: Option<String>,
    provider: Option<Spanned<String>>,
    model: Option<String>,
    max_tokens: Option<u64>,
    temperature: Option<Spanned<f64>>,
    reasoning_effort: Option<Spanned<String>>,
    top_p: Option<Spanned<f64>>,
    stop: Option<Spanned<Value>>,
    extra_body: Option<Spanned<Value>>,
    context_window: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct BudgetKeys {
    timeout: Option<Spanned<String>>,
    max_tokens: Option<u64>,
    max_tool_calls: Option<u64>,
    max_delegations: Option<u64>,
    max_turns: Option<u32>,
    max_cost: Option<Spanned<String>>,
}

enum Tools {
    Inherit,
    Named(Vec<String>),
}

impl PostureFile {
    pub(super) fn into_fields(self, file: &Path, aliases: &Aliases) -> Result<Fields, Problem> {
        let (allowed_tools, names_delegate) = match self.allowed_tools {
            None => (Allowed::ParentReads, false),
            Some(Tools::Inherit) => (Allowed::Inherit, false),
            Some(Tools::Named(names)) => {
                let (routes, tools): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| name == DELEGATE);
                (Allowed::Named(aliases.in_posture(tools)), !routes.is_empty())
            }
        };
        let delegates = match self.delegates {
            Some(names) => Delegates::Named(names.into()),
            None if names_delegate => Delegates::All,
            None => Delegates::Unset,
        };
        let model = self.model.unwrap_or_default();
        let working_size = nonzero(self.working_size.as_ref().map(|size| size.value)).map(Into::into);
        let long_work = LongWork { compaction: self.compaction, working_size, closing_answer: self.closing_answer };
        if let Some((why, size)) = long_work.fault().zip(self.working_size) {
            return Err(fault(file, &size, why));
        }
        let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut fields = Fields {
            name: trimmed(self.name).unwrap_or_else(stem).into(),
            description: trimmed(self.description).unwrap_or_default(),
            system: trimmed(self.system_prompt).unwrap_or_default().into(),
            allowed_tools,
            delegates,
            model: model.name(file)?.map(Into::into),
            temperature: model.temperature(file)?,
            model_settings: model.settings(file)?,
            model_role: trimmed(model.model_role).map(Into::into),
            max_output_tokens: nonzero(model.max_tokens),
            default_budget: self.default_budget.unwrap_or_default().into_budget(file)?,
            max_budget: self.max_budget.unwrap_or_default().into_budget(file)?,
            max_depth: nonzero(self.max_recursion_depth),
            background_children: self.background_children == Some(true),
            message_children: self.message_children == Some(true),
            pool: self.pool.map(Into::into),
            long_work,
            uncached: self.cache == Some(false),
            examples: self.examples.into_iter().flatten().map(ExampleKeys::into_example).collect(),
            output_schema: self.output_schema.map(|schema| output_schema(file, schema)).transpose()?.flatten(),
            file: Some(file.to_owned()),
            ..Fields::default()
        };
        if let Allowed::Named(grants) = fields.allowed_tools.clone() {
            fields.allow(&grants);
        }
        fields.grant(&aliases.in_posture(self.grant_tools.unwrap_or_default()));
        fields.deny(&aliases.in_posture(self.denied_tools.unwrap_or_default()));
        fields.rules.read_only = self.read_only == Some(true);
        let is_unclosed = |name: &&Name| name.contains(['(', ')']);
        if let Some(rule) = fields.denied.iter().find(is_unclosed) {
            return Err(Problem::new(
                file,
                None,
                format!("`{rule}` in `denied_tools` is not TOOL(SCOPE); put it in quotes"),
            ));
        }
        Ok(fields)
    }
}

/// The keys that an agent file shares with a posture file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SharedKeys {
    default_budget: Option<BudgetKeys>,
    max_budget: Option<BudgetKeys>,
    output_schema: Option<Spanned<Value>>,
}

impl SharedKeys {
    pub(super) fn apply(self, file: &Path, fields: &mut Fields) -> Result<(), Problem> {
        fields.default_budget = fields.default_budget.or(self.default_budget.unwrap_or_default().into_budget(file)?);
        fields.max_budget = self.max_budget.unwrap_or_default().into_budget(file)?;
        fields.output_schema = self.output_schema.map(|schema| output_schema(file, schema)).transpose()?.flatten();
        Ok(())
    }
}

impl ExampleKeys {
    fn into_example(self) -> Example {
        self.calls.into_iter().flatten().fold(Example::new(self.task.trim(), self.answer.trim()), |example, call| {
            example.call(ToolCall::new(call.name, Value::Object(call.arguments)), call.result.trim())
        })
    }
}

/// A schema in place, the `.json` file that is named, or a registered name.
fn output_schema(file: &Path, given: Spanned<Value>) -> Result<Option<OutputSchema>, Problem> {
    let name = match &given.value {
        Value::Object(_) => return Ok(Some(OutputSchema::Inline(given.value))),
        Value::String(name) => name.trim(),
        _ => return Err(fault(file, &given, "`output_schema` must be a name, a .json file, or a JSON Schema")),
    };
    if !has_extension(Path::new(name), &["json"]) {
        return Ok((!name.is_empty()).then(|| OutputSchema::Named(name.into())));
    }
    schema_in(&file.with_file_name(name)).map(|schema| Some(OutputSchema::Inline(schema)))
}

impl ModelKeys {
    fn name(&self, file: &Path) -> Result<Option<String>, Problem> {
        let provider = self.provider.as_ref().filter(|provider| !provider.value.trim().is_empty());
        match (provider, trimmed(self.model.clone())) {
            (Some(provider), Some(model)) => Ok(Some(format!("{}:{model}", provider.value.trim()))),
            (Some(provider), None) => Err(fault(file, provider, "`provider` needs a `model` beside it")),
            (None, model) => Ok(model),
        }
    }

    fn settings(&self, file: &Path) -> Result<ModelSettings, Problem> {
        let mut settings = ModelSettings::default();
        settings.context_window = nonzero(self.context_window).map(Into::into);
        if let Some(given) = &self.reasoning_effort {
            let effort =
                given.value.parse().map_err(|error| fault(file, given, &format!("`reasoning_effort`: {error}")));
            settings.reasoning_effort = Some(effort?);
        }
        if let Some(given) = &self.top_p {
            settings.top_p = Some(given.value);
            settings.fault().map_or(Ok(()), |why| Err(fault(file, given, why)))?;
        }
        if let Some(given) = &self.stop {
            let texts = if given.value.is_array() { given.value.clone() } else { vec![given.value.clone()].into() };
            let message = "`stop` must be a text or a list of texts; put a number in quotes";
            settings.stop = Vec::deserialize(texts).map_err(|_| fault(file, given, message))?;
            settings.fault().map_or(Ok(()), |why| Err(fault(file, given, why)))?;
        }
        if let Some(given) = &self.extra_body {
            let message = "`extra_body` must be keys with their values, such as {seed: 7}";
            settings.extra_body = given.value.as_object().cloned().ok_or_else(|| fault(file, given, message))?;
        }
        Ok(settings)
    }

    /// Not a limit, so 0 is a real temperature.
    fn temperature(&self, file: &Path) -> Result<Option<f64>, Problem> {
        match &self.temperature {
            Some(given) if !(0.0..f64::INFINITY).contains(&given.value) => {
                Err(fault(file, given, "`temperature` must be a number from 0 up, such as 0.7"))
            }
            given => Ok(given.as_ref().map(|given| given.value)),
        }
    }
}

impl BudgetKeys {
    fn into_budget(self, file: &Path) -> Result<Budget, Problem> {
        let cost = self.max_cost.map(|cost| {
            cost.value.parse::<Cost>().map_err(|error| fault(file, &cost, &format!("`max_cost`: {error}")))
        });
        let timeout = self.timeout.map(|timeout| {
            let message = "`timeout` must be a time such as 60s or 1m30s, or a number of seconds";
            duration(timeout.value.trim()).ok_or_else(|| fault(file, &timeout, message))
        });
        let mut budget = Budget::new();
        budget.timeout = nonzero(timeout.transpose()?);
        budget.tokens = nonzero(self.max_tokens).map(Into::into);
        budget.cost = nonzero(cost.transpose()?);
        budget.tool_calls = nonzero(self.max_tool_calls);
        budget.delegations = nonzero(self.max_delegations);
        budget.turns = nonzero(self.max_turns);
        Ok(budget)
    }
}

impl<'de> Deserialize<'de> for Tools {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListOrInherit;

        impl<'de> Visitor<'de> for ListOrInherit {
            type Value = Tools;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list such as [read_file, list_dir], or `inherit`")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Tools, E> {
                if word == "inherit" {
                    Ok(Tools::Inherit)
                } else {
                    Err(E::invalid_value(de::Unexpected::Str(word), &self))
                }
            }

            fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<Tools, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(names)).map(Tools::Named)
            }
        }

        deserializer.deserialize_any(ListOrInherit)
    }
}

/// `model: openai:NAME`, as the configuration file has it, or the keys of a model.
fn spec_or_keys<'de, D: Deserializer<'de>>(value: D) -> Result<Option<ModelKeys>, D::Error> {
    struct SpecOrKeys;

    impl<'de> Visitor<'de> for SpecOrKeys {
        type Value = Option<ModelKeys>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("PROVIDER:NAME, or keys such as {model_role: fast}")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_str<E: de::Error>(self, spec: &str) -> Result<Self::Value, E> {
            match spec.contains(':') {
                true => Ok(Some(ModelKeys { model: Some(spec.to_owned()), ..ModelKeys::default() })),
                false => Err(E::invalid_value(de::Unexpected::Str(spec), &self)),
            }
        }

        fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Self::Value, A::Error> {
            ModelKeys::deserialize(de::value::MapAccessDeserializer::new(keys)).map(Some)
        }
    }

    value.deserialize_any(SpecOrKeys)
}

/// Whether `word` says on or off.
pub(super) fn is_on(word: &str) -> Option<bool> {
    match word.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" => Some(true),
        "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// `on` or `off`, with or without quotes.
fn switch<'de, D: Deserializer<'de>>(value: D) -> Result<Option<bool>, D::Error> {
    let word = Option::<String>::deserialize(value)?;
    word.map(|word| is_on(&word).ok_or_else(|| de::Error::custom("expected on or off"))).transpose()
}

fn fault<T>(file: &Path, at: &Spanned<T>, message: &str) -> Problem {
    Problem::new(file, Some(at.referenced.line()), message)
}

/// Whether a block of text ends in a line break depends on the editor, and must not change the version.
fn trimmed(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn nonzero<T: Default + PartialEq>(limit: Option<T>) -> Option<T> {
    limit.filter(|limit| *limit != T::default())
}

fn duration(text: &str) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    }
}

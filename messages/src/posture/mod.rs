//! Postures: named configurations that sessions run under.

mod example;
mod fields;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::example::Example;
pub use self::fields::{Allowed, ChildRoute, Delegates, Fields, OutputSchema};
use crate::model::{ModelSettings, ReasoningEffort};
use crate::{Budget, CapabilitySet, ClosingAnswer, Name, PostureVersion, Tokens, rule, schema};

/// An agent: a prompt, the tools that it may call, the children that it may reach, and its limits.
///
/// As the root of a run it may call every tool and reach every posture that the run holds, unless
/// it names some. As a child it holds only what it names here, or what its child route gives it.
///
/// It serialises only to be read back by this or a later release. That form is not the one of a posture file.
///
/// ```
/// use depute::{AgentDescriptor, Budget, Posture};
///
/// let clerk = Posture::new("clerk").system("Look up one order.").default_budget(Budget::new().tokens(20_000));
/// let lead = Posture::new("lead")
///     .allowed_tools([])
///     .child(AgentDescriptor::new("ask_clerk", "Looks up one order"), clerk, ["track"])
///     .delegates(["writer"]);
/// assert!(lead.named_delegates().eq(["writer"]));
/// ```
#[doc(alias = "Agent")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Posture(Box<Fields>);

/// The name and description under which a model sees a child route.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentDescriptor {
    /// The name of the route, which is the name of the tool.
    pub name: Name,
    /// When to use it.
    pub description: String,
}

impl AgentDescriptor {
    /// Describes a route.
    pub fn new(name: impl AsRef<str>, description: impl Into<String>) -> Self {
        Self { name: name.as_ref().into(), description: description.into() }
    }
}

impl Posture {
    /// A posture with no prompt, that names no tools and no children.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self::from_fields(Fields { name: name.as_ref().into(), ..Fields::default() })
    }

    fn with(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        change(&mut self.0);
        self
    }

    /// Says what it is good for. A parent's model chooses among postures by this.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.with(|fields| fields.description = description.into())
    }

    /// Sets the system prompt.
    pub fn system(self, prompt: impl AsRef<str>) -> Self {
        self.with(|fields| fields.system = prompt.as_ref().into())
    }

    /// Adds an example, which its model sees as earlier turns of the chat.
    pub fn example(self, example: Example) -> Self {
        self.with(|fields| fields.examples.push(example))
    }

    /// Makes it answer in JSON that matches the schema of `T`. See [`output_schema`](Self::output_schema).
    pub fn output<T: JsonSchema>(self) -> Self {
        self.output_schema(schema::of::<T>().to_value())
    }

    /// Makes it answer in JSON that matches this JSON Schema.
    ///
    /// A model whose answer does not is told why, and has two more turns, at the budget's expense.
    /// After that the session ends as an error.
    pub fn output_schema(self, schema: Value) -> Self {
        self.with(|fields| fields.output_schema = Some(OutputSchema::Inline(schema)))
    }

    /// Names the tools that it may call. A parent that lacks one cannot delegate to it.
    ///
    /// A [pattern](CapabilitySet::covers) such as `mcp__files__*` names each registered tool that it covers.
    /// A rule such as `write_file(docs/**)` or `run_command(cargo test:*)` allows only those calls, to its descendants too.
    pub fn allowed_tools(self, tools: impl Into<CapabilitySet>) -> Self {
        self.with(|fields| fields.allow(&tools.into()))
    }

    /// Lets it call whatever its parent may call.
    pub fn inherit_tools(self) -> Self {
        self.with(|fields| (fields.allowed_tools, fields.rules.allowed) = (Allowed::Inherit, Default::default()))
    }

    /// Names tools that it holds only to pass them on to its own children.
    pub fn grant_tools(self, tools: impl Into<CapabilitySet>) -> Self {
        self.with(|fields| fields.grant(&tools.into()))
    }

    /// Names the postures that it reaches through the `delegate` tool.
    pub fn delegates(self, postures: impl Into<CapabilitySet>) -> Self {
        self.with(|fields| fields.delegates = Delegates::Named(postures.into()))
    }

    /// Names the tools, patterns and postures that neither it nor any descendant holds, whatever else they say.
    ///
    /// A rule such as `read_file(.env)` denies only those calls.
    pub fn deny(self, names: impl Into<CapabilitySet>) -> Self {
        self.with(|fields| fields.deny(&names.into()))
    }

    /// Denies it and each descendant any call that could change something (default: no).
    pub fn read_only(self, read_only: bool) -> Self {
        self.with(|fields| fields.rules.read_only = read_only)
    }

    /// Offers `agent` to its model as a tool of its own.
    ///
    /// The child holds `capabilities` and nothing else, so list the routes that it is to use along
    /// with the tools. If it names tools, it may call only those among them.
    pub fn child(self, descriptor: AgentDescriptor, agent: Posture, capabilities: impl Into<CapabilitySet>) -> Self {
        let (capabilities, rules) = rule::split_grants(&capabilities.into());
        let route = ChildRoute { descriptor, posture: *agent.with(|it| it.rules.given = rules).0, capabilities };
        self.with(|fields| fields.children.push(route))
    }

    /// Asks for the model that has this role. If none has, the default model serves.
    pub fn model_role(self, role: impl AsRef<str>) -> Self {
        self.with(|fields| fields.model_role = Some(role.as_ref().into()))
    }

    /// Limits the output of each request (default: 8,192 tokens, or 32,000 for a provider's model that reasons).
    ///
    /// Each request holds this much of the budget, so a lower limit lets more siblings run at once.
    pub fn max_output_tokens(self, tokens: impl Into<Tokens>) -> Self {
        self.with(|fields| fields.max_output_tokens = Some(tokens.into().get()))
    }

    /// Sets the sampling temperature.
    pub fn temperature(self, temperature: f64) -> Self {
        self.with(|fields| fields.temperature = Some(temperature))
    }

    /// Sets how much its model reasons (default: the runtime's setting, or else the model's own).
    pub fn reasoning_effort(self, effort: ReasoningEffort) -> Self {
        self.with(|fields| fields.model_settings.reasoning_effort = Some(effort))
    }

    /// Sets the share of probability that tokens are sampled from, between 0 and 1.
    pub fn top_p(self, top_p: f64) -> Self {
        self.with(|fields| fields.model_settings.top_p = Some(top_p))
    }

    /// Sets the texts at which a reply stops. OpenAI's Responses API has no such setting, and a run there is refused.
    pub fn stop(self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|fields| fields.model_settings.stop = texts.into_iter().map(Into::into).collect())
    }

    /// Adds `field` to the JSON body of each request. An object is merged into the one that is there.
    ///
    /// A run is refused if this would replace what depute relies on, such as the output limit. Journals
    /// store the value, so it is no place for a key.
    pub fn extra_body(self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.with(|fields| _ = fields.model_settings.extra_body.insert(field.into(), value.into()))
    }

    /// States its model's context window. A request whose input is above it is not sent, but is
    /// [compacted](Self::compaction) first. Set it for a server that would cut the prompt in silence.
    pub fn context_window(self, tokens: impl Into<Tokens>) -> Self {
        self.with(|fields| fields.model_settings.context_window = Some(tokens.into()))
    }

    /// Turns compaction on or off: setting long results aside, clearing old ones, and summarising.
    ///
    /// On, it keeps each request within the [working size](Self::working_size). If neither the posture nor the runtime
    /// says, it only rescues a session whose request does not fit the window. Off, such a session ends as `partial`.
    pub fn compaction(self, compaction: bool) -> Self {
        self.with(|fields| fields.long_work.compaction = Some(compaction))
    }

    /// Sets the input that compaction, when it is on, keeps each request within (default: 32,000; at least 2,000).
    pub fn working_size(self, tokens: impl Into<Tokens>) -> Self {
        self.with(|fields| fields.long_work.working_size = Some(tokens.into()))
    }

    /// Sets whether and when it is asked for a closing answer (default: [`ClosingAnswer::On`]).
    pub fn closing_answer(self, closing_answer: ClosingAnswer) -> Self {
        self.with(|fields| fields.long_work.closing_answer = Some(closing_answer))
    }

    /// Sets the limits that apply unless the caller overrides them.
    pub fn default_budget(self, budget: Budget) -> Self {
        self.with(|fields| fields.default_budget = budget)
    }

    /// Sets how far a caller's overrides may go.
    pub fn max_budget(self, budget: Budget) -> Self {
        self.with(|fields| fields.max_budget = budget)
    }

    /// Tightens the depth cap for it and its descendants. The root is at depth 0.
    pub fn max_delegation_depth(self, depth: u32) -> Self {
        self.with(|fields| fields.max_depth = Some(depth))
    }

    /// Gives it the tools to start children in the background, and to wait for, cancel and continue them.
    pub fn background_children(self, background: bool) -> Self {
        self.with(|fields| fields.background_children = background)
    }

    /// With [background children](Self::background_children), also offers it `delegate_send`, to correct one that runs.
    pub fn message_children(self, may_send: bool) -> Self {
        self.with(|fields| fields.message_children = may_send)
    }

    /// Makes it run on a worker of this pool, which must have the same posture.
    ///
    /// It may then name tools that only the workers have. A run holds those as it holds any other.
    pub fn pool(self, pool: impl AsRef<str>) -> Self {
        self.with(|fields| fields.pool = Some(pool.as_ref().into()))
    }

    /// Whether its results may be cached (default: yes).
    pub fn cache(self, cache: bool) -> Self {
        self.with(|fields| fields.uncached = !cache)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A hash of all its fields.
    pub fn version(&self) -> PostureVersion {
        self.0.version()
    }

    /// The file that it was loaded from.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The `provider:model` that its file asks for. A model registered with that as its role serves it.
    pub fn named_model(&self) -> Option<&str> {
        self.0.model.as_deref()
    }

    /// The role that it asks for.
    pub fn named_role(&self) -> Option<&str> {
        self.0.model_role.as_deref()
    }

    /// What it asks of its model.
    pub fn model_settings(&self) -> &ModelSettings {
        &self.0.model_settings
    }

    /// The pool that it runs in.
    pub fn named_pool(&self) -> Option<&str> {
        self.0.pool.as_deref()
    }

    /// The registered schema that its file asks for.
    pub fn named_schema(&self) -> Option<&str> {
        if let Some(OutputSchema::Named(name)) = &self.0.output_schema { Some(name) } else { None }
    }

    /// The tools that it names, to call or to pass on.
    pub fn named_tools(&self) -> impl Iterator<Item = &str> {
        self.0.named_tools().map(AsRef::as_ref)
    }

    /// Whether it runs without those of its [named tools](Self::named_tools) that are not registered, as an
    /// agent file does. Any other posture is refused.
    pub fn tools_are_optional(&self) -> bool {
        self.0.tools_are_optional
    }

    /// The postures that it names as its delegates.
    pub fn named_delegates(&self) -> impl Iterator<Item = &str> {
        let named = if let Delegates::Named(postures) = &self.0.delegates { Some(postures) } else { None };
        named.into_iter().flat_map(CapabilitySet::iter).map(AsRef::as_ref)
    }

    /// The tools, patterns and postures that it [denies](Self::deny).
    pub fn denied(&self) -> impl Iterator<Item = &str> {
        self.0.denied.iter().map(AsRef::as_ref)
    }

    #[doc(hidden)]
    pub fn from_fields(fields: Fields) -> Self {
        Self(Box::new(fields))
    }

    #[doc(hidden)]
    pub fn into_fields(self) -> Fields {
        *self.0
    }
}

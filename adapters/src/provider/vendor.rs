//! The providers that a spec can name.

use depute_messages::text;

use self::Quirk::*;
use super::format::Format::{self, Anthropic, Completions, Gemini, Responses};

/// What the part of a spec before the colon stands for.
pub(super) struct Vendor {
    pub(super) prefix: &'static str,
    pub(super) format: Format,
    /// Its own API, with the trailing slash, as its maker's docs or SDK give it. Or else why there is none.
    pub(super) base_url: Result<&'static str, &'static str>,
    /// The environment variable that holds its key.
    pub(super) key_variable: &'static str,
    /// Whether a model there can still call tools while its answer is held to a schema.
    pub(super) schema_beside_tools: fn(&str) -> bool,
    quirks: &'static [Quirk],
}

/// How a provider differs from others that speak its format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quirk {
    /// It runs on the user's machine.
    NoKey,
    /// Its own clients take a base URL without the `/v1`, so that is what people have at hand.
    BaseWithoutVersion,
    /// `max_completion_tokens` is the field that covers reasoning.
    CompletionLimit,
    /// A turn with calls is refused without `reasoning_content`, even one that another model wrote.
    ReasoningRequired,
    /// A call's id is exactly nine letters and digits.
    NineCharacterIds,
    /// It passes `cache_control` on to Anthropic's models, which cache nothing unasked.
    AskToCacheClaude,
    /// Its `countTokens` takes the fields of a request, and not a request inside a field.
    CountsBareRequest,
    /// It refuses a request without `x-opencode-session`, which names the conversation.
    SessionHeader,
    /// It takes the reasoning effort as `reasoning.effort`, also in Chat Completions.
    NestedEffort,
}

pub(super) const OPENAI: &str = "https://api.openai.com/v1/";

const UNCHECKED: &str = "has an address that could not be checked against its maker's docs";

#[rustfmt::skip]
static VENDORS: &[Vendor] = &[
    Vendor::new("openai", Completions, OPENAI, "OPENAI_API_KEY").schema_beside_tools(|_| true),
    Vendor::new("openai-responses", Responses, OPENAI, "OPENAI_API_KEY").schema_beside_tools(|_| true),
    Vendor::new("anthropic", Anthropic, "https://api.anthropic.com/v1/", "ANTHROPIC_API_KEY")
        .with(&[BaseWithoutVersion]).schema_beside_tools(|_| true),
    Vendor::new("gemini", Gemini, "https://generativelanguage.googleapis.com/v1beta/", "GEMINI_API_KEY")
        .with(&[BaseWithoutVersion]).schema_beside_tools(is_after_gemini_2),
    Vendor::new("openai-chat", Completions, OPENAI, "OPENAI_API_KEY").schema_beside_tools(|_| true),
    Vendor::new("ollama", Completions, "http://localhost:11434/v1/", "OLLAMA_API_KEY").with(&[NoKey, BaseWithoutVersion]),
    Vendor::new("aihubmix", Completions, "https://aihubmix.com/v1/", "AIHUBMIX_API_KEY"),
    Vendor::new("aliyun", Completions, "https://dashscope.aliyuncs.com/compatible-mode/v1/", "ALIYUN_API_KEY")
        .with(&[CompletionLimit]),
    Vendor::without_address("api-route", UNCHECKED, "API_ROUTE_API_KEY"),
    Vendor::new("atlascloud", Completions, "https://api.atlascloud.ai/v1/", "ATLASCLOUD_API_KEY"),
    Vendor::new("baidu", Completions, "https://qianfan.baidubce.com/v2/", "BAIDU_API_KEY"),
    Vendor::new("bedrock", Completions, "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1/", "AWS_BEARER_TOKEN_BEDROCK")
        .with(&[CompletionLimit]),
    Vendor::new("bigmodel", Completions, "https://open.bigmodel.cn/api/paas/v4/", "BIGMODEL_API_KEY"),
    Vendor::without_address("cloudgpu", UNCHECKED, "CLOUDGPU_API_KEY"),
    Vendor::new("cohere", Completions, "https://api.cohere.ai/compatibility/v1/", "COHERE_API_KEY"),
    Vendor::new("deepseek", Completions, "https://api.deepseek.com/v1/", "DEEPSEEK_API_KEY").with(&[ReasoningRequired]),
    Vendor::new("fireworks", Completions, "https://api.fireworks.ai/inference/v1/", "FIREWORKS_API_KEY"),
    Vendor::without_address("github", "was retired on 2026-07-30", "GITHUB_TOKEN"),
    Vendor::new("groq", Completions, "https://api.groq.com/openai/v1/", "GROQ_API_KEY")
        .with(&[CompletionLimit]),
    Vendor::without_address("heabsy", UNCHECKED, "HEABSY_API_KEY"),
    Vendor::new("kimi", Completions, "https://api.moonshot.ai/v1/", "KIMI_API_KEY").with(&[ReasoningRequired]),
    Vendor::new("mimo", Completions, "https://api.xiaomimimo.com/v1/", "MIMO_API_KEY"),
    Vendor::new("minimax", Anthropic, "https://api.minimax.io/anthropic/v1/", "MINIMAX_API_KEY").with(&[BaseWithoutVersion]),
    Vendor::new("mistral", Completions, "https://api.mistral.ai/v1/", "MISTRAL_API_KEY").with(&[NineCharacterIds]),
    Vendor::new("moonshot", Completions, "https://api.moonshot.cn/v1/", "MOONSHOT_API_KEY").with(&[ReasoningRequired]),
    Vendor::new("nebius", Completions, "https://api.tokenfactory.nebius.com/v1/", "NEBIUS_API_KEY"),
    Vendor::new("ollama-cloud", Completions, "https://ollama.com/v1/", "OLLAMA_API_KEY"),
    Vendor::new("omlx", Completions, "http://127.0.0.1:8000/v1/", "OMLX_API_KEY").with(&[NoKey]),
    Vendor::new("opencode-go", Completions, "https://opencode.ai/zen/go/v1/", "OPENCODE_GO_API_KEY").with(&[SessionHeader]),
    Vendor::new("openrouter", Completions, "https://openrouter.ai/api/v1/", "OPENROUTER_API_KEY").with(&[AskToCacheClaude, NestedEffort]),
    Vendor::new("qwen-cloud", Completions, "https://dashscope-intl.aliyuncs.com/compatible-mode/v1/", "QWEN_CLOUD_API_KEY")
        .with(&[CompletionLimit]),
    Vendor::new("requesty", Completions, "https://router.requesty.ai/v1/", "REQUESTY_API_KEY"),
    Vendor::new("runcrate", Completions, "https://api.runcrate.ai/v1/", "RUNCRATE_API_KEY"),
    Vendor::new("together", Completions, "https://api.together.ai/v1/", "TOGETHER_API_KEY"),
    Vendor::new("vertex", Gemini, "https://aiplatform.googleapis.com/v1/publishers/google/", "VERTEX_API_KEY")
        .with(&[CountsBareRequest]).schema_beside_tools(is_after_gemini_2),
    Vendor::new("xai", Responses, "https://api.x.ai/v1/", "XAI_API_KEY"),
    Vendor::new("zai", Completions, "https://api.z.ai/api/paas/v4/", "ZAI_API_KEY"),
];

impl Vendor {
    /// Its name in OpenTelemetry's GenAI conventions, or else its prefix.
    pub(super) fn conventional_name(&self) -> &'static str {
        match self.prefix {
            "openai-responses" | "openai-chat" => "openai",
            "gemini" => "gcp.gemini",
            "vertex" => "gcp.vertex_ai",
            "bedrock" => "aws.bedrock",
            "mistral" => "mistral_ai",
            "xai" => "x_ai",
            other => other,
        }
    }

    const fn new(prefix: &'static str, format: Format, base_url: &'static str, key_variable: &'static str) -> Self {
        Self { prefix, format, base_url: Ok(base_url), key_variable, schema_beside_tools: |_| false, quirks: &[] }
    }

    const fn without_address(prefix: &'static str, why: &'static str, key_variable: &'static str) -> Self {
        Self { base_url: Err(why), ..Self::new(prefix, Completions, "", key_variable) }
    }

    /// The vendor that serves `model` when no base URL is given.
    ///
    /// OpenAI's current models refuse tools beside reasoning in Chat Completions, so `openai:` speaks Responses
    /// there. Its models for search and audio exist only in Chat Completions.
    pub(super) fn at_own_address(&'static self, model: &str) -> &'static Self {
        let speaks_responses = self.prefix == "openai" && !["-search-", "-audio"].iter().any(|it| model.contains(it));
        find("openai-responses").filter(|_| speaks_responses).unwrap_or(self)
    }

    const fn with(self, quirks: &'static [Quirk]) -> Self {
        Self { quirks, ..self }
    }

    const fn schema_beside_tools(self, schema_beside_tools: fn(&str) -> bool) -> Self {
        Self { schema_beside_tools, ..self }
    }

    /// Whether `model` is cached on Anthropic's terms here: only if asked, and at a surcharge.
    pub(super) fn serves_claude(&self, model: &str) -> bool {
        self.prefix == "anthropic" || (self.has(AskToCacheClaude) && model.starts_with("anthropic/"))
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}

fn is_after_gemini_2(model: &str) -> bool {
    model.contains("gemini-") && !model.contains("gemini-2")
}

pub(super) fn find(prefix: &str) -> Option<&'static Vendor> {
    VENDORS.iter().find(|vendor| vendor.prefix == prefix)
}

/// The prefixes, for a message.
pub(super) fn known() -> String {
    text::list(VENDORS.iter().map(|vendor| vendor.prefix))
}

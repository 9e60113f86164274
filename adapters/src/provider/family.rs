//! What a model's name tells of it. A name that is not known here tells nothing.

/// Whether `model` is one of OpenAI's reasoning models.
pub(super) fn is_openai_reasoner(model: &str) -> bool {
    let name = bare(model);
    name.strip_prefix("gpt-").is_some_and(|rest| rest.starts_with(|digit| ('5'..='9').contains(&digit)))
        || ["o1", "o3", "o4", "codex-"].iter().any(|family| name.starts_with(family))
}

/// Whether `model` reasons unasked, and streams none of it or only a summary.
pub(super) fn reasons_unseen(model: &str) -> bool {
    let name = bare(model);
    // An alias with no version, such as `gemini-flash-latest`, stands for a recent model.
    let since = |family, first| name.starts_with(family) && version(&name, family).is_none_or(|it| it >= first);
    is_openai_reasoner(model) || since("gemini-", 2.5) || since("claude-", 5.0) || is_grok_reasoner(model)
}

/// Whether `model` reasons unasked, in view or not.
pub(super) fn reasons(model: &str) -> bool {
    let name = bare(model);
    let families =
        ["gpt-oss", "deepseek-r1", "deepseek-v4", "deepseek-flash", "deepseek-pro", "minimax-m", "magistral", "qwq"];
    let since = |family, first| name.starts_with(family) && version(&name, family).is_some_and(|it| it >= first);
    reasons_unseen(model)
        || families.iter().chain(&["thinking", "reasoner"]).any(|word| name.contains(word))
        || since("glm-", 4.5)
        || since("kimi-k", 2.5)
        || (since("qwen", 3.0) && !["instruct", "coder"].iter().any(|word| name.contains(word)))
}

/// Whether `model` is one of xAI's reasoning models.
pub(super) fn is_grok_reasoner(model: &str) -> bool {
    let name = bare(model);
    let is_recent = name.starts_with("grok-") && version(&name, "grok-").is_none_or(|it| it >= 4.0);
    (is_recent && !name.contains("non-reasoning")) || name.starts_with("grok-3-mini") || name.starts_with("grok-code")
}

/// Whether `model` has its provider search the web, or run other tools, unasked.
pub(super) fn runs_own_tools(model: &str) -> bool {
    let name = bare(model);
    name.contains(":online") || name.contains("-search-") || name.split('-').next() == Some("compound")
}

/// Whether `model` is a Claude that takes adaptive thinking, and does not think unless it is asked to.
pub(super) fn is_claude_that_thinks_if_asked(model: &str) -> bool {
    let name = bare(model);
    name.starts_with("claude-") && ["-4-6", "-4-7", "-4-8"].iter().any(|version| name.contains(version))
}

/// Whether `model` is a Gemini that takes a budget of tokens for thinking, and no level.
pub(super) fn is_gemini_with_budget(model: &str) -> bool {
    bare(model).starts_with("gemini-2")
}

/// Whether `model` at `vendor` refuses a user's message right after a tool's result, as Mistral's do on any server.
pub(super) fn wants_answer_after_result(model: &str, vendor: &str) -> bool {
    vendor == "mistral" || ["stral", "mixtral", "pixtral"].iter().any(|word| bare(model).contains(word))
}

/// Whether `model` is known to take neither images nor PDFs.
pub(super) fn reads_only_text(model: &str) -> bool {
    let families =
        ["gpt-3.5", "gpt-oss", "o1-mini", "o3-mini", "deepseek-chat", "deepseek-reasoner", "deepseek-r1", "qwq"];
    families.iter().any(|family| bare(model).starts_with(family))
}

/// Without a gateway's `maker/`, or the mark of a fine-tuned model.
pub(super) fn bare(model: &str) -> String {
    model.rsplit('/').next().unwrap_or(model).trim_start_matches("ft:").to_lowercase()
}

/// The first number among the words after `family`.
pub(super) fn version(name: &str, family: &str) -> Option<f32> {
    name.strip_prefix(family)?.split(['-', ':', '@']).find_map(|word| word.parse().ok())
}

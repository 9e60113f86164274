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
    is_openai_reasoner(model)
        || since("gemini-", 2.5)
        || since("claude-", 5.0)
        || (since("grok-", 4.0) && !name.contains("non-reasoning"))
        || ["grok-3-mini", "grok-code"].iter().any(|family| name.starts_with(family))
}

/// Without a gateway's `maker/`, or the mark of a fine-tuned model.
fn bare(model: &str) -> String {
    model.rsplit('/').next().unwrap_or(model).trim_start_matches("ft:").to_lowercase()
}

/// The first number among the words after `family`.
fn version(name: &str, family: &str) -> Option<f32> {
    name.strip_prefix(family)?.split(['-', ':', '@']).find_map(|word| word.parse().ok())
}

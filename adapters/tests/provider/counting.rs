//! The count, or the estimate, of a request's input.

use std::sync::Arc;

use depute_adapters::provider::Provider;
use depute_messages::model::{Model, Preamble, Request, TokenCount};
use depute_messages::tool::ToolSpec;
use serde_json::json;

use crate::server::{Server, status};
use crate::session::{request, task};
use crate::strict::{self, COUNTED};

async fn estimate(request: &Request) -> u64 {
    let provider = Provider::builder("openai:m").base_url("http://127.0.0.1:1/v1").api_key("").build().unwrap();
    match provider.count_tokens(request).await {
        Some(TokenCount::Estimate(tokens)) => tokens.get(),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn an_estimate_is_about_a_fifth_over_the_tokenizers_count() {
    let thousand_tokens = " a".repeat(1000);
    assert!((1200..1300).contains(&estimate(&task(&thousand_tokens)).await));
}

#[tokio::test]
async fn the_system_prompt_and_the_tools_are_counted() {
    let text = " a".repeat(1000);
    let tools = vec![Arc::new(ToolSpec::new("t", &text, json!({"description": text})))];
    let preamble = Preamble { system: text.into(), tools, ..Preamble::default() };
    assert!(estimate(&request(preamble, Vec::new())).await > 3600);
}

#[tokio::test]
async fn a_long_run_of_one_character_counts_at_least_a_token_for_four_bytes() {
    for text in [" ".repeat(1 << 20), "語".repeat(10_000), "<|endoftext|>".repeat(100)] {
        assert!(estimate(&task(&text)).await >= text.len() as u64 / 4);
    }
}

#[tokio::test]
async fn the_count_is_the_servers_where_it_has_a_way_to_count() {
    let tools = vec![Arc::new(ToolSpec::new("t", "Does.", json!({})))];
    let preamble = Preamble { system: "Be brief.".into(), tools, temperature: Some(0.5), ..Preamble::default() };
    let request = request(preamble, task("go").messages().to_vec());
    // Only OpenAI says that its count is what it bills.
    let (exact, near) = (TokenCount::Exact(COUNTED.into()), TokenCount::Estimate((COUNTED + 33).into()));
    for (spec, count) in [("anthropic:m", near), ("gemini:m", near), ("vertex:m", near), ("openai-responses:m", exact)]
    {
        let provider = strict::server(spec).await.model(spec);
        assert_eq!(provider.count_tokens(&request).await, Some(count), "{spec}");
        let provider = Server::answering(status(404, &[], "")).await.model(spec);
        assert!(matches!(provider.count_tokens(&request).await, Some(TokenCount::Estimate(_))), "{spec}");
    }
}

#[tokio::test]
async fn an_estimate_allows_for_the_longest_hidden_tool_prompt_on_record() {
    let tools = vec![Arc::new(ToolSpec::new("t", "", json!({})))];
    let with_tool = request(Preamble { tools, ..Preamble::default() }, task("go").messages().to_vec());
    assert!(estimate(&with_tool).await - estimate(&task("go")).await > 611);
}

#[tokio::test]
async fn a_count_has_a_margin_where_the_output_limit_may_be_raised() {
    let provider = strict::server("openai-responses:m").await.model("openai-responses:m");
    for (limit, count) in [(15, TokenCount::Estimate((COUNTED + 33).into())), (16, TokenCount::Exact(COUNTED.into()))] {
        let mut request = task("go");
        request.output_limit = limit;
        assert_eq!(provider.count_tokens(&request).await, Some(count));
    }
}

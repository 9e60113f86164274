//! When a server is asked to enforce the schema of an answer, and in what form.

use std::sync::Arc;

use depute_messages::chat::Message;
use depute_messages::model::Preamble;
use depute_messages::tool::ToolSpec;
use serde_json::{Value, json};

use crate::session::{request, send};
use crate::strict::{self, SPECS};

/// The schema in the request that the server accepted.
async fn enforced(spec: &'static str, schema: Value, has_tools: bool) -> Option<Value> {
    let tools = Vec::from_iter(has_tools.then(|| Arc::new(ToolSpec::new("t", "", json!({})))));
    let preamble = Preamble { tools, output_schema: Some(Arc::new(schema)), ..Preamble::default() };
    let mut server = strict::server(spec).await;
    let _ = send(&server.model(spec), &request(preamble, vec![Message::User("go".into())])).await.unwrap();
    let body = server.bodies().pop().unwrap();
    let places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
    ];
    places.into_iter().find_map(|place| body.pointer(place).cloned())
}

fn object(property: Value) -> Value {
    json!({"type": "object", "properties": {"a": property}, "required": ["a"]})
}

#[tokio::test]
async fn a_schema_is_closed_and_loses_the_rules_that_providers_refuse() {
    let mut closed = object(json!({"type": "integer"}));
    closed["additionalProperties"] = false.into();
    for spec in SPECS {
        let got = enforced(spec, object(json!({"type": "integer", "format": "uint8", "minimum": 0})), false).await;
        // DeepSeek refuses any schema, and is asked again without it.
        assert_eq!(got.as_ref(), (spec != "deepseek:m").then_some(&closed), "{spec}");
    }
}

#[tokio::test]
async fn a_compatible_server_gets_no_schema_beside_tools() {
    for spec in SPECS {
        assert_eq!(enforced(spec, object(json!({"type": "string"})), true).await, None, "{spec}");
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_closed_is_left_to_the_prompt() {
    let map = json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}});
    for schema in [json!({"type": "string"}), object(map), object(json!(true)), object(json!({"$ref": "#"}))] {
        assert_eq!(enforced("anthropic:m", schema.clone(), false).await, None, "{schema}");
    }
}

#[tokio::test]
async fn an_optional_property_is_required_for_openai_only_if_it_may_be_null() {
    let optional = |kind: Value| json!({"type": "object", "properties": {"a": {"type": kind}}});
    let nullable = enforced("openai:gpt-5", optional(json!(["string", "null"])), false).await;
    assert_eq!(nullable.unwrap()["required"], json!(["a"]));
    assert_eq!(enforced("openai:gpt-5", optional(json!("string")), false).await, None);
    assert_eq!(enforced("anthropic:m", optional(json!("string")), false).await.unwrap()["required"], json!([]));
}

#[tokio::test]
async fn properties_keep_the_order_in_which_the_model_is_to_write_them() {
    let schema = r#"{"type": "object", "properties": {"why": {"type": "string"}, "answer": {"type": "string"}}}"#;
    let sent = enforced("anthropic:m", schema.parse().unwrap(), false).await.unwrap();
    assert!(sent["properties"].as_object().unwrap().keys().eq(["why", "answer"]));
}

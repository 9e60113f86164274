//! Images and PDFs in each format, and what is held for them.

use depute_adapters::provider::Provider;
use depute_messages::model::Model;
use depute_messages::output::Status;
use depute_messages::posture::Posture;
use depute_messages::tool::Tool;
use depute_messages::{Attachment, Budget, Caller, Task};
use depute_supervisor::Runtime;
use serde_json::{Value, json};

use crate::strict::{self, SPECS};

fn gif() -> Attachment {
    Attachment::new(b"GIF89a\x40\0\x40\0\0\0\0\0;").unwrap()
}

fn png() -> Attachment {
    Attachment::new(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x04\0\0\0\x04\0\x08\x02\0\0\0IEND").unwrap()
}

fn pdf() -> Attachment {
    Attachment::new("%PDF-1.7\n%%EOF").unwrap()
}

/// The place of each object within `value` that is `part`, whatever its `cache_control`.
fn places(value: &Value, part: &Value) -> Vec<String> {
    let within =
        |(key, inner): (String, &Value)| places(inner, part).into_iter().map(move |rest| format!("/{key}{rest}"));
    match value {
        Value::Object(_) if part.as_object().unwrap().iter().all(|(key, inner)| value[key] == *inner) => {
            vec![String::new()]
        }
        Value::Object(fields) => fields.iter().map(|(key, inner)| (key.clone(), inner)).flat_map(within).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, inner)| (at.to_string(), inner)).flat_map(within).collect()
        }
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn each_format_takes_them_in_a_task_and_in_or_after_results() {
    let (png, pdf) = (png(), pdf());
    let name = format!("{}.pdf", pdf.handle());
    let image_url = json!({"type": "image_url", "image_url": {"url": png.data_url(), "detail": "high"}});
    let file = json!({"type": "file", "file": {"filename": name, "file_data": pdf.data_url()}});
    let source = |kind, it: &Attachment| json!({"type": kind, "source": {"type": "base64", "media_type": it.media_type(), "data": it.base64()}});
    let inline = |it: &Attachment| json!({"inlineData": {"mimeType": it.media_type(), "data": it.base64()}});
    let expected = [
        (file.clone(), image_url.clone(), ["/messages/4/content/1", "/messages/4/content/3"]),
        (file, image_url.clone(), ["/messages/4/content/1", "/messages/4/content/3"]),
        (
            json!({"type": "document_url", "document_url": pdf.data_url()}),
            image_url,
            ["/messages/5/content/1", "/messages/5/content/3"],
        ),
        (
            json!({"type": "input_file", "filename": name, "file_data": pdf.data_url()}),
            json!({"type": "input_image", "image_url": png.data_url(), "detail": "high"}),
            ["/output/1", "/output/1"],
        ),
        (
            source("document", &pdf),
            source("image", &png),
            ["/messages/2/content/0/content/1", "/messages/2/content/1/content/1"],
        ),
        (inline(&pdf), inline(&png), ["/contents/3/parts/1", "/contents/3/parts/3"]),
    ];
    for (spec, (document, image, ends)) in SPECS.into_iter().zip(expected) {
        let mut server = strict::server(spec).await;
        let look = Tool::with_caller("look", "", async |_: Value, caller: Caller| Ok(caller.attach(self::png())));
        let runtime = Runtime::builder()
            .model(server.model(spec))
            .tool(look)
            .posture(Posture::new("one").allowed_tools(["look"]));
        let run = runtime
            .closing_answer(depute_messages::ClosingAnswer::Off)
            .build()
            .unwrap()
            .run("one", Task::from("go").attach(pdf.clone()));
        let output = run.budget(Budget::new().turns(2)).await.unwrap().output;
        assert_ne!(output.status, Status::Error, "{spec}: {output:?}");
        let body = server.bodies().pop().unwrap();
        let (documents, images) = (places(&body, &document), places(&body, &image));
        assert!(documents.len() == 1 && documents[0].contains("/0/"), "{spec}: {body}");
        assert!(
            images.len() == 2 && images.iter().zip(ends).all(|(place, end)| place.ends_with(end)),
            "{spec}: {images:?}"
        );
    }
}

#[test]
fn a_bound_is_declared_or_by_the_models_rule_or_else_the_worst() {
    let builder = |spec| Provider::builder(spec).api_key("key");
    let bound = |builder: depute_adapters::provider::ProviderBuilder, it| {
        builder.build().unwrap().attachment_bound(&it).map(|it| it.get())
    };
    assert_eq!([png(), pdf()].map(|it| bound(builder("openai:gpt-4o"), it)), [Some(765 + 96), Some(128_000)]);
    assert_eq!([png(), pdf()].map(|it| bound(builder("ollama:unknown"), it)), [Some(48_169), Some(1 << 20)]);
    assert_eq!(
        [png(), pdf()].map(|it| bound(builder("ollama:unknown").image_tokens(600).pdf_tokens(0), it)),
        [Some(696), None]
    );
    assert_eq!(
        [bound(builder("gemini:gemini-3-flash"), gif()), bound(builder("groq:openai/gpt-oss-20b"), png())],
        [None; 2]
    );
}

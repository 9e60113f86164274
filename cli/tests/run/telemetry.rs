//! The OTLP export, as a collector on loopback receives it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

use crate::world::{Ended, Reply, Request, World, delegate, ended};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

struct Collector {
    url: String,
    /// The head and the body of each export, sent on before it is answered.
    exports: Receiver<(String, Vec<u8>)>,
}

impl Collector {
    /// With no `status`, it never answers.
    fn answering(status: Option<u16>) -> Self {
        let (listener, (keep, exports)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = head.collect::<Vec<_>>().join("\n");
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; length.unwrap()];
                reader.read_exact(&mut body).unwrap();
                keep.send((head, body)).unwrap();
                match status {
                    Some(status) => write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n").unwrap(),
                    None => _ = stream.read(&mut [0]),
                }
            }
        });
        Self { url, exports }
    }

    /// The spans so far, and all that was sent as text.
    fn received(&self) -> (Vec<Span>, String) {
        let (mut spans, mut text) = (Vec::new(), String::new());
        for (head, body) in self.exports.try_iter() {
            let export = match head.contains("application/json") {
                true => serde_json::from_slice(&body).unwrap(),
                false => ExportTraceServiceRequest::decode(&*body).unwrap(),
            };
            spans.extend(export.resource_spans.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
            text += &(head + &String::from_utf8_lossy(&body));
        }
        (spans, text)
    }
}

/// Each posture delegates to the next, and the last reads a file.
fn relay(request: &Request) -> Reply {
    Reply::Calls(vec![match request.task() {
        _ if !request.results().is_empty() => return Reply::Text("SECRET answer"),
        "go" => delegate("one", "SECRET 1"),
        "SECRET 1" => delegate("two", "SECRET 2"),
        "SECRET 2" => delegate("three", "SECRET 3"),
        _ => ("read_file", json!({"path": "SECRET.txt"})),
    }])
}

fn run(variables: &[(&str, &str)]) -> Ended {
    let world = World::new(relay);
    for (name, delegates) in [("lead", "one"), ("one", "two"), ("two", "three"), ("three", "")] {
        let posture = format!("system_prompt: SECRET prompt\ndelegates: [{delegates}]\n");
        world.put(&format!("team/{name}.yaml"), &posture);
    }
    world.put("SECRET.txt", "SECRET contents");
    let mut command = world.command("--postures team --posture lead");
    ended(command.env("OPENAI_API_KEY", "SECRET-key").envs(variables.iter().copied()).output(), 0)
}

fn attribute<'a>(span: &'a Span, key: &str) -> Option<&'a Value> {
    span.attributes.iter().find(|it| it.key == key)?.value.as_ref()?.value.as_ref()
}

#[test]
fn a_tree_of_depth_three_arrives_as_one_trace_with_no_prompt_or_key() {
    let collector = Collector::answering(Some(200));
    let stderr = run(&[(ENDPOINT, &collector.url)]).stderr;
    assert!(!stderr.contains("traces"), "{stderr}");
    let (spans, text) = collector.received();
    assert!(text.starts_with("POST /v1/traces ") && text.contains("application/x-protobuf"), "{text}");
    assert!(!text.contains("SECRET") && !text.contains("unknown_service"), "{text}");
    assert_eq!(spans.len(), 4 + 8 + 1);
    assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id));

    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    let parent = |child: &&Span| spans.iter().find(|span| span.span_id == child.parent_span_id);
    let line: Vec<_> = std::iter::successors(Some(named("execute_tool read_file")), parent).collect();
    let agents: Vec<_> = line[1..].iter().map(|span| &span.name).collect();
    assert_eq!(agents, ["invoke_agent three", "invoke_agent two", "invoke_agent one", "invoke_agent lead"]);
    assert!(line.is_sorted_by_key(|span| span.end_time_unix_nano));

    let chat = named("chat scripted");
    assert_eq!(attribute(chat, "gen_ai.provider.name"), Some(&Value::StringValue("openai".to_owned())));
    assert_eq!(attribute(chat, "gen_ai.usage.input_tokens"), Some(&Value::IntValue(40)));
    assert_eq!(attribute(named("invoke_agent lead"), "depute.subtree.tokens"), Some(&Value::IntValue(400)));
}

#[test]
fn the_variables_choose_json_content_headers_a_name_and_a_parent() {
    let collector = Collector::answering(Some(200));
    run(&[
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/spans", collector.url)),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue"),
        ("OTEL_SERVICE_NAME", "nightly"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"),
        ("TRACEPARENT", &format!("00-{}-{}-01", "07".repeat(16), "09".repeat(8))),
    ]);
    let (spans, text) = collector.received();
    for part in ["POST /spans ", "application/json", "x-team: blue", "nightly", "SECRET prompt", "SECRET contents"] {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
    assert!(!text.contains("SECRET-key"));
    let root = spans.iter().find(|span| span.name == "invoke_agent lead").unwrap();
    assert_eq!((&*root.trace_id, &*root.parent_span_id), (&[7; 16][..], &[9; 8][..]));
}

#[test]
fn nothing_is_sent_when_the_export_is_off_or_set_wrongly() {
    let collector = Collector::answering(Some(200));
    let with = |variable, value| run(&[(ENDPOINT, &collector.url), (variable, value)]);
    assert!(!with("OTEL_SDK_DISABLED", "TRUE").stderr.contains("traces"));
    assert!(!with("OTEL_TRACES_EXPORTER", "none").stderr.contains("traces"));
    with("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").assert_says("use http/protobuf or http/json");
    with(ENDPOINT, "no url").assert_says("is no HTTP URL");
    assert_eq!(collector.received().1, "");
}

#[test]
fn a_collector_that_refuses_or_hangs_costs_one_warning() {
    for status in [Some(401), None] {
        let collector = Collector::answering(status);
        let Ended { stdout, stderr } = run(&[(ENDPOINT, &format!("{}/SECRET-path", collector.url))]);
        assert_eq!(stdout, "SECRET answer\n");
        assert_eq!(stderr.matches("warning: cannot export traces to http://127.0.0.1").count(), 1, "{stderr}");
        assert!(!stderr.contains("SECRET-path"), "{stderr}");
    }
}

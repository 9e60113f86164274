//! A server that misbehaves on request. It writes its JSON by hand, so it shares no mistake with the client.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::{env, io, process, thread};

use serde_json::{Value, json};

const TOOLS: [&str; 8] = ["echo", "die", "freeze", "hang", "slow", "fail", "environment", "picture"];

/// Notes `message` in the file `log`, and gives the answer, if there is to be one.
pub(crate) fn answer(message: &Value, log: &Path) -> Option<Value> {
    let mut file = OpenOptions::new().create(true).append(true).open(log).unwrap();
    file.write_all(format!("{message}\n").as_bytes()).unwrap();
    let params = &message["params"];
    let result = match message["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stand-in", "version": "1"},
        }),
        "ping" => json!({}),
        "tools/list" => page(params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap())),
        "tools/call" => call(params["name"].as_str().unwrap(), &params["arguments"])?,
        _ => return None,
    };
    Some(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
}

/// `answer` as it is sent, with an escape that JSON lacks for each `SPOIL`.
pub(crate) fn spoil(answer: &Value) -> String {
    answer.to_string().replace("SPOIL", r"\q")
}

/// Three tools a page.
fn page(number: usize) -> Value {
    let named = env::var("STAND_IN_TOOLS").unwrap_or(TOOLS.join(","));
    if named == "endless" {
        return json!({"tools": [], "nextCursor": "0"});
    }
    let names: Vec<_> = named.split(',').collect();
    let tools = names.iter().skip(number * 3).take(3).map(|&name| {
        let hints = json!({"readOnlyHint": (name != "die").then_some(matches!(name, "echo" | "hang"))});
        json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints})
    });
    let next = (names.len() > (number + 1) * 3).then(|| (number + 1).to_string());
    json!({"tools": tools.collect::<Vec<_>>(), "nextCursor": next})
}

fn call(tool: &str, arguments: &Value) -> Option<Value> {
    let text = match tool {
        "die" => {
            eprintln!("out of luck with {}", env::var("TOKEN").unwrap_or_default());
            process::exit(7)
        }
        "freeze" => loop {
            thread::park()
        },
        "hang" | "slow" => return None,
        "picture" => return Some(json!({"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]})),
        "structured" => return Some(arguments.clone()),
        "fail" => format!("bad token {}", env::var("TOKEN").unwrap_or_default()),
        "environment" => env::vars().map(|(name, value)| format!("{name}={value}\n")).collect(),
        other => format!("{other} {arguments}"),
    };
    Some(json!({"content": [{"type": "text", "text": text}], "isError": tool == "fail"}))
}

/// The test binary runs itself with this name, to be a server. The harness's own lines serve as noise on stdout.
#[test]
#[ignore = "not a test: the server that other tests start"]
fn serve() {
    let Ok(log) = env::var("STAND_IN_LOG") else { return };
    std::fs::write(format!("{log}.pid"), process::id().to_string()).unwrap();
    println!();
    for line in io::stdin().lines() {
        if let Some(answer) = answer(&serde_json::from_str(&line.unwrap()).unwrap(), log.as_ref()) {
            println!("{}", spoil(&answer));
        }
    }
    // Real servers with an open timer or socket do the same.
    while env::var("STAND_IN_STAYS").is_ok() {
        thread::park();
    }
}

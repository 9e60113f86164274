//! The server example, driven over HTTP on loopback.

#[path = "../examples/server/main.rs"]
mod example;

use std::future::pending;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use depute::journal::{Journal, Sqlite};
use depute::testing::ScriptedModel;
use depute::{Reply, Report, Runtime, Status, ToolCall};
use example::service::{Service, Tenant};
use reqwest::{Client, Response, StatusCode};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinHandle;

const ALLOWANCE: u64 = 1_000_000;
const NEVER: Duration = Duration::from_secs(3600);

struct Api(String);

impl Api {
    async fn start(&self, tenant: &str, task: &str) -> Response {
        client().post(format!("{}/tenants/{tenant}/runs", self.0)).body(task.to_owned()).send().await.unwrap()
    }

    async fn balance(&self, tenant: &str) -> Value {
        self.get(&format!("tenants/{tenant}/balance")).await
    }

    async fn get(&self, path: &str) -> Value {
        client().get(format!("{}/{path}", self.0)).send().await.unwrap().json().await.unwrap()
    }
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

/// A service with room for one run. Its lead passes the task to a worker, which holds the task `wait`.
struct Server {
    api: Api,
    bills: mpsc::UnboundedReceiver<Report>,
    waiting: Arc<Notify>,
    release: Arc<Notify>,
    stop: oneshot::Sender<()>,
    served: JoinHandle<std::io::Result<()>>,
    _folder: tempfile::TempDir,
}

async fn server(grace: Duration) -> Server {
    let (waiting, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (waiting.clone(), release.clone());
    let model = ScriptedModel::from_async(move |request| {
        let (waiting, release) = signals.clone();
        async move {
            if (request.posture(), request.task()) == ("worker", "wait") {
                waiting.notify_one();
                release.notified().await;
            }
            Ok(match (request.posture(), request.turn()) {
                ("lead", 0) => Reply::calls([ToolCall::delegate("worker", request.task())]),
                _ => Reply::text("two\nlines"),
            })
        }
    });
    let (sink, bills) = mpsc::unbounded_channel();
    let runtime = Runtime::builder().model(model).max_runs(1).on_finish(move |report| {
        let _ = sink.send(report);
        async {}
    });
    let folder = tempfile::tempdir().unwrap();
    let service = Service::new(runtime, Journal::new(Sqlite::open(folder.path().join("desk.db")).unwrap())).unwrap();
    for (tenant, tokens) in [("acme", ALLOWANCE), ("globex", ALLOWANCE), ("broke", 0)] {
        service.open_account(tenant, tokens).await.unwrap();
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api = Api(format!("http://{}", listener.local_addr().unwrap()));
    let (stop, stopped) = oneshot::channel();
    let stopped = async {
        if stopped.await.is_err() {
            pending().await
        }
    };
    let served = tokio::spawn(service.serve(listener, stopped, grace));
    Server { api, bills, waiting, release, stop, served, _folder: folder }
}

/// The name and data of each event, to the end of the stream.
async fn events(response: Response) -> Vec<(String, Value)> {
    let text = response.text().await.unwrap();
    let events = text.split("\n\n").filter_map(|event| event.strip_prefix("event: ")?.split_once("\ndata: "));
    events.map(|(name, data)| (name.to_owned(), serde_json::from_str(data).unwrap())).collect()
}

async fn report(response: Response) -> Value {
    let (name, report) = events(response).await.pop().unwrap();
    assert_eq!(name, "report");
    report
}

#[tokio::test]
async fn a_run_streams_its_childs_events_and_then_its_report() {
    let server = server(NEVER).await;
    let response = server.api.start("acme", "go").await;
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let id = response.headers()["x-run-id"].to_str().unwrap().to_owned();

    let mut events = events(response).await;
    let (_, report) = events.pop().unwrap();
    assert_eq!((&report["run_id"], &report["output"]["Result"]), (&id.into(), &"two\nlines".into()));
    let of_child: Vec<_> = events.iter().filter(|(_, data)| data["causation"]["depth"] == 1).map(|e| &e.0).collect();
    assert_eq!(of_child, ["delegate.start", "llm.request", "llm.delta", "llm.response", "delegate.complete"]);
}

#[tokio::test]
async fn a_run_is_charged_to_its_tenant_alone() {
    let mut server = server(NEVER).await;
    report(server.api.start("acme", "go").await).await;

    let bill = server.bills.recv().await.unwrap();
    assert_eq!(bill.data::<Tenant>().unwrap().0, "acme");
    assert!(bill.usage.tokens > 0);
    assert_eq!(server.api.balance("acme").await["left"], ALLOWANCE - bill.usage.tokens.get());
    assert_eq!(server.api.balance("globex").await["left"], ALLOWANCE);
}

#[tokio::test]
async fn a_tenant_with_nothing_left_gets_no_request_sent() {
    let report = report(server(NEVER).await.api.start("broke", "go").await).await;
    assert_eq!(report["output"]["Status"], "partial");
    assert_eq!(report["usage"]["requests"], 0);
}

#[tokio::test]
async fn a_bad_request_starts_no_run() {
    let mut server = server(NEVER).await;
    assert_eq!(server.api.start("nobody", "go").await.status(), StatusCode::NOT_FOUND);
    assert_eq!(server.api.start("acme", " ").await.status(), StatusCode::BAD_REQUEST);
    assert!(server.bills.is_empty());
    server.stop.send(()).unwrap();
    assert!(server.bills.recv().await.is_none());
}

#[tokio::test]
async fn hanging_up_cancels_the_run_and_it_is_still_billed() {
    let mut server = server(NEVER).await;
    let response = server.api.start("acme", "wait").await;
    server.waiting.notified().await;
    drop(response);

    let bill = server.bills.recv().await.unwrap();
    assert_eq!(bill.sessions.iter().map(|session| session.status).collect::<Vec<_>>(), [Status::Cancelled; 2]);
    let balance = server.api.balance("acme").await;
    assert_eq!((&balance["spent"], &balance["held"]), (&bill.usage.tokens.get().into(), &0.into()));
}

#[tokio::test]
async fn a_full_server_answers_429_until_a_run_ends() {
    let server = server(NEVER).await;
    let first = server.api.start("acme", "wait").await;
    let refused = server.api.start("globex", "go").await;
    assert_eq!(refused.status(), StatusCode::TOO_MANY_REQUESTS);
    assert!(refused.headers().contains_key("retry-after"));

    server.release.notify_one();
    report(first).await;
    assert_eq!(server.api.start("globex", "go").await.status(), StatusCode::OK);
}

#[tokio::test]
async fn a_draining_server_refuses_new_runs_and_finishes_the_rest() {
    let server = server(NEVER).await;
    let first = server.api.start("acme", "wait").await;
    server.stop.send(()).unwrap();
    assert_eq!(server.api.start("acme", "go").await.status(), StatusCode::SERVICE_UNAVAILABLE);

    server.release.notify_one();
    assert_eq!(report(first).await["output"]["Status"], "success");
    server.served.await.unwrap().unwrap();
    assert_eq!(server.bills.len(), 1);
}

#[tokio::test]
async fn a_run_that_outlasts_the_grace_is_left_for_the_next_process_and_its_client_is_told() {
    let server = server(Duration::ZERO).await;
    let response = server.api.start("acme", "wait").await;
    server.stop.send(()).unwrap();

    assert_eq!(report(response).await["resumable"], true);
    server.served.await.unwrap().unwrap();
    assert!(server.bills.is_empty());
}

/// Cargo gives a test no path to an example, so the tests below start this binary again to be the server.
#[test]
#[ignore = "another test runs it as a process"]
fn example_main() {
    if std::env::var_os("DEPUTE_BE_THE_SERVER").is_some() {
        example::main().unwrap();
    }
}

/// Starts the example as a process, with its journal in `folder`.
async fn process(folder: &tempfile::TempDir) -> (Child, Api) {
    let mut process = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "example_main", "--ignored", "--nocapture"])
        .envs([("DEPUTE_BE_THE_SERVER", "1"), ("PORT", "0"), ("ALLOWANCE", "1000000")])
        .env("JOURNAL", folder.path().join("desk.db"))
        .env_remove("MODEL")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    let api = Api(log.next_line().await.unwrap().unwrap().strip_prefix("listening on ").unwrap().to_owned());
    assert!(api.0.starts_with("http://127.0.0.1:"));
    (process, api)
}

#[tokio::test]
async fn a_refund_is_corrected_and_approved_with_a_restart_before_each() {
    let folder = tempfile::tempdir().unwrap();
    let post = async |api: &Api, path: String, body: Value| {
        client().post(format!("{}/{}", api.0, path.replace('"', ""))).json(&body).send().await.unwrap().status()
    };
    let until = async |api: &Api, path: &str, is_there: fn(&Value) -> bool| {
        for _ in 0..3000 {
            match api.get(path).await {
                value if is_there(&value) => return value,
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        panic!("{path} never came to it")
    };
    let (mut first, api) = process(&folder).await;
    let waiting = report(api.start("acme", "Please refund order 7").await).await;
    let (run, seven) = (waiting["run_id"].as_str().unwrap(), &waiting["waiting"][0]);
    assert_eq!(seven["arguments"], json!({"order": 7}));
    first.kill().await.unwrap();

    let (mut second, api) = process(&folder).await;
    assert_eq!(api.get("inbox").await, waiting["waiting"]);
    let correction = json!({"text": "It is order 9, not 7", "session": seven["session"]});
    assert_eq!(post(&api, format!("runs/{run}/messages"), correction).await, StatusCode::ACCEPTED);
    let nine = until(&api, "inbox", |items| items[0]["arguments"]["order"] == 9).await[0].take();
    second.kill().await.unwrap();

    let (_third, api) = process(&folder).await;
    for (item, status) in [(seven, StatusCode::CONFLICT), (&nine, StatusCode::OK), (&nine, StatusCode::CONFLICT)] {
        assert_eq!(post(&api, format!("inbox/{}/approve", item["id"]), json!({"by": "the manager"})).await, status);
    }
    let report = until(&api, &format!("runs/{run}"), |report| report["resumable"] == false).await;
    let writes = report["writes"].as_array().unwrap().iter().map(|it| json!([it["arguments"], it["outcome"]]));
    assert_eq!(Vec::from_iter(writes), [json!([r#"{"order":9}"#, "done"])]);
    assert_eq!(api.balance("acme").await["left"], ALLOWANCE - report["usage"]["tokens"].as_u64().unwrap());
}

#[cfg(unix)]
#[tokio::test]
async fn on_sigterm_the_process_finishes_its_run_bills_it_and_exits() {
    let folder = tempfile::tempdir().unwrap();
    let (process, api) = process(&folder).await;
    let response = api.start("acme", &"word ".repeat(30)).await;
    let kill = format!("kill -TERM {}", process.id().unwrap());
    assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());

    let report = report(response).await;
    assert_eq!(report["output"]["Status"], "success");
    let output = process.wait_with_output().await.unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches(report["run_id"].as_str().unwrap()).count(), 1);
}

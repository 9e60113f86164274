//! What travels through the server.

use super::model::WRITING;
use super::process::until;
use super::server::Server;
use super::site::{Site, children, succeeds};
use crate::world::ended;

#[test]
#[ignore = "needs nats-server"]
fn a_task_and_a_result_over_the_servers_limit_arrive_whole() {
    for (config, bytes) in [("", 1_200_000), ("max_payload: 4096", 50_000)] {
        let site = Site::new(config);
        let _worker = site.worker("--max-tokens 9000000");
        let report = succeeds(site.parent(&format!("1 {bytes}"), "--max-tokens 9000000"), 1).json();
        assert!(children(&report)[0]["result"] == format!("child0 {}", "x".repeat(bytes)), "{config}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_the_server_has_no_room_for_ends_as_an_error() {
    let site = Site::around(Server::start("jetstream {store_dir: data, max_file_store: 20000}\nmax_payload: 8192"));
    let _worker = site.worker("");
    let report = site.parent("1 50000", "--worker-lease 3s").end(0).json();
    let error = children(&report)[0]["error"].as_str().unwrap();
    assert!(error.contains("the job cannot be sent to a worker") || error.contains("could not be queued"), "{error}");
}

#[test]
#[ignore = "needs nats-server"]
fn frames_that_cannot_be_read_are_logged_and_harm_neither_end() {
    let frames: [(&[u8], _); 4] = [
        (b"\x1b[2J\nerror: hello", "it is not a frame of depute's"),
        (b"DPT\x09\x00", "it is of version 9, and this depute reads version 1"),
        (b"DPT\x01\x00\x03", "it is damaged"),
        (b"DPT\x01\x01\x04gone", "cannot fetch a large frame"),
    ];
    let site = Site::new("");
    let (mut worker, mut tap) = (site.worker(""), site.server.tap("depute.queue.>"));
    let (hold, mut parent) = (worker.hold(WRITING), site.parent("1", ""));
    hold.catch(1);
    tap.hear("DPT");
    let heard = tap.heard();
    let job = heard.split_once("MSG depute.queue.yard.").unwrap().1.split(' ').next().unwrap();
    for (frame, why) in frames {
        for (side, process) in [("worker", &mut worker.process), ("owner", &mut parent)] {
            tap.publish(&format!("depute.job.{job}.{side}"), frame);
            process.hear(why);
        }
    }
    drop(hold);
    succeeds(parent, 1);

    for (number, (frame, why)) in frames[..3].iter().enumerate() {
        tap.publish(&format!("depute.queue.yard.{number}"), frame);
        until("it is refused in the queue too", || worker.process.stderr().matches(why).count() > 1);
    }
    succeeds(site.parent("1", ""), 1);
    let said = worker.drain().stderr;
    assert!(said.contains("warning: refusing a frame; why: it is of version 9") && !said.contains('\x1b'), "{said}");
}

#[test]
#[ignore = "needs nats-server"]
fn a_refused_job_is_logged_also_while_traces_are_exported() {
    let site = Site::new("");
    // The provider has no such path, so the export fails, which costs only a warning.
    let mut worker = site.worker_with("", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &site.world.url)]);
    let mut parent = site.command("run 1 --posture boss --json");
    site.world.put("newer/team/far.yaml", "pool: yard");
    site.world.put("newer/team/boss.yaml", "{}");
    let report = ended(parent.current_dir(site.world.path("newer")).output(), 0).json();
    assert!(children(&report)[0]["error"].as_str().unwrap().contains("refused the job: it has version"), "{report}");
    worker.process.hear("warning: refusing a job; job: ");
    assert!(worker.written().is_empty());
}

#[test]
#[ignore = "needs nats-server"]
fn no_message_holds_a_providers_key() {
    let site = Site::new("max_payload: 8192");
    let (mut tap, _worker) = (site.server.tap(">"), site.worker(""));
    succeeds(site.parent("2 10000", ""), 2);
    tap.publish("last", b"that is all");
    tap.hear("that is all");
    let heard = tap.heard();
    assert!(["child1", "edit_file", "MSG $O.depute."].iter().all(|words| heard.contains(words)));
    assert!(site.world.requests().iter().all(|request| request.key().unwrap().starts_with("unreal")));
    assert!(!heard.contains("unreal"));
}

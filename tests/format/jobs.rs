//! An owner and a worker may be of different releases. These tests pin the JSON that travels inside their frames.

use depute::*;
use depute_messages::remote::{Answer, Down, Frame, Heard, JobId, Note, Question, Side, Transport};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::cast::secs;
use crate::compare::{assert_keeps, fixture};
use crate::observe::{run_id, sent, without_new_ids};
use crate::world::World;

/// The terms that an owner sends for a job with limits and a note.
pub(crate) async fn terms_of_an_owner() -> String {
    let world = World::new();
    world.start_worker();
    let limits = Budget::new().turns(9).timeout(secs(600));
    let run = world.runtime_with_defaults().build().unwrap().run("lead", "send away").id(run_id()).budget(limits);
    run.tell_workers(json!({"tenant": "acme"})).await.unwrap();
    let terms = |frame| if let Frame::Job { terms, .. } = frame { Some(terms) } else { None };
    world.broker.frames().into_iter().find_map(terms).unwrap()
}

/// Plays an owner that gives a worker these `terms` and grants all that it asks. Returns what the worker did.
pub(crate) async fn work_of_a_worker(terms: &str) -> Value {
    let world = World::new();
    world.start_worker();
    let session = serde_json::from_value(terms.parse::<Value>().unwrap()["lineage"][1][0].take()).unwrap();
    let (owner, job) = (world.broker.link(), JobId { run: run_id(), session });
    let mut inbox = owner.listen(job, Side::Owner).await.unwrap();
    owner.offer("gpu", job).await.unwrap();
    let mut notes = Vec::new();
    while !matches!(notes.last(), Some(Note::Done(_))) {
        let reply = match timeout(secs(60), inbox.next()).await.expect("the worker fell silent").unwrap() {
            Heard::Frame(Frame::Hello { worker, stamp }) => Frame::Job { worker, stamp, terms: terms.to_owned() },
            Heard::Frame(Frame::Up(up)) => {
                notes.extend(up.notes.into_iter().skip(notes.len() - up.first as usize));
                let answers = up.questions.into_iter().map(|(number, question)| match question {
                    Question::Lease(worst) => (number, Answer::Leased(worst.output)),
                    _ => (number, Answer::Yes),
                });
                let (acknowledged, answers) = (notes.len() as u64, answers.collect());
                Frame::Down(Down { worker: up.worker, stamp: up.stamp, acknowledged, answers, stop: None })
            }
            _ => continue,
        };
        owner.send(job, Side::Owner, reply).await.unwrap();
    }
    let Some(Note::Done(output)) = notes.pop() else { unreachable!() };
    let mut output: Value = output.parse().unwrap();
    // Times depend on how many frames the two ends exchange, which is no part of the format.
    output.as_object_mut().unwrap().remove("Elapsed");
    let mut requests = sent(&world, &[terms]);
    requests.retain(|request| request["posture"] == "worker" || request["turn"] == 0);
    json!({"output": output, "sent": requests, "ran": *world.writes.lock()})
}

#[tokio::test(start_paused = true)]
async fn a_worker_runs_a_job_from_the_terms_of_the_release() {
    let today = work_of_a_worker(fixture("terms.json").trim_end()).await;
    assert_keeps(&today, &fixture("terms.expected.json").parse().unwrap(), "job");
}

/// A worker of the release refuses terms with a field that it does not know, so here no key may be gained.
#[tokio::test(start_paused = true)]
async fn an_owner_sends_the_terms_that_the_release_sent() {
    let comparable = |terms: &str| {
        let mut terms: Value = without_new_ids(terms, "").parse().unwrap();
        let time_left: std::time::Duration = serde_json::from_value(terms["time_left"].take()).unwrap();
        (terms, time_left.as_secs())
    };
    assert_eq!(comparable(&terms_of_an_owner().await), comparable(&fixture("terms.json")));
}

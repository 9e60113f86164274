//! A run that starts from the host's own history, and a conversation that goes on under another posture.

use depute::*;

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::interrupt;

fn chat() -> [Message; 2] {
    [Message::user("sleep 5"), Message::assistant("Hello.")]
}

#[tokio::test(start_paused = true)]
async fn the_hosts_history_comes_before_the_task_also_after_a_resume_and_is_no_part_of_the_result() {
    let model = play([]);
    let runtime = trio(&model).journal(Disk::default().journal()).build().unwrap();
    let id = interrupt(runtime.run("worker", "And now?").history(chat()), 1).await;
    let report = runtime.resume(id).await.unwrap();
    assert_eq!((&*report.sessions[0].task, &*report.output.result), ("And now?", "sleep 5 done"));
    let whole = [&chat()[..], &[Message::user("And now?")]].concat();
    assert_eq!(model.requests().iter().map(Request::messages).collect::<Vec<_>>(), [&whole, &whole]);
}

#[tokio::test(start_paused = true)]
async fn a_history_that_no_provider_takes_is_refused_before_any_request() {
    let (model, [asked, answered]) = (play([]), chat());
    let runtime = trio(&model).build().unwrap();
    let unanswered = Message::Assistant(Reply::calls([call("read").id("1")]).turn);
    for (history, why) in [
        (vec![answered.clone()], "start with a user's message"),
        (vec![asked.clone(), answered.clone(), answered], "two answers in a row"),
        (vec![asked.clone(), unanswered], "its result next to it"),
        (vec![asked, Message::assistant(" ")], "message 1 of the history"),
    ] {
        assert_says(&runtime.run("worker", "go").history(history).await.unwrap_err().to_string(), why);
    }
    assert_says(&ask(&runtime, "worker", "go").history(chat()).await.unwrap_err().to_string(), "`Runtime::run`");
    assert_says(&runtime.run("worker", "go").posture("mid").await.unwrap_err().to_string(), "`continue_run`");
    assert!(model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_conversation_is_handed_over_only_within_what_its_run_held() {
    let model = play([]);
    let runtime = trio(&model).tool(reader("read").tool()).tool(writer("pay").tool());
    let runtime = runtime.journal(Disk::default().journal()).build().unwrap();
    let first = runtime.run("lead", "hello").capabilities(["worker", "read"]).await.unwrap();
    assert_says(&runtime.continue_run(first.run_id, "more").posture("mid").await.unwrap_err().to_string(), "`mid`");

    let second = runtime.continue_run(first.run_id, "more").posture("worker").await.unwrap();
    assert!(!offered(&model, "worker").contains(&"pay".to_owned()));
    runtime.continue_run(second.run_id, "yet more").await.unwrap();
    let last = model.requests().pop().unwrap();
    assert_eq!((last.posture(), last.messages().len()), ("worker", 5));
}

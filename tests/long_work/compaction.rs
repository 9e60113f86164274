//! A session stays within its working size and its window, and can still get at all that it has seen.

use depute::testing::ScriptedModel;
use depute::*;
use futures_util::StreamExt;

use crate::cast::*;
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn long_research_stays_within_the_working_size_finds_its_first_fact_and_costs_in_proportion() {
    let mut bills = Vec::new();
    for pages in [150, 1500] {
        let model = ScriptedModel::new(move |request| research(request, pages, 5000));
        let runtime = library(&model).compaction(true).working_size(8000).build().unwrap();
        let report = runtime.run("worker", "Read it all.").await.unwrap();
        assert_says(&report.output.result, "the fact of 0 is 3");
        assert!(model.requests().iter().all(|it| size(it) <= 8800 && it.task() == "Read it all."));
        assert_eq!((report.output.status, report.usage.tokens), (Status::Success, model.billed()));
        bills.push(report.usage.tokens.get());
    }
    assert!(bills[1] <= 12 * bills[0], "{bills:?}");
}

#[tokio::test(start_paused = true)]
async fn old_results_are_cleared_seldom_and_each_other_request_only_adds_to_the_last() {
    let model = ScriptedModel::new(|request| research(request, 100, 8000));
    let (run, events) = library(&model).compaction(true).build().unwrap().run("worker", "go").watch().await.unwrap();
    let kinds = events.filter_map(async |event| match event.kind {
        EventKind::SessionCompact { how, .. } => Some(how),
        _ => None,
    });
    let (kinds, requests) = (kinds.collect::<Vec<_>>().await, model.requests());
    assert_says(&run.await.output.result, "the fact of 0 is 3");
    let edits = requests.windows(2).filter(|pair| !pair[1].messages().starts_with(pair[0].messages())).count();
    assert!(kinds == vec![CompactionKind::Cleared; edits] && (5..=8).contains(&edits), "{kinds:?}, {edits}");
}

#[tokio::test(start_paused = true)]
async fn unset_it_changes_nothing_until_the_window_is_full_and_off_it_does_not_even_rescue() {
    for (compaction, status) in [(None, Status::Success), (Some(false), Status::Partial)] {
        let model = within(60_000, |request| research(request, 40, 20_000));
        let runtime = compaction.into_iter().fold(library(&model), RuntimeBuilder::compaction).build().unwrap();
        let (output, requests) = (runtime.run("worker", "go").await.unwrap().output, model.requests());
        assert_eq!((output.status, output.result.contains("fact of 0 is 3")), (status, compaction.is_none()));
        let mut early = requests.iter().take_while(|request| size(request) <= 60_000);
        assert!(early.clone().count() > 10 && early.all(|it| handles_in(it).is_empty() && it.tools().len() == 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stated_window_is_never_passed_even_by_many_results_of_one_turn() {
    let model = ScriptedModel::new(|request| match request.turn() {
        0 => Reply::calls((0..60).map(|number| fetch(number, 9000))),
        _ => research(request, 1, 0),
    });
    let runtime = library(&model).posture(Posture::new("small").inherit_tools().context_window(10_000));
    assert_says(&runtime.build().unwrap().run("small", "go").await.unwrap().output.result, "the fact of 0 is 3");
    assert!(model.requests().iter().all(|request| size(request) <= 10_000));
}

/// Writes once, and then talks at length beside each call.
fn chatter(request: &Request, summary: &str) -> Reply {
    match request.turn() {
        _ if request.purpose() == Purpose::Summary => Reply::text(summary),
        0 => Reply::calls([ToolCall::new("pay", r#"{"order":7}"#)]),
        1..30 => Reply::text("word ".repeat(300)).and_calls([fetch(0, 0)]),
        _ => Reply::text("done"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_comes_from_its_role_and_leaves_the_task_the_hosts_words_and_the_writes() {
    let (model, cheap) = (ScriptedModel::new(|it| chatter(it, "")), ScriptedModel::new(|it| chatter(it, SUMMARY)));
    let runtime = library(&model).tool(writer("pay").tool()).role("compaction", cheap.clone());
    let runtime = runtime.compaction(true).working_size(3000).build().unwrap();
    let history = [Message::user("Never pay twice."), Message::assistant("I won't.")];
    let report = runtime.run("worker", "Refund order 7.").history(history).await.unwrap();
    assert_eq!((&*report.output.result, report.usage.tokens), ("done", model.billed() + cheap.billed()));
    assert!(cheap.requests().len() > 1 && cheap.requests().iter().all(|request| request.tools().len() == 0));
    let last = model.requests().pop().unwrap();
    let [Message::User(host), _, Message::User(task), Message::Assistant(summary), ..] = last.messages() else {
        panic!("{last:?}")
    };
    assert_eq!((&**host, &**task), ("Never pay twice.", "Refund order 7."));
    assert!(summary.text.starts_with(SUMMARY) && summary.text.contains(&report.writes[0].to_string()), "{summary:?}");
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_frees_too_little_ends_the_session_and_one_that_fails_is_asked_for_ever_more_seldom() {
    for (summary, status) in [("long ".repeat(3000), Status::Partial), (String::new(), Status::Success)] {
        let model = ScriptedModel::new(move |request| chatter(request, &summary));
        let runtime = library(&model).tool(writer("pay").tool()).compaction(true).working_size(3000).build().unwrap();
        let output = runtime.run("worker", "go").await.unwrap().output;
        let (expected, asked) =
            (if status == Status::Partial { 1..2 } else { 2..8 }, asked_for(&model, Purpose::Summary).len());
        assert!(output.status == status && expected.contains(&asked), "{asked}: {output:?}");
        assert_eq!(output.error.contains("freed too little"), status == Status::Partial);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_budget_makes_it_compact_sooner() {
    let mut largest = Vec::new();
    for limit in [10_000_000, 400_000] {
        let model = ScriptedModel::new(|request| research(request, 40, 8000));
        let runtime = library(&model).compaction(true).build().unwrap();
        assert_eq!(runtime.run("worker", "go").budget(tokens(limit)).await.unwrap().output.status, Status::Success);
        largest.extend(model.requests().iter().map(size).max());
    }
    assert!(largest[1] < largest[0] * 3 / 4, "{largest:?}");
}

#[tokio::test(start_paused = true)]
async fn a_summary_is_asked_for_with_the_messages_as_they_were_last_sent_so_that_the_cache_has_them() {
    let model = ScriptedModel::new(|request| match request.turn() {
        _ if request.purpose() == Purpose::Summary => Reply::text(SUMMARY),
        turn @ 0..10 => Reply::text("word ".repeat(300)).and_calls([fetch(turn, 500)]),
        _ => Reply::text("done"),
    });
    library(&model).compaction(true).working_size(3000).build().unwrap().run("worker", "go").await.unwrap();
    let requests = model.requests();
    let at = requests.iter().position(|request| request.purpose() == Purpose::Summary).unwrap();
    let (_question, old) = requests[at].messages().split_last().unwrap();
    assert!(old.len() > 4 && requests[at - 1].messages().starts_with(old));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_cleared_keeps_its_id_and_status() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", turn @ 0..10) => Reply::calls([to("worker", &turn.to_string())]),
        ("lead", _) => Reply::text("done"),
        _ => Reply::text(page(request.task().parse().unwrap(), 3000)),
    });
    let runtime = library(&model).compaction(true).working_size(8000).build().unwrap();
    let report = runtime.run("lead", "go").await.unwrap();
    let last = model.requests().pop().unwrap();
    let Message::Tool(first) = &last.messages()[2] else { panic!("{last:?}") };
    let output: Output = serde_json::from_str(&first.content).unwrap();
    assert_eq!((output.session, output.status), (report.sessions[1].id, Status::Success));
    assert!(output.result.len() < 200 && ResultHandle::all_in(&output.result).count() == 1, "{output:?}");
}

#[tokio::test(start_paused = true)]
async fn results_of_one_turn_that_are_too_long_together_each_keep_their_start() {
    let model = ScriptedModel::new(|request| match request.turn() {
        0 => Reply::calls((0..20).map(|number| fetch(number, 9000))),
        _ => Reply::text("done"),
    });
    library(&model).compaction(true).build().unwrap().run("worker", "go").await.unwrap();
    let results = results(&model, "worker");
    assert_eq!(results.len(), 20);
    assert!(results.iter().all(|it| it.starts_with("page ") && (1000..5000).contains(&it.len())), "{results:?}");
}

#[tokio::test(start_paused = true)]
async fn a_task_above_the_working_size_leaves_the_rest_half_of_that_size() {
    let model = ScriptedModel::new(|request| research(request, 30, 1000));
    let runtime = library(&model).compaction(true).working_size(8000).build().unwrap();
    runtime.run("worker", "long ".repeat(8000)).await.unwrap();
    let largest = model.requests().iter().map(size).max().unwrap();
    assert!((13_000..14_500).contains(&largest), "{largest}");
}

#[tokio::test(start_paused = true)]
async fn a_summary_is_asked_for_within_a_full_window_and_loses_results_before_the_models_own_words() {
    for (words, pages, keeps_all) in [(100, 1000, true), (3000, 0, false)] {
        let model = within(5000, move |request| match request.turn() {
            _ if request.purpose() == Purpose::Summary => Reply::text(SUMMARY),
            _ => Reply::text("done"),
        });
        let turn = |number: u32| {
            let call = fetch(number, 0).id(number.to_string());
            let mut result = ToolResult::ok(page(number.into(), pages));
            result.call_id.clone_from(&call.id);
            let said = format!("note {number}. {}", "w".repeat(words + 200));
            [Message::Assistant(Reply::text(said).and_calls([call]).turn), Message::Tool(result)]
        };
        let history = [Message::user("Read.")].into_iter().chain((0..25).flat_map(turn));
        let runtime = library(&model).posture(Posture::new("small").inherit_tools().context_window(5000));
        let output = runtime.build().unwrap().run("small", "go").history(history).await.unwrap().output;
        let [asked] = &asked_for(&model, Purpose::Summary)[..] else { panic!("{:?}", model.requests()) };
        assert_eq!(
            ((0..20).all(|it| text_of(asked).contains(&format!("note {it}."))), &*output.result),
            (keeps_all, "done")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_summariser_gets_none_of_the_postures_settings() {
    let (model, cheap) = (ScriptedModel::new(|it| chatter(it, "")), ScriptedModel::new(|it| chatter(it, SUMMARY)));
    let posture = Posture::new("warm").inherit_tools().temperature(0.9).context_window(3000);
    let runtime = library(&model).tool(writer("pay").tool()).role("compaction", cheap.clone()).posture(posture);
    runtime.compaction(true).build().unwrap().run("warm", "go").await.unwrap();
    let asked = &cheap.requests()[0];
    assert_eq!((asked.temperature(), asked.settings()), (None, &Default::default()));
}

#[tokio::test(start_paused = true)]
async fn a_session_well_past_its_models_window_is_rescued_with_no_refusal_unless_a_hook_may_shorten_the_request() {
    struct Idle;
    impl Hook for Idle {}
    struct Windowed(ScriptedModel);
    impl Model for Windowed {
        fn name(&self) -> &str {
            "windowed"
        }

        fn context_window(&self) -> Option<Tokens> {
            Some(10_000.into())
        }

        async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
            self.0.complete(request, progress).await
        }
    }
    for has_hook in [false, true] {
        let model = ScriptedModel::new(|request| research(request, 12, 8000));
        let runtime = library(&model).model(Windowed(model.clone()));
        let runtime = if has_hook { runtime.hook(Idle) } else { runtime };
        runtime.build().unwrap().run("worker", "go").await.unwrap();
        let largest = model.requests().iter().map(size).max().unwrap();
        // A rescue reckons with five bytes a token, and this model counts four.
        assert!(if has_hook { largest > 20_000 } else { (8000..=12_500).contains(&largest) }, "{largest}");
    }
}

#[test]
fn a_working_size_too_small_to_work_in_is_refused() {
    let (model, posture) = (play([]), Posture::new("tiny").working_size(1999));
    for builder in [trio(&model).working_size(1999), trio(&model).posture(posture)] {
        assert_says(&builder.build().unwrap_err().to_string(), "at least 2000");
    }
}

#[tokio::test(start_paused = true)]
async fn a_summariser_that_is_down_is_not_waited_for() {
    let model = ScriptedModel::new(|request| chatter(request, SUMMARY));
    let down = ScriptedModel::from_async(async |_| Err(ModelError::Unavailable("503".to_owned()))).named("down");
    let runtime = library(&model).tool(writer("pay").tool()).role("compaction", down).patience(secs(300));
    let output = runtime.compaction(true).working_size(3000).build().unwrap().run("worker", "go").await.unwrap().output;
    assert!(output.result == "done" && output.elapsed < secs(10), "{output:?}");
    assert!(!asked_for(&model, Purpose::Summary).is_empty());
}

#[tokio::test(start_paused = true)]
async fn more_writes_than_fit_end_no_session_and_the_newest_are_listed() {
    let model = ScriptedModel::new(|request| match request.turn() {
        _ if request.purpose() == Purpose::Summary => Reply::text(SUMMARY),
        turn @ 0..600 => Reply::calls([ToolCall::new("pay", format!(r#"{{"order":{turn}}}"#))]),
        _ => Reply::text("done"),
    });
    let runtime = library(&model).tool(writer("pay").tool()).compaction(true).working_size(3000).build().unwrap();
    assert_eq!(runtime.run("worker", "go").await.unwrap().output.result, "done");
    let last = text_of(&model.requests().pop().unwrap());
    assert!((400..600).all(|order| last.contains(&format!(":{order}}}"))) && last.contains("my first"), "{last}");
}

#[tokio::test(start_paused = true)]
async fn a_rescued_parent_can_read_the_middle_of_a_long_result() {
    let model = within(20_000, |request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls((0..7).map(|number| to("worker", &number.to_string()))),
        ("lead", _) => research(request, 1, 0),
        _ => Reply::text(page(request.task().parse().unwrap(), 20_000) + &"é".repeat(10_000)),
    });
    assert_says(&library(&model).build().unwrap().run("lead", "go").await.unwrap().output.result, "fact of 0 is 3");
}

#[tokio::test(start_paused = true)]
async fn the_result_of_a_summarised_session_has_no_handle_that_its_model_did_not_write() {
    let model = ScriptedModel::new(|request| chatter(request, SUMMARY));
    let runtime = library(&model).tool(writer("pay").tool()).compaction(true).working_size(3000).build().unwrap();
    let output = runtime.run("worker", "go").budget(Budget::new().turns(12)).await.unwrap().output;
    assert!(output.result.starts_with(SUMMARY) && !output.result.contains("res_"), "{output:?}");
}

#[tokio::test(start_paused = true)]
async fn a_handle_that_only_the_request_for_a_summary_showed_can_be_read_if_the_summary_names_it() {
    let model = within(4000, |request| match (handles_in(request).first(), request.results().last()) {
        (Some(handle), _) if request.purpose() == Purpose::Summary => Reply::text(format!("Page 0 is {handle}.")),
        (Some(_), Some(found)) if !found.starts_with("page") => Reply::text(found),
        (Some(&handle), _) => Reply::calls([search(handle, "fact")]),
        (None, _) => Reply::text("word ".repeat(400)).and_calls([fetch(request.turn(), 500)]),
    });
    let output = library(&model).build().unwrap().run("worker", "go").await.unwrap().output;
    assert_eq!(asked_for(&model, Purpose::Summary).len(), 1);
    assert_says(&output.result, "the fact of 0 is 3");
}

//! A session that reaches a limit says what it found, under the same ceiling.

use std::future::pending;

use depute::testing::ScriptedModel;
use depute::*;

use crate::cast::*;
use crate::world::*;

fn endless() -> ScriptedModel {
    ScriptedModel::new(|request| research(request, u32::MAX, 4000)).priced(Price::per_million(1.0, 1.0))
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_limit_gets_one_closing_answer_with_the_task_and_the_newest_result() {
    let budgets = [
        Budget::new().turns(3),
        Budget::new().tool_calls(3),
        tokens(20_000),
        Budget::new().cost(Cost::from_micros(20_000)),
    ];
    for budget in budgets {
        let model = endless();
        let report =
            library(&model).build().unwrap().delegate(Delegation::new("worker", "Read.").budget(budget)).await.unwrap();
        assert_eq!((report.output.status, &*report.output.result), (Status::Partial, SUMMARY), "{budget:?}");
        assert!(report.usage.tokens == model.billed() && model.billed() <= 20_000);
        let [closing] = &asked_for(&model, Purpose::ClosingAnswer)[..] else { panic!("{budget:?}") };
        assert_eq!((closing.task(), closing.tools().len()), ("Read.", 0));
        assert_says(&text_of(closing), &format!("page {}", report.usage.tool_calls - 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_early_one_is_asked_with_the_whole_transcript_whatever_the_limit() {
    for limit in (10_000..60_000).step_by(1700) {
        let model = endless();
        let runtime = library(&model).closing_answer(ClosingAnswer::Early).build().unwrap();
        let output = runtime.run("worker", "Read.").budget(tokens(limit)).await.unwrap().output;
        assert_eq!((output.status, &*output.result), (Status::Partial, SUMMARY));
        let requests = model.requests();
        let [.., last_turn, closing] = &requests[..] else { unreachable!() };
        assert!(closing.messages().starts_with(last_turn.messages()) && model.billed() <= limit, "{limit}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_fails_hangs_or_calls_leaves_the_ending_as_it_is_with_none() {
    let mut endings = Vec::new();
    for how in ["off", "fail", "down", "hang", "call", "panic"] {
        let model = ScriptedModel::from_async(move |request| async move {
            match (request.purpose(), how) {
                (Purpose::ClosingAnswer, "fail") => Err(ModelError::Rejected("no".to_owned())),
                (Purpose::ClosingAnswer, "down") => Err(ModelError::Unavailable("503".to_owned())),
                (Purpose::ClosingAnswer, "hang") => pending().await,
                (Purpose::ClosingAnswer, "panic") => panic!("the script says so"),
                _ => Ok(Reply::text("Looking.").and_calls([fetch(0, 10)])),
            }
        });
        let runtime = library(&model).patience(secs(300)).closing_answer(if how == "off" {
            ClosingAnswer::Off
        } else {
            ClosingAnswer::On
        });
        let report = runtime.build().unwrap().run("worker", "go").budget(Budget::new().turns(1)).await.unwrap();
        let closings = match how {
            "off" => 0,
            "down" => 3,
            _ => 1,
        };
        assert_eq!(model.requests().len(), 1 + closings);
        endings.push((report.output.status, report.output.result, report.output.error, report.usage.tool_calls));
    }
    assert!(endings.iter().all(|ending| *ending == endings[0]), "{endings:#?}");
}

//! What a posture asks of its model, and the checks of that before a run starts.

use depute::testing::ScriptedModel;
use depute::*;

use crate::cast::*;

/// A model that has this caveat about `top_p`, and wants room if it is to reason.
#[derive(Clone)]
struct Particular(Caveat, ScriptedModel);

impl Model for Particular {
    fn name(&self) -> &str {
        "particular"
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        self.1.complete(request, progress).await
    }

    fn caveats(&self, settings: &ModelSettings) -> Vec<Caveat> {
        Vec::from_iter(settings.top_p.map(|_| self.0.clone()))
    }

    fn default_max_output_tokens(&self, settings: &ModelSettings) -> Option<Tokens> {
        settings.reasoning_effort.map(|_| 30_000.into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_caveat_of_any_reachable_posture_refuses_the_run_by_its_kind() {
    let why = || "it is so".to_owned();
    for (caveat, expected) in [
        (Caveat::Unsupported(why()), [true, true, true]),
        (Caveat::Unbounded(why()), [false, true, true]),
        (Caveat::Overruns(why()), [false, false, true]),
        (Caveat::Adjusted(why()), [false, false, false]),
    ] {
        for ((budget, strict), refused) in
            [(Budget::new(), false), (tokens(2_000_000), false), (Budget::new(), true)].into_iter().zip(expected)
        {
            let model = Particular(caveat.clone(), play([]));
            let postures = [
                Posture::new("lead").delegates(["mid"]),
                Posture::new("mid").delegates(["worker"]),
                Posture::new("worker").top_p(0.5),
                Posture::new("loner").delegates([]),
            ];
            let runtime = team(&model, postures).strict(strict).build().unwrap();
            let error = runtime.run("lead", "go").budget(budget).await.err().map(|error| error.to_string());
            assert_eq!(error.as_ref().is_some_and(|why| why.contains("`worker`: it is so")), refused, "{error:?}");
            assert_eq!(model.1.requests().is_empty(), refused);
            assert!(runtime.run("loner", "go").budget(budget).await.is_ok());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_posture_comes_before_the_runtime_and_that_before_the_model() {
    let model = Particular(Caveat::Adjusted(String::new()), play([]));
    let postures =
        || [Posture::new("plain"), Posture::new("own").max_output_tokens(7000).reasoning_effort(ReasoningEffort::Low)];
    let high = |builder: RuntimeBuilder| builder.reasoning_effort(ReasoningEffort::High);
    for (builder, limit, effort) in [
        (team(&model, postures()), 8192, None),
        (high(team(&model, postures())), 30_000, Some(ReasoningEffort::High)),
        (high(team(&model, postures())).max_output_tokens(500), 500, Some(ReasoningEffort::High)),
    ] {
        let runtime = builder.build().unwrap();
        for (posture, expected) in [("plain", (limit, effort)), ("own", (7000, Some(ReasoningEffort::Low)))] {
            runtime.run(posture, "go").await.unwrap();
            let request = model.1.requests().pop().unwrap();
            assert_eq!((request.max_output_tokens().get(), request.settings().reasoning_effort), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_counted_above_the_stated_window_is_not_sent() {
    let model = play([]);
    let runtime = team(&model, [Posture::new("worker").delegates([]).context_window(1000)]).build().unwrap();
    assert_eq!(runtime.run("worker", "x".repeat(3900)).await.unwrap().output.status, Status::Success);
    let output = runtime.run("worker", "x".repeat(4100)).await.unwrap().output;
    assert_eq!((output.status, model.requests().len()), (Status::Partial, 1));
    assert!(output.error.contains("`context_window` is 1000"), "{}", output.error);
}

#[test]
fn each_setting_changes_the_version_and_none_leaves_it_as_released() {
    let plain = || Posture::new("worker").system("Work.");
    assert_eq!(plain().version().to_string(), "1b02bd612de0e5b3");
    let all = [
        plain(),
        plain().reasoning_effort(ReasoningEffort::Low),
        plain().top_p(0.5),
        plain().stop(["END"]),
        plain().extra_body("seed", 7),
        plain().context_window(1000),
    ];
    assert_eq!(all.iter().map(Posture::version).collect::<std::collections::HashSet<_>>().len(), all.len());
}

#[test]
fn a_setting_out_of_its_range_is_a_build_error() {
    let plain = || Posture::new("worker");
    for posture in [plain().top_p(1.5), plain().top_p(f64::NAN), plain().stop([""]), plain().context_window(0)] {
        assert!(matches!(Runtime::builder().posture(posture).build(), Err(BuildError::BadSetting(_))));
    }
}

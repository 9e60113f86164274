//! The counters and gauges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use depute::*;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::cast::*;
use crate::spans::crash_once;
use crate::subscriber::install;

/// Each series, under its name and the values of its labels.
#[derive(Default)]
struct Series(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Series {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let name = key.labels().fold(key.name().to_owned(), |name, label| format!("{name} {}", label.value()));
        self.0.lock().entry(name).or_default().clone()
    }

    fn count(&self, name: &str) -> u64 {
        self.0.lock().get(name).map_or(0, |cell| cell.load(SeqCst))
    }

    /// The gauges that are not at zero.
    fn live(&self) -> Vec<String> {
        let gauge = |(name, cell): (&String, &Arc<AtomicU64>)| {
            let (name, level) = (name.strip_prefix("depute_live_")?, f64::from_bits(cell.load(SeqCst)));
            (level != 0.0).then(|| format!("{name}: {level}"))
        };
        self.0.lock().iter().filter_map(gauge).collect()
    }
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[tokio::test(start_paused = true)]
async fn counters_agree_with_the_report() {
    install();
    let series = Series::default();
    let _recording = metrics::set_default_local_recorder(&series);
    let calls = vec![to("worker", "go"), to("worker", "fail"), to("nobody", "go"), call("read")];
    let model = play([("lead", calls)]).priced(Price::per_million(1.0, 2.0));
    let runtime = trio(&model).tool(reader("read").tool()).build().unwrap();
    let report = runtime.run("lead", "go").inject_faults(crash_once()).await.unwrap();

    let tokens = series.count("depute_tokens_total input") + series.count("depute_tokens_total output");
    assert_eq!(tokens, report.usage.tokens.get());
    for (name, count) in [
        ("depute_cost_microdollars_total", report.usage.cost.micros()),
        ("depute_runs_total success", 1),
        ("depute_sessions_total success", 2),
        ("depute_sessions_total error", 1),
        ("depute_requests_total ok", 3),
        ("depute_requests_total error", 1),
        ("depute_tool_calls_total ok", 1),
        ("depute_restarts_total", 1),
        ("depute_denials_total", 1),
        ("depute_waits_total budget", 0),
    ] {
        assert_eq!(series.count(name), count, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn gauges_show_what_waits_and_return_to_zero_when_a_run_is_dropped() {
    install();
    let series = Series::default();
    let _recording = metrics::set_default_local_recorder(&series);
    let runtime = trio(&play([])).max_concurrency(1).build().unwrap();
    // The budget has room for two holds, and there is one permit.
    let delegations = [(); 3].map(|()| Delegation::new("worker", "hang"));
    let run = runtime.delegate_all(delegations).budget(tokens(20_000)).start().await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(series.live(), ["requests: 1", "runs: 1", "sessions: 3", "waits budget: 1", "waits permit: 1"]);

    let _handle = run.handle();
    drop(run);
    sleep(secs(1)).await;
    assert_eq!(series.live(), [""; 0]);
    assert_eq!(series.count("depute_runs_total cancelled"), 1);
    assert_eq!(series.count("depute_requests_total cancelled"), 1);
    assert!(series.count("depute_tokens_total estimated") > 0);
}

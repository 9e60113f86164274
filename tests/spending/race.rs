//! Two hundred children with images and tools that spend and delegate, under faults and crashes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use depute::testing::Fault;
use depute::*;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::cast::*;
use crate::disk::Disk;
use crate::files::*;

const IMAGE: u64 = 5000;
const CHILD_LIMIT: u64 = 40_000;
/// The price of a token, of a call of `fetch`, and the most of one of `search`, in millionths of a dollar.
const MICROS: (u64, u64, u64) = (1, 3000, 9000);

/// What the outside world has charged, as soon as it was asked, whatever then became of the answer.
#[derive(Clone)]
struct Outside {
    dice: Arc<Mutex<fastrand::Rng>>,
    /// Tokens and money, by session.
    charged: Arc<Mutex<HashMap<SessionId, (u64, u64)>>>,
}

impl Outside {
    fn roll(&self, sides: u64) -> u64 {
        self.dice.lock().u64(..sides)
    }

    async fn charge(&self, session: SessionId, tokens: u64, micros: u64) {
        self.charged
            .lock()
            .entry(session)
            .and_modify(|it| *it = (it.0 + tokens, it.1 + micros))
            .or_insert((tokens, micros));
        sleep(Duration::from_millis(self.roll(100))).await;
        assert!(self.roll(60) > 0, "the dice say to panic");
    }
}

impl Model for Outside {
    fn name(&self) -> &str {
        "outside"
    }

    fn only_appends(&self) -> bool {
        true
    }

    fn price(&self, _: Tokens) -> Option<Price> {
        Some(Price::per_million(MICROS.0 as f64, MICROS.0 as f64))
    }

    fn attachment_bound(&self, _: &Attachment) -> Option<Tokens> {
        Some(IMAGE.into())
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        if self.roll(20) == 0 {
            return Err(ModelError::Unavailable("503".to_owned()));
        }
        let input = 10 * request.messages().len() as u64 + IMAGE * request.attachments().count() as u64;
        progress.other(20);
        self.charge(request.session(), input + 20, (input + 20) * MICROS.0).await;
        let reply = match (request.posture(), request.turn()) {
            _ if self.roll(20) == 0 => return Err(ModelError::Interrupted("cut".to_owned())),
            ("mid", 0) => Reply::calls([call("fetch"), call("search"), call("search")]),
            ("mid", 1) => Reply::calls([call("consult"), call("fetch")]),
            _ => Reply::text("done"),
        };
        Ok(reply.usage(TokenUsage::new(input, 20)))
    }
}

fn tools(outside: &Outside) -> [Tool; 3] {
    let fetch = Tool::with_state("fetch", "", outside.clone(), async |_: Value, caller: Caller, outside: Outside| {
        outside.charge(caller.session(), 0, MICROS.1).await;
        Ok(caller.attach(png(outside.roll(4) as u8)))
    });
    let search = Tool::with_state("search", "", outside.clone(), async |_: Value, caller: Caller, outside: Outside| {
        let hold = caller.hold(Funds::new(2000.into(), Cost::from_micros(MICROS.2))).await?;
        let (tokens, micros) = (outside.roll(2001), outside.roll(MICROS.2 + 1));
        outside.charge(caller.session(), tokens, micros).await;
        hold.settle(Funds::new(tokens.into(), Cost::from_micros(micros)));
        Ok("found")
    });
    let consult = Tool::with_caller("consult", "", async |_: Value, caller: Caller| {
        Ok(caller.delegate(Delegation::new("worker", "look").attach(png(9))).await?.result)
    });
    [fetch.price(Cost::from_micros(MICROS.1)), search.read_only(), consult.read_only()]
}

async fn race(seed: u64) -> Report {
    let outside = Outside { dice: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))), charged: Arc::default() };
    let (disk, id) = (Disk::slow(seed), RunId::random());
    let (most_tokens, most_micros) = (500_000 + outside.roll(4_000_000), 500_000 + outside.roll(6_000_000));
    let budget = tokens(most_tokens).cost(Cost::from_micros(most_micros)).delegations(1000);
    let runtime = trio(&outside).tools(tools(&outside)).max_output_tokens(200).journal(disk.journal()).build().unwrap();
    let report = loop {
        disk.fail_after(
            if outside.roll(3) > 0 { outside.roll(150) as usize } else { usize::MAX },
            outside.roll(2) == 0,
        );
        let child = |task: u32| Delegation::new("mid", task.to_string()).attach(png(8)).budget(tokens(CHILD_LIMIT));
        let dice = outside.clone();
        let faults = move |_: &Caller, _| {
            [Fault::KillSession, Fault::InterruptTool, Fault::KillHistory].get(dice.roll(200) as usize).copied()
        };
        let run = runtime.delegate_all((0..200).map(child)).id(id).budget(budget).inject_faults(faults);
        let Ok(mut run) = run.start().await else { continue };
        let report = loop {
            match timeout(Duration::from_millis(200), &mut run).await {
                Ok(report) => break report,
                Err(_) => _ = run.snapshot().get(outside.roll(400) as usize).map(|it| run.cancel_session(it.id)),
            }
        };
        if !report.resumable {
            break report;
        }
    };
    let usage = report.usage;
    assert!(
        usage.tokens <= most_tokens && usage.cost.micros() <= most_micros,
        "seed {seed}: {usage:?} under {budget:?}"
    );
    assert_eq!((usage.overrun_tokens.get(), usage.overrun_cost.micros()), (0, 0));
    let mut subtrees = HashMap::<_, u64>::new();
    for session in &report.sessions {
        let (tokens, micros) = outside.charged.lock().remove(&session.id).unwrap_or_default();
        assert!(session.usage.tokens >= tokens && session.usage.cost.micros() >= micros, "seed {seed}: {session:?}");
        *subtrees.entry(session.parent.unwrap_or(session.id)).or_default() += session.usage.tokens.get();
    }
    assert!(outside.charged.lock().is_empty() && subtrees.values().all(|&tokens| tokens <= CHILD_LIMIT), "seed {seed}");
    report
}

#[tokio::test(start_paused = true)]
async fn no_limit_is_passed_and_all_that_was_charged_is_on_the_bill() {
    let mut seen = Vec::new();
    for seed in 0..std::env::var("DEPUTE_SEEDS").map_or(6, |seeds| seeds.parse().unwrap()) {
        let report = race(seed).await;
        assert!(report.usage.tool_cost.micros() > 0);
        seen.extend(statuses(&report));
    }
    assert!([Status::Success, Status::Partial, Status::Error].iter().all(|status| seen.contains(status)));
}

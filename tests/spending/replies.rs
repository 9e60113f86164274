//! The hook on a model's reply, and the key that a hook on a call has.

use std::sync::Arc;

use depute::testing::ScriptedModel;
use depute::*;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cast::*;
use crate::disk::Disk;

struct Guardrail {
    withholds: bool,
}

impl Hook for Guardrail {
    async fn before_reply(&self, _: &Caller, _: &Request, reply: &mut Reply) -> Result<(), Veto> {
        reply.turn.text = reply.turn.text.replace("SECRET", "…");
        reply.usage = None;
        if reply.turn.text.contains("rude") { Err("it is impolite".into()) } else { Ok(()) }
    }

    fn withholds_stream(&self) -> bool {
        self.withholds
    }
}

#[tokio::test(start_paused = true)]
async fn the_roots_answer_is_rewritten_or_refused_before_anything_stores_it() {
    for (said, result, status) in [("the SECRET", "the …", Status::Success), ("rude SECRET", "", Status::Error)] {
        for withholds in [false, true] {
            let (model, disk) = (ScriptedModel::new(move |_| Reply::text(said)), Disk::default());
            let runtime = trio(&model).hook(Guardrail { withholds }).journal(disk.journal()).build().unwrap();
            let ((run, mut events), mut told) = (runtime.run("worker", "go").watch().await.unwrap(), String::new());
            while let Some(event) = events.next().await {
                told += &json!(event).to_string();
            }
            let report = run.await;
            assert_eq!(
                (&*report.output.result, report.output.status, report.usage.tokens),
                (result, status, model.billed())
            );
            assert!(
                told.contains("SECRET") != withholds
                    && told.contains("llm.withdrawn")
                    && !disk.records().concat().contains("SECRET")
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_closing_answer_passes_it_and_a_cut_reply_is_not_kept_if_it_withholds() {
    let model = ScriptedModel::new(|it| {
        if it.purpose() == Purpose::Turn { Reply::calls([call("x")]) } else { Reply::text("a SECRET") }
    });
    let runtime = trio(&model).hook(Guardrail { withholds: true }).build().unwrap();
    assert_eq!(runtime.run("worker", "go").budget(Budget::new().turns(1)).await.unwrap().output.result, "a …");
    let cut = runtime
        .run("worker", "hang")
        .model(Quirky::streaming(&play([]), "SECRET"))
        .budget(Budget::new().timeout(secs(1)));
    assert_eq!(cut.await.unwrap().output.result, "");
}

struct Keys(Arc<Mutex<Option<String>>>);

impl Hook for Keys {
    async fn before_call(&self, caller: &Caller, _: &mut ToolCall) -> Result<(), Veto> {
        *self.0.lock() = caller.idempotency_key();
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_has_the_key_that_the_tool_will_have() {
    let (model, key) = (play([("worker", vec![call("pay")])]), Arc::default());
    let pay = Tool::with_caller("pay", "", async |_: Value, caller: Caller| Ok(caller.idempotency_key()));
    trio(&model).tool(pay).hook(Keys(Arc::clone(&key))).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!(results(&model, "worker").pop(), *key.lock());
}

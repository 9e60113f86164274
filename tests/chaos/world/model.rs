//! The model. Like a provider, it bills the input once it takes a request, and the output as it streams.

use std::future::pending;

use depute::{
    Finish, Message, Model, ModelError, ModelSettings, Price, Progress, Reply, Request, TokenCount, TokenUsage, Tokens,
    ToolCall,
};
use serde_json::json;

use super::{Finally, Stage, panic_quietly, signature, wait};
use crate::plan::{Call, Rebuff, Step};
use crate::trace::{Sent, Served};

impl Stage {
    fn tokens(&self, bytes: usize) -> u64 {
        bytes.div_ceil(self.0.plan.bytes_a_token) as u64
    }

    fn input(&self, request: &Request) -> u64 {
        let tools = request.declared_tools().map(|tool| tool.description.len() + tool.parameters.to_string().len());
        let messages = request.messages().iter().map(|message| match message {
            Message::User(task) => task.len(),
            Message::Assistant(turn) => turn_bytes(turn),
            Message::Tool(result) => result.content.len(),
            _ => 0,
        });
        self.tokens(tools.chain(messages).sum())
    }

    fn call(&self, request: &Request, call: Call) -> ToolCall {
        match call {
            Call::Tool(index) => ToolCall::new(self.0.plan.uses[index].tool, json!({"use": index})),
            Call::Delegate(index) => {
                let (mut arguments, handles) = (self.delegation(index), self.passed_handles(request));
                if !handles.is_empty() {
                    arguments["context"] = json!({"see": handles});
                }
                ToolCall::new("delegate", arguments)
            }
            Call::Read(choice) => self.read(request, choice),
            Call::Steer(steer) => self.steer(request, steer),
        }
    }

    /// Notes a request, and returns its place in the trace and how often its turn was tried before.
    fn receive(&self, request: &Request, worst: u64) -> (usize, usize) {
        let (span, requests) = (self.0.begin(), &mut self.0.trace.lock().requests);
        let key = |request: &Request| (request.session(), request.turn(), request.purpose());
        let tries = requests.iter().filter(|sent| key(&sent.request) == key(request)).count();
        requests.push(Sent { request: request.clone(), span, worst, billed: 0, outcome: Served::Dropped });
        (requests.len() - 1, tries)
    }
}

fn turn_bytes(turn: &depute::Turn) -> usize {
    turn.text.len() + turn.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
}

impl Model for Stage {
    fn name(&self) -> &str {
        "chaos"
    }

    fn only_appends(&self) -> bool {
        true
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let world = &self.0;
        let turn = world.turn(request);
        let (input, limit) = (self.input(request), request.max_output_tokens().get());
        self.note_handles(request, "");
        let (index, tries) = self.receive(request, input + limit);
        let _end = Finally(|| world.trace.lock().requests[index].span.to = world.now());
        let record = |billed, outcome| {
            let sent = &mut world.trace.lock().requests[index];
            (sent.billed, sent.outcome) = (billed, outcome);
        };
        let fail = |how: &str, billed, outcome| {
            world.note(format!("model {how}"));
            record(billed, outcome);
            how.to_owned()
        };

        if let Some(window) = world.plan.long_work.window.filter(|&window| input > window) {
            fail("Overflow", 0, Served::Overflow);
            return Err(ModelError::ContextFull(format!("prompt is too long: {input} tokens > {window} maximum")));
        }
        let outage = world.plan.outage.contains(&world.now().at).then_some(&Rebuff::Unavailable);
        if let Some(&rebuff) = outage.or(turn.rebuffs.get(tries)) {
            if let Rebuff::Cut = rebuff {
                progress.text(&signature(request.session()));
            }
            wait(turn.latency).await;
            return Err(match rebuff {
                Rebuff::RateLimited(pause) => ModelError::RateLimited(fail("429", 0, Served::Rebuffed(rebuff)), pause),
                Rebuff::Unavailable => ModelError::Unavailable(fail("503", 0, Served::Rebuffed(rebuff))),
                Rebuff::Cut => ModelError::Interrupted(fail("Cut", input + limit, Served::Cut)),
            });
        }
        let opening = signature(request.session());
        let so_far = input + self.tokens(opening.len());
        if !matches!(turn.step, Step::Reject | Step::Empty) {
            progress.text(&opening);
            record(so_far, Served::Dropped);
        }
        wait(turn.latency).await;

        let padded = |bytes| format!("{opening}{}", "x".repeat(bytes));
        let (mut reply, mut outcome) = match &turn.step {
            Step::Calls(calls) => {
                let calls: Vec<_> = calls.iter().map(|&call| self.call(request, call)).collect();
                (Reply::text(padded(world.plan.long_work.chatter)).and_calls(calls.clone()), Served::Calls(calls))
            }
            Step::Answer(padding) => {
                let answer = padded(*padding) + &self.passed_handles(request);
                (Reply::text(&answer), Served::Answer(answer))
            }
            Step::Empty => (Reply::text(""), Served::Empty),
            Step::Ramble => (Reply::text(padded(limit as usize * world.plan.bytes_a_token)), Served::OutputLimit),
            Step::Reject => return Err(ModelError::Rejected(fail("Reject", 0, Served::Failed))),
            Step::Cut => return Err(ModelError::Interrupted(fail("Cut", input + limit, Served::Cut))),
            Step::Panic => {
                fail("Panic", so_far, Served::Failed);
                panic_quietly()
            }
            Step::Hang => {
                world.note("model Hang");
                pending().await
            }
        };
        let wanted = self.tokens(turn_bytes(&reply.turn));
        if wanted >= limit {
            reply.turn.text.truncate(limit as usize * world.plan.bytes_a_token);
            (reply.finish, outcome) = (Finish::Length, Served::OutputLimit);
        }
        if let Served::Answer(answer) = &outcome {
            self.note_handles(request, answer);
        }
        let usage = TokenUsage::new(input, wanted.min(limit));
        record(usage.total().get(), outcome);
        Ok(reply.usage(usage))
    }

    fn default_max_output_tokens(&self, _: &ModelSettings) -> Option<Tokens> {
        Some(self.0.plan.output_limit().into())
    }

    fn can_count_tokens(&self) -> bool {
        self.0.plan.counts
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        self.0.plan.counts.then(|| TokenCount::Exact(self.input(request).into()))
    }

    /// A micro-dollar a token, so that a limit on cost is checked as one on tokens is.
    fn price(&self, _: Tokens) -> Option<Price> {
        Some(Price::per_million(1.0, 1.0))
    }
}

//! What the ledger is asked, and what it answers.

use std::fmt;
use std::future::ready;

use depute_messages::{Balance, Budget, Cost, Funds, Name, Price, SessionId, TokenUsage, Tokens, Usage};
use futures_util::future::BoxFuture;

/// Names one hold. A lower ticket has waited longer.
pub type Ticket = u64;

/// Where a session's spending is booked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payer {
    /// The nearest account along its ancestry. A session with no limits of its own opens none.
    pub(super) account: usize,
    /// How many sessions above it keep a share back.
    pub(super) level: u32,
    /// The session's key among the run's claims.
    pub(super) session: usize,
}

impl Payer {
    /// The root of a run.
    pub const ROOT: Self = Self { account: 0, level: 0, session: 0 };

    /// This payer as a session sees it that is below so many `levels` of sessions, each of which keeps a share back.
    pub fn below(self, levels: u32) -> Self {
        Self { level: self.level + levels, ..self }
    }
}

/// A child, as the ledger knows it.
pub struct Child {
    /// The name of its posture.
    pub posture: Name,
    /// Its own limits.
    pub limits: Budget,
    /// What its subtree spent before a resume, which its ancestors have counted.
    pub spent: Usage,
}

/// The percentage of a limit that a parent keeps back from its children, to answer with.
#[derive(Clone, Copy, Debug)]
pub struct Share(pub u8);

impl Share {
    /// What is kept of `limit` from a session so many levels below its owner. Each level keeps its
    /// share of the rest, so that grandchildren cannot starve the children that wait for them.
    pub(super) fn kept(self, limit: u64, levels: u32) -> u64 {
        let rest = |limit: u64| (u128::from(limit) * u128::from(100 - self.0.min(100)) / 100) as u64;
        limit - (0..levels).fold(limit, |limit, _| rest(limit))
    }

    /// What is [kept](Self::kept) in each dimension.
    pub(super) fn of(self, limits: Amount, levels: u32) -> Amount {
        Amount { tokens: self.kept(limits.tokens, levels), micros: self.kept(limits.micros, levels) }
    }
}

/// The two dimensions that are held before they are spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// Tokens.
    pub tokens: u64,
    /// Micro-dollars.
    pub micros: u64,
}

impl Amount {
    pub(super) const UNLIMITED: Self = Self { tokens: u64::MAX, micros: u64::MAX };

    pub(super) fn limits(limits: &Budget) -> Self {
        Self { tokens: limits.tokens.map_or(u64::MAX, Tokens::get), micros: limits.cost.map_or(u64::MAX, Cost::micros) }
    }

    /// What is left of `balance` once it has paid for all that was settled.
    pub fn left_of(balance: &Balance) -> Self {
        let tokens = balance.tokens_left.map_or(u64::MAX, Tokens::get);
        Self { tokens, micros: balance.cost_left.map_or(u64::MAX, Cost::micros) }
    }

    /// The sum.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), micros: self.micros.saturating_add(other.micros) }
    }

    /// The difference, or zero.
    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_sub(other.tokens), micros: self.micros.saturating_sub(other.micros) }
    }

    /// The lesser in each dimension.
    #[must_use]
    pub fn least(self, other: Self) -> Self {
        Self { tokens: self.tokens.min(other.tokens), micros: self.micros.min(other.micros) }
    }

    pub(super) fn most(self, other: Self) -> Self {
        Self { tokens: self.tokens.max(other.tokens), micros: self.micros.max(other.micros) }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self { tokens: (self.tokens as f64 * factor) as u64, micros: (self.micros as f64 * factor) as u64 }
    }

    /// The dimension in which it does not fit `room`.
    pub(super) fn past(self, room: Self) -> Option<Dimension> {
        let cost = (self.micros > room.micros).then_some(Dimension::Cost);
        (self.tokens > room.tokens).then_some(Dimension::Tokens).or(cost)
    }

    pub(super) fn fits(self, room: Self) -> bool {
        self.least(room) == self
    }
}

impl From<Funds> for Amount {
    fn from(funds: Funds) -> Self {
        Self { tokens: funds.tokens.get(), micros: funds.cost.micros() }
    }
}

impl From<&Usage> for Amount {
    fn from(usage: &Usage) -> Self {
        Funds::new(usage.tokens, usage.cost).into()
    }
}

#[doc(hidden)]
impl From<Amount> for Funds {
    fn from(amount: Amount) -> Self {
        Self::new(amount.tokens.into(), Cost::from_micros(amount.micros))
    }
}

/// Who asks a [`Backer`] for a hold.
#[derive(Clone, Copy, Debug)]
pub struct Spender {
    /// The session.
    pub session: SessionId,
    /// How many sessions above it keep a share back.
    pub level: u32,
    /// What their shares come to, which the hold must leave.
    pub spare: Amount,
}

/// An allowance outside the run, against which each request is held as well.
pub trait Backer: Send + Sync {
    /// Asks for a hold. The ticket is to be settled, whatever becomes of the future.
    fn reserve(&self, want: Want, spender: Spender) -> (Ticket, BoxFuture<'static, Verdict>);

    /// Releases the hold, and books what was `spent`.
    fn settle(&self, ticket: Ticket, spent: Amount);

    /// What it is called in an ending.
    fn name(&self) -> &'static str {
        "the account's allowance"
    }

    /// What it has left beside all that has been settled, as far as that is known without waiting.
    fn left(&self) -> Option<Amount> {
        None
    }

    /// Takes one delegation, if it counts them.
    fn delegate(&self) -> BoxFuture<'_, bool> {
        Box::pin(ready(true))
    }

    /// Takes one tool call, if it counts them.
    fn call_tool(&self) -> BoxFuture<'_, bool> {
        Box::pin(ready(true))
    }
}

/// The worst case of one request.
#[derive(Clone, Copy, Debug)]
pub struct Want {
    /// An upper bound of its input.
    pub input: u64,
    /// Its output limit.
    pub output: u64,
    /// How far the output limit may be clamped.
    pub min_output: u64,
    /// The dearest price that could apply.
    pub price: Option<Price>,
}

/// What a session knows of its request besides the worst case.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hint {
    /// The tokens that its input is likely to be.
    pub input: u64,
    /// Whether it may get a lower output limit, since it would be asked for again if that cut it.
    pub may_lower: bool,
    /// Whether its hold goes on record only once it has one of the runtime's permits.
    pub needs_permit: bool,
}

/// The request in which a parent is to read its children's results.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// Its hold, with the results that have come.
    pub want: Want,
    /// What could be saved of that input for each child that never starts, and for all that have not.
    pub saving: (u64, u64),
    /// The least that its input could be brought to.
    pub least_input: u64,
    /// How many more bytes add a token to the bound of its input.
    pub bytes_a_token: u64,
}

impl Reading {
    pub(super) fn add_result(&mut self, bytes: usize) {
        self.want.input += bytes as u64 / self.bytes_a_token;
        self.saving.1 = self.saving.1.saturating_sub(self.saving.0);
    }

    /// What to keep back for it, of the `room` that may be kept. Rather than keep much, a parent reads less of children that never started.
    pub(super) fn kept(&self, room: Amount) -> Amount {
        let bare = Want { input: self.want.input.saturating_sub(self.saving.1), ..self.want }.amount(self.want.output);
        self.want.amount(self.want.output).least(bare.most(room.times(1.0 / 3.0))).least(room)
    }
}

/// A hold that was granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The output limit.
    pub output: u64,
    /// Why that is less than was asked for.
    pub shortfall: Option<Shortfall>,
    /// Whether the limit was lowered before the posture had given any answer.
    pub(super) is_guess: bool,
    /// What the session's ancestors keep back, to read results.
    pub(super) kept: Amount,
}

/// Why a request has a lower output limit than it asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It is to leave room for other requests. It could have had more.
    Lowered,
    /// The run's budget has no more of this.
    Budget(Dimension),
    /// The allowance behind the run, which has this [name](Backer::name), has no more.
    Backer(&'static str),
}

/// How a request that had a hold ended.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Settlement {
    pub(super) spent: Amount,
    pub(super) outcome: Outcome,
}

/// What became of a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// It got a reply of so many tokens.
    Replied(u64),
    /// Its stream was cut.
    Lost,
    /// It was refused, cancelled or never sent.
    #[default]
    Other,
}

impl Outcome {
    pub(super) fn output(self) -> Option<u64> {
        if let Self::Replied(output) = self { Some(output) } else { None }
    }
}

/// Why a request can never be paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variant tells of its fields")]
pub enum Denial {
    /// What is left of this dimension would pay for at most `max_input`, beside the least output.
    /// It is what is left `of_account`, or else of the run's own budget.
    Exhausted { dimension: Dimension, max_input: u64, of_account: bool },
    /// There is a limit on cost, and the model has no price.
    Unpriced,
    /// The budget actor is dead.
    LedgerLost,
}

impl Denial {
    /// This denial, as the host's account gives it.
    #[must_use]
    pub fn by_account(mut self) -> Self {
        if let Self::Exhausted { of_account, .. } = &mut self {
            *of_account = true;
        }
        self
    }
}

/// One of the limits of a budget that can run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Tokens or cost.
    Spending(Dimension),
    /// Delegations.
    Delegations,
    /// Tool calls.
    ToolCalls,
}

/// What has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// Tokens.
    Tokens,
    /// Money.
    Cost,
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Tokens { "token" } else { "cost" })
    }
}

/// The output limit that was granted.
pub type Verdict = Result<u64, Denial>;

impl Want {
    /// What to hold for it at this output limit.
    pub fn amount(&self, output: u64) -> Amount {
        let usage = TokenUsage::new(self.input, output);
        Amount { tokens: usage.total().get(), micros: self.price.map_or(0, |price| price.of(&usage).micros()) }
    }

    /// The greatest output limit that `room` pays for.
    pub fn clamp(&self, room: Amount) -> Verdict {
        let (input_rate, output_rate) = self.price.as_ref().map(Price::dearest).unwrap_or_default();
        // How many tokens at `rate` the money buys, once `bought` tokens at `paid` are paid for.
        let affordable = |bought: u64, paid: Cost, rate: Cost| {
            let left =
                (u128::from(room.micros) * 1_000_000).checked_sub(u128::from(bought) * u128::from(paid.micros()))?;
            Some(left.checked_div(rate.micros().into()).and_then(|count| count.try_into().ok()).unwrap_or(u64::MAX))
        };
        let by_tokens = room.tokens.checked_sub(self.input);
        let by_cost = affordable(self.input, input_rate, output_rate);
        match by_tokens.min(by_cost) {
            Some(output) if output >= self.min_output => Ok(output.min(self.output)),
            _ => Err(Denial::Exhausted {
                dimension: if by_tokens < Some(self.min_output) { Dimension::Tokens } else { Dimension::Cost },
                max_input: affordable(self.min_output, output_rate, input_rate)
                    .map_or(0, |input| input.min(room.tokens.saturating_sub(self.min_output))),
                of_account: false,
            }),
        }
    }
}

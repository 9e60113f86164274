//! What each live session of a run is likely to need, which is its *claim*, and what each parent keeps back.
//!
//! A claim is an estimate, and only ever makes others wait. The ceiling does not rest on it. No I/O and no clock.

use std::collections::BTreeMap;

use depute_messages::Name;

use super::forecast::Forecast;
use super::terms::{Amount, Child, Payer, Reading, Settlement, Want};

/// No claim is larger, so that sums of claims cannot overflow.
const GREATEST: Amount = Amount { tokens: 1 << 40, micros: 1 << 40 };
/// Until sessions of a posture end, each is taken to need so many times what it has cost. So nobody waits until
/// unfinished work has taken a seventh of the budget.
const CAUTION: f64 = 6.0;
/// The same once somebody has had to wait: then only a few go on, to show what a whole session costs.
const SCARCE_CAUTION: f64 = 24.0;
/// Caution never raises a claim above this part of what is left, so that several go on. One alone might be unlike the rest.
const MOST_CAUTIOUS: f64 = 0.25;
/// A parent keeps back enough to read this much of each result.
const READ_BYTES: usize = 512;

/// The order in which waiting requests are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// Those that have started come first, in the order that they did.
    Started(u64),
    /// Then the children of parents that have started, the deepest first, so that one subtree ends before the next begins.
    New { height: u32, parent: u64, session: usize },
    /// Last are those that have gone on so long that several new sessions could finish on what one of them needs.
    Overlong(u64),
}

/// Whether a session has been heard from lately.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Working,
    /// It claims only what is likely, with no caution.
    Slow,
    /// It claims nothing.
    Stuck,
}

/// What the sessions under one account add up to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Totals {
    pub(super) claimed: Amount,
    /// How many are at work, and so will soon ask, pay or end.
    pub(super) working: u64,
    /// How many are at work, but slow.
    pub(super) slow: u64,
    /// How many have no live children.
    pub(super) leaves: u64,
}

struct Session {
    payer: Payer,
    parent: Option<usize>,
    /// The account that it opened, whose limits are its own.
    own_account: Option<usize>,
    /// Its own limits. It claims no more than they leave.
    limits: Amount,
    /// What was left for it when it last got a hold.
    room: Amount,
    forecast: usize,
    rank: Rank,
    /// How many turns it has paid for.
    turns: usize,
    /// The bill of its subtree, and what of that came after its last turn.
    spent: (Amount, Amount),
    longest_reply: u64,
    /// The likely cost of the request that it has a hold for.
    next: Option<Amount>,
    /// How many of its requests wait. Only a job in a pool has more than one.
    queued: u32,
    children: u32,
    /// Whether a child has started since its last turn, so that it has something to read.
    has_results: bool,
    /// The request in which it is to read its children's results, and the most that it may keep for it.
    reading: Option<Box<(Reading, Amount)>>,
    pace: Pace,
    /// When it was last heard from, by [`Claims::events`].
    heard: u64,
    /// Its part of the totals.
    counted: Totals,
}

/// The live sessions of a run, under the keys that their [`Payer`]s have. The root is the first.
pub(super) struct Claims {
    sessions: Vec<Option<Box<Session>>>,
    /// By the account's index, with the index of the account above it.
    totals: Vec<(Totals, Option<usize>)>,
    forecasts: Vec<Forecast>,
    postures: BTreeMap<(Name, u32), usize>,
    events: u64,
    /// What `events` was at the last [`lapse`](Self::lapse).
    lapsed: u64,
    is_scarce: bool,
    /// Whether so much has been learned that all claims are to be worked out again.
    is_stale: bool,
}

impl Session {
    fn new(payer: Payer, parent: Option<usize>, forecast: usize, rank: Rank) -> Box<Self> {
        let (own_account, turns, spent, longest_reply, next, queued, children, has_results, reading, heard, counted) =
            Default::default();
        let (pace, limits, room) = (Pace::Working, Amount::UNLIMITED, Amount::default());
        Box::new(Self {
            payer,
            parent,
            own_account,
            limits,
            room,
            forecast,
            rank,
            turns,
            spent,
            longest_reply,
            next,
            queued,
            children,
            has_results,
            reading,
            pace,
            heard,
            counted,
        })
    }

    fn kept(&self) -> Amount {
        self.reading.as_deref().map(|(it, most)| it.kept(*most)).unwrap_or_default()
    }
}

impl Claims {
    pub(super) fn new() -> Self {
        let mut root = Session::new(Payer::ROOT, None, 0, Rank::Started(0));
        root.own_account = Some(0);
        let (postures, events, lapsed, is_scarce, is_stale) = Default::default();
        let (sessions, totals, forecasts) = (vec![Some(root)], vec![Default::default()], vec![Forecast::default()]);
        Self { sessions, totals, forecasts, postures, events, lapsed, is_scarce, is_stale }
    }

    /// Adds a child of `parent`, whose spending is booked at `account`.
    pub(super) fn join(&mut self, parent: Payer, account: usize, child: &Child) -> Payer {
        let Child { posture, limits, spent } = child;
        let payer = Payer { account, level: parent.level, session: self.sessions.len() };
        let forecast = *self.postures.entry((posture.clone(), payer.level)).or_insert_with(|| {
            self.forecasts.push(Forecast::default());
            self.forecasts.len() - 1
        });
        let parents_rank = if let Rank::Started(rank) = self.rank(parent) { rank } else { u64::MAX };
        let rank = Rank::New { height: u32::MAX - payer.level, parent: parents_rank, session: payer.session };
        let mut session = Session::new(payer, Some(parent.session), forecast, rank);
        if account != parent.account {
            (session.own_account, session.limits) = (Some(account), Amount::limits(limits));
            self.totals.push((Totals::default(), Some(parent.account)));
        }
        (session.turns, session.spent.0) = (spent.requests as usize, spent.into());
        self.sessions.push(Some(session));
        self.change(parent.session, |parent| parent.children += 1);
        match spent.requests {
            0 => self.change(payer.session, |_| {}),
            _ => self.start(payer, None, Amount::default()),
        }
        payer
    }

    /// Removes a session that has ended with a result of so many bytes.
    pub(super) fn leave(&mut self, payer: Payer, result_bytes: usize) {
        self.count(payer.session, Totals::default());
        let Some(session) = self.sessions[payer.session].take() else { return };
        let forecast = &mut self.forecasts[session.forecast];
        forecast.end(session.turns, session.spent.0, session.longest_reply);
        self.is_stale |= session.turns > 0 && forecast.ended.is_power_of_two();
        session.parent.into_iter().for_each(|parent| {
            self.change(parent, |parent| {
                parent.children -= 1;
                parent
                    .reading
                    .iter_mut()
                    .filter(|_| session.turns > 0 || result_bytes > 0)
                    .for_each(|it| it.0.add_result(result_bytes.min(READ_BYTES)));
            })
        });
    }

    /// Notes that a parent is to keep back what `reading` needs, up to `most`.
    pub(super) fn keep(&mut self, payer: Payer, reading: Reading, most: Amount) {
        self.change(payer.session, |session| session.reading = Some(Box::new((reading, most))));
    }

    /// Notes that a request of the session has joined a queue, or has left one. It claims nothing while it waits.
    pub(super) fn queue(&mut self, payer: Payer, is_queued: bool) {
        self.change(payer.session, |it| it.queued = if is_queued { it.queued + 1 } else { it.queued - 1 });
    }

    /// Notes that the session is at work, with a hold for a request that is `likely` to cost so much of its `room`.
    pub(super) fn start(&mut self, payer: Payer, likely: Option<Amount>, room: Amount) {
        let Some(session) = self.get(payer.session) else { return };
        let (is_new, parent, now) = (matches!(session.rank, Rank::New { .. }), session.parent, self.events + 1);
        self.change(payer.session, |session| {
            (session.next, session.room) = (likely, room);
            session.rank = if is_new { Rank::Started(now) } else { session.rank };
        });
        if let Some(parent) = parent.filter(|_| is_new) {
            self.change(parent, |parent| parent.has_results = true);
        }
    }

    /// Notes how a request of the session ended. Only one that `is_turn` tells what a turn costs.
    pub(super) fn settle(&mut self, payer: Payer, settlement: Settlement, is_turn: bool) {
        let Some(session) = self.sessions[payer.session].as_deref_mut() else { return };
        let (forecast, mut above) = (&mut self.forecasts[session.forecast], session.parent);
        let output = settlement.outcome.output();
        output.into_iter().for_each(|output| forecast.replied(output));
        session.longest_reply = session.longest_reply.max(output.unwrap_or(0));
        let paid = if is_turn { settlement.spent } else { Amount::default() };
        if is_turn {
            forecast.paid(session.turns, std::mem::take(&mut session.spent.1).plus(paid));
            (session.turns, session.has_results) = (session.turns + 1, session.children > 0);
        }
        self.change(payer.session, |session| (session.next, session.spent.0) = (None, session.spent.0.plus(paid)));
        while let Some(ancestor) = above.and_then(|key| self.sessions[key].as_deref_mut()) {
            (ancestor.spent, above) = ((ancestor.spent.0.plus(paid), ancestor.spent.1.plus(paid)), ancestor.parent);
        }
    }

    /// Lowers the claims of up to `count` sessions that have been silent since the last call, the longest silent first.
    /// If there are none, then with `wholly` one that was slow already loses its claim.
    pub(super) fn lapse(&mut self, count: usize, wholly: bool) {
        let since = std::mem::replace(&mut self.lapsed, self.events);
        let mut silent: Vec<_> = self.sessions.iter_mut().flatten().filter(|it| it.heard <= since).collect();
        silent.sort_unstable_by_key(|session| session.heard);
        let (working, rest): (Vec<_>, Vec<_>) = silent.into_iter().partition(|session| session.counted.working > 0);
        if let Some(slow) = rest.into_iter().find(|it| it.counted.slow > 0).filter(|_| wholly && working.is_empty()) {
            slow.pace = Pace::Stuck;
        }
        working.into_iter().take(count).for_each(|session| session.pace = Pace::Slow);
        self.is_stale = true;
    }

    /// Notes that somebody has had to wait for others' claims.
    pub(super) fn note_scarcity(&mut self) {
        self.is_stale |= !std::mem::replace(&mut self.is_scarce, true);
    }

    /// Works all claims out again, if much has been learned since they were.
    pub(super) fn refresh(&mut self) {
        if std::mem::take(&mut self.is_stale) {
            (0..self.sessions.len()).for_each(|key| self.recount(key));
        }
    }

    /// The key that the next session will have.
    pub(super) fn next_key(&self) -> usize {
        self.sessions.len()
    }

    pub(super) fn rank(&self, payer: Payer) -> Rank {
        self.get(payer.session).map_or(Rank::Started(0), |session| session.rank)
    }

    /// The place in a queue of the session's next request.
    pub(super) fn priority(&self, payer: Payer) -> Rank {
        let is_overlong = |it: &Session| self.forecasts[it.forecast].is_overlong(it.turns, it.spent.0);
        match self.rank(payer) {
            Rank::Started(at) if self.get(payer.session).is_some_and(is_overlong) => Rank::Overlong(at),
            rank => rank,
        }
    }

    pub(super) fn forecast(&self, payer: Payer) -> &Forecast {
        &self.forecasts[self.get(payer.session).map_or(0, |session| session.forecast)]
    }

    /// The likely cost of a request for `want`, whose input is likely to be so many tokens.
    pub(super) fn likely(&self, payer: Payer, want: &Want, input: u64) -> Amount {
        Want { input: input.min(want.input), ..*want }.amount(self.forecast(payer).likely_output().min(want.output))
    }

    /// What a session would claim with a hold for a request that is `likely` to cost so much. With no `room`,
    /// that has no caution in it.
    pub(super) fn need(&self, payer: Payer, likely: Amount, room: Amount) -> Amount {
        self.get(payer.session).map_or(likely, |session| self.remaining(session, Some(likely), room))
    }

    /// How many sessions under `account` have no live children.
    pub(super) fn leaves(&self, account: usize) -> u64 {
        self.totals[account].0.leaves
    }

    /// The totals of all the other sessions under `account`. `None` if the account is the session's own.
    pub(super) fn others(&self, payer: Payer, account: usize) -> Option<Totals> {
        let session = self.get(payer.session).filter(|session| session.own_account != Some(account))?;
        Some(self.totals[account].0.replacing(session.counted, Totals::default()))
    }

    /// What the ancestors of a session keep back in `account`, to read their children's results.
    pub(super) fn kept(&self, payer: Payer, account: usize) -> Amount {
        let parent = |session: &&Session| self.get(session.parent?);
        let ancestors = std::iter::successors(self.get(payer.session), parent).skip(1);
        // An account has a higher index than those above it.
        ancestors.take_while(|it| it.payer.account >= account).fold(Amount::default(), |sum, it| sum.plus(it.kept()))
    }

    fn get(&self, key: usize) -> Option<&Session> {
        self.sessions[key].as_deref()
    }

    fn remaining(&self, session: &Session, next: Option<Amount>, room: Amount) -> Amount {
        let caution = if self.is_scarce { SCARCE_CAUTION } else { CAUTION };
        let (likely, cautious) =
            self.forecasts[session.forecast].remaining(session.turns, session.spent.0, next, caution);
        cautious.least(room.times(MOST_CAUTIOUS)).most(likely).least(session.limits.minus(session.spent.0))
    }

    fn change(&mut self, key: usize, change: impl FnOnce(&mut Session)) {
        let Some(session) = self.sessions[key].as_deref_mut() else { return };
        self.events += 1;
        (session.heard, session.pace) = (self.events, Pace::Working);
        change(session);
        self.recount(key);
    }

    fn recount(&mut self, key: usize) {
        let Some(session) = self.get(key) else { return };
        let mut now = Totals { leaves: u64::from(session.children == 0), ..Totals::default() };
        let is_idle = matches!(session.rank, Rank::New { .. }) || (session.queued > 0 && session.next.is_none());
        if session.children > 0 {
            now.claimed = if session.has_results { session.kept() } else { Amount::default() };
        } else if !is_idle && session.pace != Pace::Stuck && session.parent.is_some() {
            let is_working = session.pace == Pace::Working;
            now.claimed =
                self.remaining(session, session.next, if is_working { session.room } else { Amount::default() });
            (now.working, now.slow) = (u64::from(is_working), u64::from(!is_working));
        }
        self.count(key, Totals { claimed: now.claimed.least(GREATEST), ..now });
    }

    /// Makes `now` the session's part of the totals of each account above its own.
    fn count(&mut self, key: usize, now: Totals) {
        let Some(session) = self.sessions[key].as_deref_mut() else { return };
        let before = std::mem::replace(&mut session.counted, now);
        let mut next = session.own_account.map_or(Some(session.payer.account), |own| self.totals[own].1);
        while let Some((totals, above)) = next.map(|account| &mut self.totals[account]) {
            (*totals, next) = (totals.replacing(before, now), *above);
        }
    }
}

impl Totals {
    fn replacing(self, before: Self, now: Self) -> Self {
        Self {
            claimed: self.claimed.minus(before.claimed).plus(now.claimed),
            working: self.working - before.working + now.working,
            slow: self.slow - before.slow + now.slow,
            leaves: self.leaves - before.leaves + now.leaves,
        }
    }
}

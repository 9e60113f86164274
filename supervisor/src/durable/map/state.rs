//! What a map's lines add up to. A running map applies each line as it writes it.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::state::{Record, TreeState};
use depute_messages::inbox::Item;
use depute_messages::output::{Output, Status};
use depute_messages::store::{Store, StoreError};
use depute_messages::{
    Caller, MapCounts, Name, ProblemKind, Problems, Report, ResultHandle, RunId, RunProblem, Usage, Write,
};
use futures_util::TryStreamExt;

use super::line::{Ended, Line, MapResult, MapSpec, REDUCE, is_first_line, pages};
use crate::durable::Summary;

const MAX_WRITES: usize = 1000;

/// Where one item stands. It is all that is kept of one that has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    Open,
    Succeeded { is_acknowledged: bool },
    Failed { is_acknowledged: bool },
}

/// An item that has been taken, and has not ended.
pub(crate) struct Open {
    pub(crate) attempt: u32,
    pub(crate) key: String,
    pub(crate) records: Vec<String>,
}

pub(crate) struct MapState {
    pub(crate) spec: MapSpec,
    /// By index.
    pub(crate) marks: Vec<Mark>,
    pub(crate) open: BTreeMap<u64, Open>,
    /// The latest attempt and digest of each item that has had more than one, and of the reduce step.
    pub(crate) retaken: HashMap<u64, (u32, ResultHandle)>,
    pub(crate) reduced: Option<Output>,
    /// The item that the whole map waits for.
    pub(crate) pause: Option<Item>,
    pub(crate) clock: u64,
    counts: MapCounts,
    /// The bills of the attempts that have ended.
    usage: Usage,
    /// Those within items that succeeded.
    problems: Problems,
    /// Each with the index of its item.
    first_problems: Vec<(u64, RunProblem)>,
    writes: Vec<Write>,
    title: (Name, Name),
    total: Option<u64>,
    pub(crate) closed: Option<(Status, String)>,
}

impl MapState {
    pub(crate) fn new(spec: MapSpec) -> Self {
        let (marks, open, retaken, reduced, pause, clock) = Default::default();
        let (counts, usage, problems, first_problems, writes, title, total, closed) = Default::default();
        Self {
            spec,
            marks,
            open,
            retaken,
            reduced,
            pause,
            clock,
            counts,
            usage,
            problems,
            first_problems,
            writes,
            title,
            total,
            closed,
        }
    }

    /// The state of the stored map `run`, and the number of its records.
    pub(super) async fn read(store: &Arc<dyn Store>, run: RunId) -> Result<(Option<Self>, u64), StoreError> {
        let (mut records, mut count, mut state) = (pin!(pages(store.clone(), run, u64::MAX)), 0, None::<Self>);
        while let Some(json) = records.try_next().await? {
            if count == 0 && !is_first_line(&json) {
                return Err(StoreError::Unreadable(format!("run {run} is no map; give the map another id")));
            }
            count += 1;
            match (&mut state, Line::parse(&json)?) {
                (None, Line::Map(spec)) => state = Some(Self::new(*spec)),
                (state, line) => state.iter_mut().zip([line]).for_each(|(state, line)| state.apply(line)),
            }
        }
        Ok((state, count))
    }

    pub(crate) fn apply(&mut self, line: Line) {
        match line {
            Line::Map(spec) => (self.spec, self.closed, self.pause) = (*spec, None, None),
            Line::Total(total) => self.total = total,
            Line::Titled { posture, task } => self.title = (posture, task),
            Line::Taken { index, attempt, key, digest } => {
                self.open.insert(index, Open { attempt, key, records: Vec::new() });
                self.first_problems.retain(|(of, _)| *of != index);
                self.reduced = None;
                if attempt > 0 || index == REDUCE {
                    self.retaken.insert(index, (attempt, digest));
                }
                match self.marks.get_mut(index as usize) {
                    Some(mark) => {
                        self.counts.failed -=
                            u64::from(matches!(std::mem::replace(mark, Mark::Open), Mark::Failed { .. }))
                    }
                    None if index == REDUCE => self.reduced = None,
                    None => self.marks.push(Mark::Open),
                }
            }
            Line::Facts { index, records } => {
                let records = records.into_iter().map(|json| String::from(Box::<str>::from(json)));
                self.open.entry(index).and_modify(|open| open.records.extend(records));
            }
            Line::Ended(ended) => self.end(*ended),
            Line::Acknowledged(index) => {
                if let Some(Mark::Succeeded { is_acknowledged } | Mark::Failed { is_acknowledged }) =
                    self.marks.get_mut(index as usize)
                {
                    *is_acknowledged = true;
                }
            }
            Line::Paused(item) => self.pause = Some(*item),
            Line::Closed { status, why } => self.closed = Some((status, why)),
            Line::Clock(at) => self.clock = self.clock.max(at),
        }
    }

    fn end(&mut self, Ended { result, problems, mut first_problems, .. }: Ended) {
        let MapResult { index, output, usage, writes, .. } = result;
        self.open.remove(&index);
        self.usage += usage;
        self.writes.extend(writes.into_iter().take(MAX_WRITES - self.writes.len()));
        let is_success = output.status.is_success();
        if is_success {
            for kind in [ProblemKind::Child, ProblemKind::Refusal, ProblemKind::Denial] {
                self.problems.add(kind, problems.of(kind));
            }
        } else {
            let name = if index == REDUCE { "the reduce step".to_owned() } else { format!("item {index}") };
            first_problems = vec![RunProblem::new(ProblemKind::Child, &name, &output.error)];
        }
        for problem in first_problems {
            if problem.is_news(self.first_problems.iter().map(|(_, earlier)| earlier)) {
                self.first_problems.push((index, problem));
            }
        }
        let Some(mark) = self.marks.get_mut(index as usize) else { return self.reduced = Some(output) };
        let is_acknowledged = false;
        *mark = if is_success { Mark::Succeeded { is_acknowledged } } else { Mark::Failed { is_acknowledged } };
        *(if is_success { &mut self.counts.succeeded } else { &mut self.counts.failed }) += 1;
    }

    pub(crate) fn has_title(&self) -> bool {
        !self.title.0.is_empty()
    }

    /// The posture of its first item.
    pub(crate) fn posture(&self) -> Name {
        self.title.0.clone()
    }

    /// Whether each item that was taken has ended. A reduce step that had not got to store anything does not count.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.open.iter().all(|(&index, open)| index == REDUCE && open.records.is_empty())
    }

    pub(crate) fn counts(&self) -> MapCounts {
        let mut counts = self.counts;
        let ended = counts.succeeded + counts.failed;
        counts.left = self.total.map(|total| total.max(self.marks.len() as u64).saturating_sub(ended));
        counts
    }

    /// The whole bill. A request that an open item has in flight counts as its hold.
    pub(crate) fn usage(&self, run: RunId) -> Usage {
        let bill = |open: &Open| Some(fold(run, &open.records).ok()??.sessions[0].total());
        self.usage + self.open.values().filter_map(bill).sum()
    }

    /// The report as of now, for the `host`.
    pub(crate) fn report(&self, host: &Caller) -> Report {
        let (status, error) =
            self.closed.clone().unwrap_or((Status::Cancelled, "it did not get to its end.".to_owned()));
        let (mut output, usage) = (Output::empty(host, Default::default(), status), self.usage(host.run()));
        output.result = self.reduced.as_ref().map(|reduced| reduced.result.clone()).unwrap_or_default();
        (output.error, output.elapsed) = (error, Duration::from_millis(self.clock));
        (output.tokens_used, output.tool_calls_used) = (usage.tokens, usage.tool_calls);
        let mut report = Report::new(host, output, usage);
        (report.resumable, report.items, report.writes) =
            (self.closed.is_none(), Some(self.counts()), self.writes.clone());
        report.first_problems = self.first_problems.iter().map(|(_, problem)| problem.clone()).collect();
        report.problems = self.problems;
        report.problems.add(ProblemKind::Child, self.counts.failed);
        report
    }

    /// Its line in the store's list, with this `report`.
    pub(crate) fn summary(&self, report: &Report) -> Summary {
        let (posture, task) = self.title.clone();
        Summary { posture, task, ..Summary::of(report) }
    }
}

/// The state of the run of an item that has these `records`.
pub(crate) fn fold(run: RunId, records: &[String]) -> Result<Option<TreeState>, StoreError> {
    TreeState::fold(run, records.iter().map(|json| Record::parse(json)))
}

#[cfg(test)]
mod tests {
    use depute_messages::SessionId;

    use super::*;

    #[test]
    fn a_damaged_journal_in_which_an_item_ends_twice_has_no_items_left() {
        let (root, (limits, account, note)) = (SessionId::random(), Default::default());
        let mut state = MapState::new(MapSpec { root, limits, account, note });
        state.apply(Line::Total(Some(1)));
        state.apply(Line::Taken { index: 0, attempt: 0, key: String::new(), digest: ResultHandle::of("") });
        for _ in 0..2 {
            let output = Output::of(root, "clerk".into(), Default::default(), 1, Status::Success);
            let result = MapResult { index: 0, key: String::new(), output, usage: Usage::default(), writes: vec![] };
            state.end(Ended { attempt: 0, result, problems: Problems::default(), first_problems: vec![] });
        }
        assert_eq!(state.counts().left, Some(0));
    }
}

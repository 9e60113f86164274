//! How far a map has got: a bar at a terminal, and elsewhere a line now and then.

use std::time::Duration;

use depute::{Cost, MapProgress};
use tokio::time::{Instant, sleep_until};

use crate::flags::OutputFlags;
use crate::{bill, print, terminal};

const FRAME: Duration = Duration::from_millis(100);
const LINE_EVERY: Duration = Duration::from_secs(10);
const BAR_COLUMNS: usize = 20;

pub(super) struct Progress {
    /// When it is next shown, if ever.
    due: Option<Instant>,
    can_draw: bool,
    /// When this process took the map, and how many items had ended by then.
    start: (Instant, u64),
}

impl Progress {
    pub(super) fn new(first: MapProgress, flags: &OutputFlags) -> Self {
        let (now, can_draw) = (Instant::now(), terminal::can_draw());
        let due = match (flags.quiet, can_draw, flags.json) {
            (false, true, _) => {
                terminal::unpin_on_stop();
                Some(now)
            }
            (false, false, false) => Some(now + LINE_EVERY),
            _ => None,
        };
        Self { due, can_draw, start: (now, first.items.succeeded + first.items.failed) }
    }

    pub(super) async fn due(&self) {
        match self.due {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    pub(super) fn show(&mut self, progress: MapProgress) {
        let (bar, spending) = (self.items(progress), spending(progress));
        match self.can_draw {
            true => {
                let columns = terminal::size().columns.saturating_sub(1);
                terminal::pin(vec![format!("{bar:.columns$}"), format!("{spending:.columns$}")]);
            }
            false => print::note(format_args!("{bar}; {spending}")),
        }
        self.due = Some(Instant::now() + if self.can_draw { FRAME } else { LINE_EVERY });
    }

    fn items(&self, MapProgress { items, .. }: MapProgress) -> String {
        let (ended, mut text) = (items.succeeded + items.failed, bill::items(items));
        let Some(left) = items.left else { return text };
        if self.can_draw {
            let full = (ended * BAR_COLUMNS as u64).checked_div(ended + left).unwrap_or(0) as usize;
            text = format!("[{:BAR_COLUMNS$}] {text}", "#".repeat(full));
        }
        if let Some(millis) =
            scaled(self.start.0.elapsed().as_millis() as u64, left, ended.saturating_sub(self.start.1))
        {
            text += &format!(", about {} more", humantime::format_duration(Duration::from_secs(millis.div_ceil(1000))));
        }
        text
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        terminal::pin(Vec::new());
    }
}

/// What the map has spent, and what all its items will cost at that rate.
fn spending(MapProgress { items, spent, .. }: MapProgress) -> String {
    let ended = items.succeeded + items.failed;
    let in_all = |amount: u64| scaled(amount, ended + items.left?, ended);
    let tokens = bill::count(spent.tokens.get(), "token");
    let (so_far, projected) = match spent.cost.micros() {
        0 => (tokens, in_all(spent.tokens.get()).map(|tokens| bill::count(tokens, "token"))),
        micros => {
            (format!("{tokens}, {}", spent.cost), in_all(micros).map(|micros| Cost::from_micros(micros).to_string()))
        }
    };
    format!("spent {so_far}{}", projected.map(|all| format!("; about {all} in all")).unwrap_or_default())
}

fn scaled(amount: u64, to: u64, from: u64) -> Option<u64> {
    (u128::from(amount) * u128::from(to)).checked_div(from.into())?.try_into().ok()
}

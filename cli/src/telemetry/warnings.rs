//! The library's own warnings, as lines on stderr.

use std::collections::BTreeSet;
use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::print;

static SHOWS_REPEATS: AtomicBool = AtomicBool::new(false);

/// Prints them from now on. Each is printed once for each model, since a thousand siblings would repeat it.
pub(crate) fn show() {
    // If traces are exported there is a subscriber already, and it has the layer.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer()));
}

/// Prints each warning every time, unless it is about a model.
pub(crate) fn show_repeats() {
    SHOWS_REPEATS.store(true, Ordering::Relaxed);
}

/// Leaves out what other crates log, which may hold a URL with its secrets.
pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let is_ours = |it: &Metadata<'_>| it.is_event() && it.target().starts_with("depute") && *it.level() <= Level::WARN;
    Lines::default().with_filter(filter_fn(is_ours).with_max_level_hint(LevelFilter::WARN))
}

#[derive(Default)]
struct Lines {
    /// The message and the model of each warning that has been printed.
    shown: Mutex<BTreeSet<(String, String)>>,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut message, mut model, mut details) = (String::new(), String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            name => {
                let _ = write!(details, "; {name}: {value:?}");
                if name == "model" {
                    model = format!("{value:?}");
                }
            }
        });
        let may_repeat = SHOWS_REPEATS.load(Ordering::Relaxed) && model.is_empty();
        if may_repeat || self.shown.lock().unwrap_or_else(PoisonError::into_inner).insert((message.clone(), model)) {
            print::warning(print::one_line(&(message + &details)));
        }
    }
}

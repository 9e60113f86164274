//! The library's own warnings, as lines on stderr.

use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::print;

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Prints them from now on.
pub(crate) fn show() {
    IS_SHOWN.store(true, Ordering::Relaxed);
    // If traces are exported there is a subscriber already, and it has the layer.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer()));
}

/// Leaves out what other crates log, which may hold a URL with its secrets.
pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let is_ours = |it: &Metadata<'_>| it.is_event() && it.target().starts_with("depute") && *it.level() <= Level::WARN;
    Lines.with_filter(filter_fn(is_ours).with_max_level_hint(LevelFilter::WARN))
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if !IS_SHOWN.load(Ordering::Relaxed) {
            return;
        }
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, "; {name}: {value:?}"),
            };
        });
        print::warning(print::one_line(&line));
    }
}

//! Passes the library's warnings to Python's `logging`, through the newest event loop that is still there.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::port::Queue;

static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());

pub(crate) fn listen(queue: &Arc<Queue>) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        // What other crates log may hold a URL with its secrets.
        let is_ours =
            |it: &Metadata<'_>| it.is_event() && it.target().starts_with("depute") && *it.level() <= Level::WARN;
        let layer = Warnings.with_filter(filter_fn(is_ours).with_max_level_hint(LevelFilter::WARN));
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer));
    });
    let mut queues = QUEUES.lock();
    queues.retain(|queue| queue.strong_count() > 0);
    queues.push(Arc::downgrade(queue));
}

struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut message, mut details) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(details, " {name}={value:?}"),
            };
        });
        let queue = QUEUES.lock().iter().rev().filter_map(Weak::upgrade).find(|queue| queue.is_read());
        let level = if *event.metadata().level() == Level::ERROR { 40 } else { 30 };
        queue.inspect(|queue| queue.send("log", level, message + &details));
    }
}

//! A subscriber that keeps, for each test, the tree of spans under that test's own.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Instrument};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

/// A span or an event.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    /// Its name, after those of its ancestors.
    pub(crate) path: String,
    pub(crate) fields: BTreeMap<&'static str, String>,
}

/// The events, and the spans that have closed.
#[derive(Debug, Default)]
pub(crate) struct Tree(pub(crate) Vec<Seen>);

struct Open(Seen, Arc<Mutex<Tree>>);

struct Keeper;

/// Runs `work` in a span of the host's. The tree is as it was at the moment that `work` returned.
pub(crate) async fn traced<T>(work: impl IntoFuture<Output = T>) -> (T, Tree) {
    install();
    let (span, tree) = (tracing::info_span!("host"), Arc::<Mutex<Tree>>::default());
    span.with_subscriber(|(id, dispatch)| {
        let span = dispatch.downcast_ref::<Registry>().unwrap().span(id).unwrap();
        span.extensions_mut().insert(Open(Seen::default(), tree.clone()));
    });
    let output = work.into_future().instrument(span.clone()).await;
    (output, std::mem::take(&mut tree.lock()))
}

/// Every test calls this first, since a callsite remembers whether anybody listened.
pub(crate) fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| tracing::subscriber::set_global_default(Registry::default().with(Keeper)).unwrap());
}

impl Tree {
    /// Sorted, without the requests.
    pub(crate) fn outline(&self) -> Vec<&str> {
        let paths = self.0.iter().map(|seen| seen.path.as_str());
        let mut paths: Vec<_> = paths.filter(|path| !path.ends_with("chat scripted")).collect();
        paths.sort_unstable();
        paths
    }

    /// The values of `field` in all whose path ends so, in the order that they closed.
    pub(crate) fn values(&self, end: &str, field: &str) -> Vec<&str> {
        let matching = self.0.iter().filter(|seen| seen.path.ends_with(end));
        matching.map(|seen| seen.fields.get(field).map_or("", String::as_str)).collect()
    }
}

impl Open {
    fn child(&self, name: &str, record: impl FnOnce(&mut Seen)) -> Self {
        let mut seen = Seen::default();
        record(&mut seen);
        let name = seen.fields.get("otel.name").or(seen.fields.get("message")).map_or(name, String::as_str);
        seen.path = if self.0.path.is_empty() { name.to_owned() } else { format!("{} > {name}", self.0.path) };
        Self(seen, self.1.clone())
    }

    fn keep(self) {
        self.1.lock().0.push(self.0);
    }
}

impl Visit for Seen {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Layer<Registry> for Keeper {
    /// ractor's own spans stay enabled, as they are in a host that filters nothing, but are not kept.
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        let span = context.span(id).unwrap();
        let Some(parent) = span.parent().filter(|_| span.name() != "Actor") else { return };
        if let Some(open) = parent.extensions().get::<Open>() {
            span.extensions_mut().insert(open.child(span.name(), |seen| attributes.record(seen)));
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, Registry>) {
        if let Some(open) = context.span(id).unwrap().extensions_mut().get_mut::<Open>() {
            values.record(&mut open.0);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        let Some(span) = context.event_span(event) else { return };
        if let Some(open) = span.extensions().get::<Open>() {
            open.child("", |seen| event.record(seen)).keep();
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        if let Some(open) = context.span(&id).unwrap().extensions_mut().remove::<Open>() {
            open.keep();
        }
    }
}

//! Exports the library's spans over OTLP, if the standard `OTEL_*` variables name a collector.
//!
//! Whatever goes wrong here costs a warning, and never the run.

mod collector;
mod variables;
pub(crate) mod warnings;

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use opentelemetry::ContextGuard;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use tokio::runtime::Handle;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use self::collector::{Collector, Warning};
pub(crate) use self::variables::wants_content;
use self::variables::{Destination, variable};
use crate::print;

/// The longest that the last spans may delay the exit.
const FLUSH: Duration = Duration::from_secs(3);
/// The SDK's own 2,048 would lose spans of a wide tree.
const QUEUE: usize = 32 * 1024;

/// An export in progress. Dropping it sends what is left, which needs tokio's threads.
pub(crate) struct Export {
    provider: SdkTracerProvider,
    warning: Warning,
    /// Makes `TRACEPARENT` the parent of the runs that this thread starts.
    _parent: ContextGuard,
}

impl Export {
    pub(crate) fn start(threads: &Handle) -> Option<Self> {
        let started = Destination::named()?.and_then(|destination| Self::to(&destination, threads));
        started.inspect_err(|error| print::warning(format_args!("no traces are exported: {error}"))).ok()
    }

    fn to(destination: &Destination, threads: &Handle) -> Result<Self, Box<dyn Error>> {
        let warning = Warning::about(destination);
        let mut batches = BatchConfigBuilder::default();
        if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            batches = batches.with_max_queue_size(QUEUE);
        }
        let collector = Collector::new(destination, threads.clone(), warning.clone())?;
        let processor = BatchSpanProcessor::builder(collector).with_batch_config(batches.build()).build();
        let provider = SdkTracerProvider::builder().with_resource(resource()).with_span_processor(processor).build();

        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("depute"));
        let layer = layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false);
        // A log line may quote what a provider said of a prompt, so it counts as content.
        let content = wants_content();
        let is_exported = move |it: &Metadata<'_>| {
            it.target().starts_with("depute") && *it.level() <= Level::INFO && (it.is_span() || content)
        };
        let filter = filter_fn(is_exported).with_max_level_hint(LevelFilter::INFO);
        let layers = tracing_subscriber::registry().with(layer.with_filter(filter)).with(warnings::layer());
        tracing::subscriber::set_global_default(layers)?;

        let inherited = |key: &str| Some((key.to_lowercase(), variable(key)?));
        let carrier: HashMap<_, _> = ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(inherited).collect();
        Ok(Self { provider, warning, _parent: TraceContextPropagator::new().extract(&carrier).attach() })
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if self.provider.shutdown_with_timeout(FLUSH).is_err() {
            self.warning.give(format_args!("it did not take them within {FLUSH:?}"));
        }
    }
}

/// What the variables say of the service, which is `depute` unless they name it.
fn resource() -> Resource {
    let detected = Resource::builder().build();
    match detected.get(&"service.name".into()) {
        Some(name) if !name.as_str().starts_with("unknown_service") => detected,
        _ => Resource::builder().with_service_name("depute").build(),
    }
}

//! A run whose answer is a Rust value.

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::sync::Arc;

use depute_messages::shape::Shape;
use depute_messages::{Report, schema};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::RunBuilder;
use crate::error::StartError;

/// The schema of each type that has been asked for, compiled once.
#[derive(Default)]
pub(crate) struct Shapes(Mutex<HashMap<TypeId, Arc<Shape>>>);

/// Why [`RunBuilder::extract`] has no value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtractError {
    /// The run did not start.
    #[error(transparent)]
    Start(#[from] StartError),
    /// The run ended without an answer of that type. Its report has the cause and the bill.
    #[error("the run ended as {} with no answer of the type: {}", .0.output.status, .0.output.error)]
    NoAnswer(Box<Report>),
}

impl Shapes {
    pub(super) fn of<T: DeserializeOwned + JsonSchema + 'static>(&self) -> Result<Arc<Shape>, StartError> {
        if let Some(shape) = self.0.lock().get(&TypeId::of::<T>()) {
            return Ok(shape.clone());
        }
        let decodes = |json: &str| serde_json::from_str::<T>(json).map(drop).map_err(|error| error.to_string());
        let shape = Shape::new(schema::of::<T>().to_value(), Some(decodes));
        let shape = shape
            .map_err(|why| StartError::BadSetting(format!("the schema of {} is not valid: {why}", type_name::<T>())))?;
        Ok(self.0.lock().entry(TypeId::of::<T>()).or_insert(shape).clone())
    }
}

impl RunBuilder {
    /// Runs it for an answer of type `T`, whose schema replaces the posture's `output_schema`.
    ///
    /// It is for [`run`](crate::Runtime::run) and [`delegate`](crate::Runtime::delegate), and for the
    /// [`resume`](crate::Runtime::resume) of either. A batch has no one answer.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use depute::*;
    /// # let model = testing::ScriptedModel::new(|_| Reply::text(r#"{"days": 2}"#));
    /// # let runtime = Runtime::builder().model(model).posture(Posture::new("clerk")).build()?;
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Delay { days: u32 }
    ///
    /// let (delay, _report) = runtime.run("clerk", "How late is order 7?").extract::<Delay>().await?;
    /// assert_eq!(delay.days, 2);
    /// # Ok(()) }
    /// ```
    pub async fn extract<T: DeserializeOwned + JsonSchema + 'static>(mut self) -> Result<(T, Report), ExtractError> {
        self.launch.options.shape = Some(self.launch.runtime.0.shapes.of::<T>()?);
        let report = self.await?;
        match report.output.parse() {
            Ok(value) if report.output.status.is_success() => Ok((value, report)),
            _ => Err(ExtractError::NoAnswer(Box::new(report))),
        }
    }
}

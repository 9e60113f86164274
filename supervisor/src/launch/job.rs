//! The start of a run that is a job for another machine.

use depute_actors::budget::Backing;
use depute_actors::journal::Work;
use depute_actors::session::Shape;
use depute_messages::CapabilitySet;
use depute_messages::remote::JobId;

use super::{Means, Plan};
use crate::remote::{Job, Terms};
use crate::{Run, RunBuilder, StartError};

impl RunBuilder {
    /// Starts the job with what both its `terms` and this builder allow, or says why not.
    /// There is no run if the queue gave this runtime the same job twice.
    pub(crate) fn launch_job(mut self, id: JobId, job: Job, terms: Terms) -> Result<Option<Run>, String> {
        let seating = self.runtime.0.seating.read().clone();
        let route = terms.route(&seating.catalog)?;
        let authority = terms.authority(&seating.catalog, route, self.capabilities.as_ref(), seating.depth_cap);
        let authority = authority.map_err(|refusal| refusal.to_string())?;
        if authority.depth > authority.depth_cap {
            return Err(format!("it is at depth {}, and the worker's cap is {}", authority.depth, authority.depth_cap));
        }
        let mut seat = seating.granted(route, authority).map_err(|refusal| refusal.to_string())?;
        self.shape = terms.schema.clone().map(|schema| Shape::new(schema, None)).transpose()?;
        if let Some(shape) = &self.shape {
            seat = seating.shaped(&seat, shape);
        }
        let plan = Plan {
            seat,
            models: self.models().map_err(|error| error.to_string())?,
            limits: terms.limits().within(self.budget),
            max_turns: terms.max_turns.into_iter().chain(self.budget.turns).min(),
            work: Work::Session(terms.opening),
            seating,
            withheld: CapabilitySet::new(),
        };
        self.check_models(&plan, false).map_err(|error| error.to_string())?;
        let (account, journal) = (Backing::owner(job.uplink.clone()), job.uplink.clone());
        let means = Means { account: Some(account), journal: Some(journal), replay: None, job: Some(job) };
        match self.begin(id.run, id.session, plan, means) {
            Err(StartError::InProgress(_)) => Ok(None),
            begun => begun.map(Some).map_err(|error| error.to_string()),
        }
    }
}

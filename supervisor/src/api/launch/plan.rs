//! A run that has passed its checks: a new one, a continued or resumed one, or a job for another machine.

use std::sync::Arc;

use depute_actors::state::{RunSpec, TreeState, Work};
use depute_messages::chat::Message;
use depute_messages::posture::Fields;
use depute_messages::shape::Shape;
use depute_messages::store::StoreError;
use depute_messages::{Budget, CapabilitySet, Name};

use super::Launch;
use super::check_models::check_models;
use crate::catalog::{Admission, Models, Resolved, Resolver};
use crate::durable::History;
use crate::error::StartError;
use crate::pools::Terms;

pub(super) struct Plan {
    pub(super) resolver: Arc<Resolver>,
    pub(super) resolved: Arc<Resolved>,
    pub(super) models: Arc<Models>,
    pub(super) limits: Budget,
    pub(super) max_turns: Option<u32>,
    pub(super) work: Work,
    pub(super) withheld: CapabilitySet,
    /// How the journal is to keep the conversation that the run goes on from, if not in its first record.
    pub(super) history: Option<History>,
    earlier_writes: Vec<String>,
}

impl Plan {
    pub(super) fn new(launch: &Launch, posture: Option<&str>, work: Work) -> Result<Self, StartError> {
        let resolver = launch.runtime.0.resolver.read().clone();
        Self::with(launch, resolver, posture, launch.options.capabilities.clone(), work, Admission::New)
    }

    fn with(
        launch: &Launch,
        resolver: Arc<Resolver>,
        posture: Option<&str>,
        held: Option<CapabilitySet>,
        work: Work,
        admission: Admission,
    ) -> Result<Self, StartError> {
        let resolved = resolver.root(posture, held, admission)?;
        if matches!(&work, Work::Session(opening) if matches!(opening.last(), Some(Message::User(task)) if task.trim().is_empty()))
        {
            return Err(StartError::EmptyTask);
        }
        let (asked, root) = (launch.options.budget, resolved.route.as_ref().map(|route| &route.posture));
        let limits =
            if launch.options.of_map.is_some() { asked } else { launch.runtime.0.settings.run_limits(asked, root) };
        Self::checked(launch, resolver, resolved, limits, work, admission == Admission::New)
    }

    fn checked(
        launch: &Launch,
        resolver: Arc<Resolver>,
        resolved: Arc<Resolved>,
        limits: Budget,
        work: Work,
        is_new: bool,
    ) -> Result<Self, StartError> {
        let runtime = &launch.runtime.0;
        let resolved = launch.options.shape.as_ref().map(|shape| resolver.shaped(&resolved, shape)).unwrap_or(resolved);
        let models = if launch.options.models.is_empty() {
            runtime.models.clone()
        } else {
            launch.options.models.clone().over(&runtime.choices)
        };
        let (models, max_turns) = (models.ok_or(StartError::NoModel)?, launch.options.budget.turns);
        let plan = Self {
            resolver,
            resolved,
            models,
            limits,
            max_turns,
            work,
            withheld: CapabilitySet::new(),
            history: None,
            earlier_writes: Vec::new(),
        };
        check_models(launch, &plan, is_new).map(|()| plan)
    }

    /// What the run's state starts from. The rest of a spec is needed only in a journal.
    pub(super) fn take_spec(&mut self) -> RunSpec {
        let posture = self.resolved.route.as_ref().map(|route| route.posture.name.clone());
        RunSpec {
            posture,
            work: std::mem::take(&mut self.work),
            limits: self.limits,
            earlier_writes: std::mem::take(&mut self.earlier_writes),
            ..RunSpec::default()
        }
    }

    /// A continued run is a new one, so it has the postures of today.
    pub(super) fn continuation(launch: &mut Launch, earlier: &TreeState, message: String) -> Result<Self, StartError> {
        let (id, spec, root) = (earlier.run, &earlier.spec, &earlier.sessions[0]);
        if root.ended.is_none() {
            return Err(StartError::Unfinished(id));
        }
        if spec.posture.is_none() {
            return Err(StartError::BadSetting(format!("run {id} has no root session to talk to")));
        }
        let mut opening = root.progress().log.clone().into_conversation();
        opening.push(Message::User(message));
        if launch.options.account.is_none() && launch.options.stored_account.is_none() {
            launch.options.stored_account.clone_from(&spec.account);
        }
        if launch.options.note.is_null() {
            launch.options.note = spec.note.clone();
        }
        let posture = launch.options.posture.clone().or(spec.posture.clone());
        if let Some(other) = posture.as_ref().filter(|&it| Some(it) != spec.posture.as_ref() && !spec.held.contains(it))
        {
            return Err(StartError::BadSetting(format!("run {id} did not hold a posture `{other}` to go on under")));
        }
        let plan = Self::after(launch, spec, posture.as_deref(), [], Work::Session(opening), Admission::New)?;
        Ok(Self { earlier_writes: earlier.write_lines(0), ..plan })
    }

    pub(super) fn resumed(launch: &mut Launch, state: &TreeState) -> Result<Self, StartError> {
        let (spec, asked) = (&state.spec, launch.options.budget);
        if let (None, Some(schema)) = (&launch.options.shape, &spec.schema) {
            launch.options.shape = Some(Shape::new(schema.clone(), None).map_err(StoreError::Unreadable)?);
        }
        // A store has one account for each run, so a resume can neither change that nor add one.
        if (launch.options.account.is_some() || launch.options.stored_account.is_some())
            && launch.options.stored_account != spec.account
        {
            return Err(StartError::BadSetting(match &spec.account {
                Some(name) => {
                    format!("the run draws on the stored account `{name}`; resume it with that, or with none")
                }
                None => "the run started with no stored account; resume it with none".to_owned(),
            }));
        }
        (launch.options.stored_account, launch.options.budget) = (spec.account.clone(), spec.limits.within(asked));
        let plan = Self::after(
            launch,
            spec,
            spec.posture.as_deref(),
            state.postures.values(),
            spec.work.clone(),
            Admission::Resumed,
        )?;
        Ok(Self {
            limits: launch.options.budget,
            max_turns: spec.max_turns.into_iter().chain(asked.turns).min(),
            ..plan
        })
    }

    /// A plan with the postures that are `kept`, and the authority that the run had and the host still gives.
    fn after<'a>(
        launch: &Launch,
        spec: &RunSpec,
        posture: Option<&str>,
        kept: impl IntoIterator<Item = &'a Fields>,
        work: Work,
        admission: Admission,
    ) -> Result<Self, StartError> {
        let resolver = launch.runtime.0.resolver.read().clone();
        // Before the kept postures come in, so that one that the host has removed is held by nobody.
        let registered = resolver.catalog.everything();
        let now = launch.options.capabilities.as_ref().map(|now| resolver.catalog.expand(now));
        let left = spec.held.iter().filter(|name| registered.contains(name)).cloned();
        let (held, withheld): (Vec<Name>, _) = left.partition(|name| now.as_ref().is_none_or(|now| now.contains(name)));
        let resolver = resolver.with_postures(kept, spec.depth_cap);
        let resolver = resolver
            .map_err(|error| StartError::BadSetting(format!("a posture of the run no longer fits: {error}")))?;
        // A kept posture may lack a child route that its successor has.
        let everything = resolver.catalog.everything();
        let held = held.into_iter().filter(|name| everything.contains(name)).collect();
        let plan = Self::with(launch, resolver, posture, Some(held), work, admission)?;
        Ok(Self { withheld: withheld.into(), ..plan })
    }

    pub(super) fn of_job(launch: &mut Launch, terms: &mut Terms) -> Result<Self, String> {
        let resolver = launch.runtime.0.resolver.read().clone();
        let route = terms.route(&resolver.catalog)?;
        let authority =
            terms.authority(&resolver.catalog, route, launch.options.capabilities.as_ref(), resolver.depth_cap);
        let authority = authority.map_err(|refusal| refusal.to_string())?;
        if authority.depth > authority.depth_cap {
            return Err(format!("it is at depth {}, and the worker's cap is {}", authority.depth, authority.depth_cap));
        }
        let resolved =
            resolver.granted(route, authority, &terms.instructions).map_err(|refusal| refusal.to_string())?;
        launch.options.shape = terms.schema.take().map(|schema| Shape::new(schema, None)).transpose()?;
        let (limits, work) =
            (terms.limits().within(launch.options.budget), Work::Session(std::mem::take(&mut terms.opening)));
        let plan = Self::checked(launch, resolver, resolved, limits, work, false).map_err(|error| error.to_string())?;
        Ok(Self { max_turns: terms.max_turns.into_iter().chain(plan.max_turns).min(), ..plan })
    }
}

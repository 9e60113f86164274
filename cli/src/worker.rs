//! `depute worker`: takes the jobs of one pool until a signal drains it.

use depute::pools::PoolError;

use crate::bill::count;
use crate::config::{Config, Mode};
use crate::exit::{Exit, SetupError};
use crate::flags::WorkerFlags;
use crate::servers::Servers;
use crate::{print, reload, setup, signals};

pub(crate) async fn work(flags: WorkerFlags, servers: &Servers) -> Result<Exit, SetupError> {
    let WorkerFlags { pool, max_jobs, settings } = flags;
    let bad = |why: &str| Err(PoolError::BadSetting(why.to_owned()).into());
    let mut config = Config::resolve(&settings)?;
    if config.nats.is_unset() {
        return bad("a worker needs a NATS server; pass --nats URL");
    }
    if settings.posture.is_some() {
        return bad("a worker has no root, since each job names its posture; leave out --posture");
    }
    config.forgo_pauses(&settings)?;
    (config.mode, config.posture) = (Mode::Worker, None);
    config.max_concurrency.get_or_insert(max_jobs);
    let (runtime, coordinator) = setup::runtime(&mut config, None, servers).await?;
    runtime.remove_posture(&coordinator);
    // A child route may name a pool too, but no file can have one.
    if runtime.postures().iter().all(|posture| posture.named_pool() != Some(&pool)) {
        return bad(&format!("no posture has `pool: {pool}`; give --postures the folder that the parent has"));
    }

    let (budget, interrupted) = (config.budget(), signals::listen());
    let _watch = reload::watch(&runtime, config)?;
    print::note(format_args!("working for the pool `{pool}`, on up to {max_jobs} jobs at a time"));
    let worker = runtime.worker(pool).max_jobs(max_jobs).prepare(move |_, job| async move { Ok(job.budget(budget)) });
    let drain = async {
        let _ = interrupted.await;
        print::note(format_args!(
            "finishing {}; another signal exits at once",
            count(runtime.load().runs as u64, "job")
        ));
    };
    worker.run_until(drain).await?;
    Ok(Exit::Success)
}

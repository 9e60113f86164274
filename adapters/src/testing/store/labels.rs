//! The part of the conformance suite that is about finding, deleting and reopening runs.

use std::time::{Duration, SystemTime};

use depute_messages::RunId;
use depute_messages::output::Status;
use depute_messages::store::{Claim, Filter, Query, Store};

use super::{batch, finish, ok, start, win};

async fn labelled(store: &dyn Store, labels: &[(&str, &str)], posture: &str, status: Option<Status>) -> RunId {
    let (lease, mut first) = (start(store).await, batch(0, &["0".to_owned(), "1".to_owned(), "2".to_owned()]));
    first.labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    let [posture, task, status] = [posture.into(), "\0,\"status\":\"error\",".into(), serde_json::json!(status)];
    first.summary = Some(format!(r#"{{"posture":{posture},"task":{task},"status":{status},"usage":null}}"#));
    ok(store.append(lease, first).await);
    ok(store.release(lease).await);
    lease.run
}

pub(super) async fn check(one: &dyn Store, other: &dyn Store) {
    let tenant = ("tenant", "a'%\"é");
    let first = labelled(one, &[tenant, ("kind", "chat")], "cl\"erk", Some(Status::Success)).await;
    let second = labelled(one, &[("tenant", "b")], "cl\"erk", Some(Status::Partial)).await;
    let third = labelled(one, &[tenant], "lead", None).await;
    let found = async |filter: Filter| ok(other.find(filter).await).iter().map(|it| it.run).collect::<Vec<_>>();
    let theirs = |query: Query| Filter::from(query).label(tenant.0, tenant.1);
    let (all, hour) = (Filter::default, Duration::from_secs(3600));
    for (filter, runs) in [
        (theirs(Query::default()), vec![third, first]),
        (theirs(Query::default().limit(1)), vec![third]),
        (theirs(Query::default().before(third)), vec![first]),
        (theirs(Query::default().run(second)), vec![]),
        (theirs(Query::default()).label("kind", "chat"), vec![first]),
        (all().posture("cl\"erk"), vec![second, first]),
        (all().posture("cl\"erk").status(Status::Partial), vec![second]),
        (all().status(Status::Error), vec![]),
        (all().id_prefix(&second.to_string()[..13]), vec![second]),
        (all().posture("lead").since(SystemTime::now() - hour).until(SystemTime::now() + hour), vec![third]),
        (all().since(SystemTime::now() + hour), vec![]),
    ] {
        assert_eq!(found(filter.clone()).await, runs, "the runs of {filter:?}");
    }
    assert_eq!(ok(other.list(Query::default().run(first)).await)[0].labels.len(), 2, "a listing has its labels");
    assert_eq!(ok(other.read_page(first, 1, 1).await)[0], "1", "a page starts where it is asked to");

    finish(one, win(one, second, false).await, 3).await;
    ok(one.reopen(second).await);
    let lease = win(other, second, false).await;
    assert_eq!(
        ok(one.delete(vec![first, second, third, RunId::random()]).await),
        2,
        "a run with an owner is not deleted"
    );
    assert_eq!(
        (found(theirs(Query::default())).await, ok(other.read(first).await)),
        (vec![], vec![]),
        "a deleted run is gone"
    );
    assert_eq!(ok(other.claim(first, false).await), Claim::Missing, "a deleted run cannot be claimed");
    ok(other.release(lease).await);
    assert_eq!(ok(one.delete(vec![second]).await), 1, "a run with no owner is deleted");
}

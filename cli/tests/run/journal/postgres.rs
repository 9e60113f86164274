//! `--journal postgres://…`, against the server that `.ci/postgres` starts.

use std::env;

use super::{answers_later, command, depute, interrupt, kill, later, started};
use crate::world::{World, ended};

fn url() -> String {
    let [server, authority] = ["DEPUTE_POSTGRES", "DEPUTE_POSTGRES_CA"].map(|name| env::var(name).unwrap());
    format!("{server}/postgres?sslmode=verify-full&sslrootcert={authority}")
}

#[test]
#[ignore = "needs PostgreSQL; run it under .ci/postgres"]
fn the_password_is_never_printed_and_may_come_from_the_environment() {
    let (world, url) = (World::new(answers_later), url());
    let stopped = interrupt(started(&world, &format!("--id signalled --journal {url}")));
    stopped.assert_says("to go on: depute resume");
    let unknown = depute(&world, &format!("show unknown --journal {url}"), 2);
    let wrong = depute(&world, &format!("runs --journal {}", url.replace("sesame", "sesame2")), 2);
    assert!([stopped, unknown, wrong].iter().all(|ended| !ended.stderr.contains("sesame")));

    let mut resume = command(&world, &format!("resume signalled --journal {}", url.replace(":sesame", "")));
    assert_eq!(ended(resume.env("PGPASSWORD", "sesame").env("OPENAI_API_KEY", "later").output(), 0).stdout, "done\n");
}

#[test]
#[ignore = "needs PostgreSQL; run it under .ci/postgres"]
fn a_resume_waits_out_the_lease_of_an_owner_that_was_killed() {
    let (world, url) = (World::new(answers_later), url());
    kill(started(&world, &format!("--id killed --lease 3s --journal {url}")));
    assert_eq!(later(&world, &format!("resume killed --journal {url}"), 0).stdout, "done\n");
}

//! Mistakes that are found with no server.

use std::net::TcpListener;
use std::thread;

use super::site::world;
use crate::world::ended;

#[test]
fn a_worker_with_bad_settings_says_what_to_change() {
    let world = world();
    world.put("garbled.creds", "sesame");
    // A port of our own, at which nobody speaks NATS.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    let nats = format!("--pool yard --nats nats://ada:sesame@{address}");
    for (flags, words) in [
        (format!("--nats nats://{address}"), "--pool <NAME>"),
        ("--pool yard".to_owned(), "pass --nats URL"),
        (format!("{nats} --posture boss"), "leave out --posture"),
        (format!("{nats} --max-jobs 0"), "--max-jobs"),
        (format!("{nats} --worker-lease soon"), "--worker-lease"),
        (format!("{nats} --nats-cert client.crt"), "give both --nats-cert and --nats-key"),
        (format!("{nats} --nats-creds missing.creds"), "cannot use the credentials in missing.creds"),
        (format!("{nats} --nats-creds garbled.creds"), "cannot use the credentials in garbled.creds"),
        (format!("--pool yard --nats http://sesame@{address}"), "a NATS URL is `nats://HOST:PORT`"),
        ("--pool yard --nats nats://sesame@".to_owned(), "a NATS URL is `nats://HOST:PORT`"),
        (nats.clone(), &format!("cannot connect to NATS at {address}")),
    ] {
        let mut command = world.subcommand("worker");
        command.args(["--model", "openai:scripted", "--base-url", &world.url, "--postures", "team"]);
        let ended = ended(command.args(flags.split(' ')).output(), 2);
        ended.assert_says(words);
        assert!(!ended.stderr.contains("sesame"), "{}", ended.stderr);
    }
}

#[test]
fn a_pool_with_no_server_is_refused_and_never_runs_here() {
    let world = world();
    let mut command = world.bare();
    command.args("1 --model openai:scripted --postures team --posture boss --writes allow".split(' '));
    ended(command.output(), 0);
    let requests = world.requests();
    assert!(requests.iter().all(|request| request.task() == "1"));
    assert!(requests[1].results()[0].contains("the pool `yard`"), "{:?}", requests[1].results());
}

#[test]
fn a_file_that_was_not_named_cannot_choose_the_server() {
    let world = world();
    world.put("depute.yaml", &format!("nats: {{url: '{}'}}", world.url));
    let refused = world.run("", 2);
    refused.assert_says("nats");
    refused.assert_says("--config");
}

#[test]
fn a_file_that_was_not_named_cannot_choose_the_authority_or_the_credentials() {
    let world = world();
    for key in ["ca", "creds", "cert", "key"] {
        world.put("depute.yaml", &format!("nats: {{{key}: theirs}}"));
        world.run(&format!("--nats {}", world.url), 2).assert_says("it sets `nats`");
    }
}

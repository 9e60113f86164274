//! Getting in: passwords, tokens, certificates and credentials files.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::model::WRITING;
use super::server::Server;
use super::site::{Site, succeeds};
use crate::world::{Ended, ended};

#[track_caller]
fn turned_away(site: &Site, flags: &str) -> Ended {
    ended(site.command(&format!("worker --pool yard {flags}")).output(), 2)
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_without_jetstream_is_refused_with_the_way_out() {
    let site = Site::around(Server::start(""));
    turned_away(&site, "").assert_says("cannot use JetStream; is it on (`-js`)?");
    site.parent("1", "").end(2).assert_says("cannot use JetStream");
    assert_eq!(site.world.request_count(), 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_password_or_token_in_the_url_signs_in_and_is_neither_printed_nor_stored() {
    for (rule, secret) in [("user: ada, password: 'sesame/@1'", "ada:sesame%2F%401"), ("token: sesame", "sesame")] {
        let mut site = Site::new(&format!("authorization {{{rule}}}"));
        site.url = format!("nats://{secret}x@{}", site.server.address);
        let wrong = turned_away(&site, "");
        wrong.assert_says("authorization violation");

        site.url = format!("nats://{secret}@{}", site.server.address);
        let mut worker = site.worker("");
        let (hold, mut parent) = (worker.hold(WRITING), site.parent("1", "--journal journal.db --events events"));
        hold.catch(1);
        parent.kill();
        // Both sign in again by themselves, and say what happened.
        site.server.kill();
        site.server.come_back();
        drop(hold);
        let unsaid = site.resume("--journal journal.db").end(2);
        unsaid.assert_says("give it again, with --nats");
        let resumed = succeeds(site.resume(&format!("--journal journal.db --nats {}", site.url)), 1);

        let files = fs::read_dir(site.world.path("")).unwrap().filter_map(|file| fs::read(file.ok()?.path()).ok());
        let stored: String = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
        assert!(stored.contains("(not stored)") && !stored.contains("sesame"));
        let said =
            [wrong, unsaid, resumed, worker.drain()].map(|it| it.stdout + &it.stderr).concat() + &parent.stderr();
        assert!(!said.contains("sesame"), "{said}");
    }
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn tls_checks_the_server_and_shows_a_client_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, more) in [("ca", ""), ("stranger", ""), ("server", signed), ("client", signed)] {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
             -keyout {name}.key -out {name}.crt {more}"
        );
        ended(Command::new("openssl").args(line.split_whitespace()).current_dir(&folder).output(), 0);
    }
    let at = folder.path().display();
    let mut site = Site::new(&format!(
        "tls {{cert_file: '{at}/server.crt', key_file: '{at}/server.key', ca_file: '{at}/ca.crt', verify: true, timeout: 20}}"
    ));
    site.url = format!("tls://{}", site.server.address);
    let [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map(|name| format!("{at}/{name}"));
    let client = format!("--nats-cert {cert} --nats-key {key}");

    turned_away(&site, &format!("--nats-ca {at}/stranger.crt {client}")).assert_says("certificate");
    turned_away(&site, &format!("--nats-ca {ca}")).assert_says("ertificate");
    turned_away(&site, &format!("--nats-ca {at}/missing.crt {client}")).assert_says("missing.crt");
    let _worker = site.worker_with("", &[("NATS_CA", &ca), ("NATS_CERT", &cert), ("NATS_KEY", &key)]);
    succeeds(site.parent("1", &format!("--nats-ca {ca} {client}")), 1);

    // Whoever names an authority never falls back to plain text.
    turned_away(&Site::new(""), &format!("--nats-ca {ca}")).assert_says("TLS");
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = 2.into();
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
#[ignore = "needs nats-server"]
fn a_credentials_file_signs_in_to_a_server_with_an_operator() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let [system, account, stranger] = [(); 3].map(|()| KeyPair::new_account());
    let unlimited = ["subs", "conn", "data", "payload", "disk_storage", "streams", "consumer"].map(|limit| (limit, -1));
    let site = Site::new(&format!(
        "operator: '{}'\nsystem_account: {system}\nresolver: MEMORY\nresolver_preload {{{system}: '{}', {}: '{}'}}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": Value::from_iter(unlimited)})),
        system = system.public_key(),
    ));
    let seed = user.seed().unwrap();
    let block = |kind, text: &str| format!("-----BEGIN {kind}-----\n{text}\n------END {kind}------\n\n");
    for (file, issuer) in [("good.creds", &account), ("foreign.creds", &stranger)] {
        let jwt = jwt(issuer, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
        site.world.put(file, &(block("NATS USER JWT", &jwt) + &block("USER NKEY SEED", &seed)));
    }

    turned_away(&site, "").assert_says("authorization violation");
    turned_away(&site, "--nats-creds foreign.creds").assert_says("authorization violation");
    let _worker = site.worker_with("", &[("NATS_CREDS", "good.creds")]);
    succeeds(site.parent("1", "--nats-creds good.creds --journal journal.db"), 1);
    let files = ["journal.db", "journal.db-wal"].map(|name| fs::read(site.world.path(name)).unwrap_or_default());
    let journal = String::from_utf8_lossy(&files.concat()).into_owned();
    assert!(journal.contains("good.creds") && !journal.contains(&seed));
}

#[test]
#[ignore = "needs nats-server"]
fn a_url_that_was_not_stored_is_taken_from_the_configuration_again() {
    let mut site = Site::new("authorization {token: sesame}");
    site.url = site.url.replace("//", "//sesame@");
    let _worker = site.worker("");
    succeeds(site.parent("1", "--id first"), 1);
    site.world.put("own.yaml", &format!("nats: {{url: '{}'}}", site.url));
    let again = |flags: &[&str], status| {
        ended(site.world.subcommand("run").args(["more", "--continue", "first"]).args(flags).output(), status)
    };
    again(&[], 2).assert_says("--nats or --config");
    again(&["--config", "own.yaml"], 0);
}

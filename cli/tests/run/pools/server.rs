//! A NATS server on loopback, and a bare client that watches it and sends it any bytes.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use super::process::{Process, until};

pub(super) const JETSTREAM: &str = "jetstream {store_dir: data}";

pub(super) struct Server {
    process: Process,
    folder: TempDir,
    /// Its host and port.
    pub(super) address: String,
}

impl Server {
    pub(super) fn start(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("conf"), config).unwrap();
        let process = launch(&folder, "-1");
        let log = process.stderr();
        let address = log.lines().find_map(|line| line.split_once("client connections on ")).unwrap().1.to_owned();
        Self { process, folder, address }
    }

    pub(super) fn kill(&mut self) {
        self.process.kill();
    }

    pub(super) fn lose_data(&self) {
        fs::remove_dir_all(self.folder.path().join("data")).unwrap();
    }

    pub(super) fn come_back(&mut self) {
        self.process = launch(&self.folder, self.address.split_once(':').unwrap().1);
    }

    /// Listens to `subjects` from now on.
    pub(super) fn tap(&self, subjects: &str) -> Tap {
        let mut tap = Tap { socket: TcpStream::connect(&self.address).unwrap(), heard: Arc::default() };
        let (mut socket, heard) = (tap.socket.try_clone().unwrap(), tap.heard.clone());
        thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(count @ 1..) = socket.read(&mut bytes) {
                *heard.lock().unwrap() += &String::from_utf8_lossy(&bytes[..count]);
            }
        });
        write!(tap.socket, "CONNECT {{\"verbose\":false}}\r\nSUB {subjects} 1\r\nPING\r\n").unwrap();
        tap.hear("PONG");
        tap
    }
}

fn launch(folder: &TempDir, port: &str) -> Process {
    let mut command = Command::new("nats-server");
    let mut process = Process::start(command.args(["-c", "conf", "-a", "127.0.0.1", "-p", port]).current_dir(folder));
    process.hear("Server is ready");
    process
}

pub(super) struct Tap {
    socket: TcpStream,
    heard: Arc<Mutex<String>>,
}

impl Tap {
    pub(super) fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }

    #[track_caller]
    pub(super) fn hear(&self, words: &str) {
        until(&format!("the server passes on {words:?}"), || self.heard.lock().unwrap().contains(words));
    }

    pub(super) fn publish(&mut self, subject: &str, payload: &[u8]) {
        let head = format!("PUB {subject} {}\r\n", payload.len());
        self.socket.write_all(&[head.as_bytes(), payload, b"\r\n"].concat()).unwrap();
    }
}

//! The HTTP clients that all providers share.
//!
//! A pooled connection is driven by a task on the tokio runtime that opened it. A request from
//! another runtime would stall while that one is idle, and be cut when it stops. So each runtime has
//! its own clients, which go when it does.

use std::collections::HashMap;
use std::future;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Client;
use reqwest::redirect::Policy;
use tokio::runtime::{self, Handle};

use super::endpoint::Endpoint;

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Common model servers close an idle connection after five seconds. A request that meets that close
/// looks like one that was taken and lost, which is charged its whole hold. So we close first.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    runtime: runtime::Id,
    local: bool,
    pooled: bool,
}

static CLIENTS: LazyLock<Mutex<HashMap<Key, Client>>> = LazyLock::new(Mutex::default);

/// The current runtime's client for `endpoint`.
pub(super) fn shared(endpoint: &Endpoint) -> Result<Client, BoxError> {
    let runtime = Handle::try_current()?;
    let key = Key { runtime: runtime.id(), local: endpoint.is_local(), pooled: endpoint.keeps_connections() };
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(&key) {
        return Ok(client.clone());
    }
    // Built under the lock, so that a burst of first requests reads the root certificates once.
    let client = build(key)?;
    clients.insert(key, client.clone());
    // A runtime that is shutting down drops the task at once, and its guard takes the lock.
    drop(clients);
    let guard = ClientGuard(key);
    runtime.spawn(async move {
        let _guard = guard;
        future::pending::<()>().await;
    });
    Ok(client)
}

fn build(Key { local, pooled, .. }: Key) -> Result<Client, BoxError> {
    let mut http = Client::builder()
        .user_agent(concat!("depute/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_CONNECTION)
        // Following one would send the transcript a second time, to a place that nobody configured.
        .redirect(Policy::none());
    if !pooled {
        http = http.pool_max_idle_per_host(0);
    }
    if local {
        // A proxy cannot reach this machine's loopback, and a bare container has no certificates to read.
        http = http.no_proxy().tls_certs_only([]);
    }
    Ok(http.build()?)
}

/// Removes a client when its runtime drops the task that holds this.
struct ClientGuard(Key);

impl Drop for ClientGuard {
    fn drop(&mut self) {
        let client = CLIENTS.lock().remove(&self.0);
        drop(client);
    }
}

//! The store in memory.

use depute::journal::store::Store;
use depute::testing::{MemoryStore, check_store};

use crate::disk::Disk;

#[tokio::test(start_paused = true)]
async fn the_store_in_memory_passes_the_conformance_suite_with_accounts() {
    let store = MemoryStore::new();
    check_store(&store, &store.clone()).await;
    // The suite skips the accounts of a store that refuses a top-up.
    store.top_up("acme", Some(1.into()), None).await.unwrap();
}

#[tokio::test]
async fn a_store_with_no_accounts_passes_the_conformance_suite() {
    let disk = Disk::default();
    check_store(&disk, &disk).await;
}

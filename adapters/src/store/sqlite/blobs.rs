//! The statements about blobs.

use depute_messages::store::{Lease, StoreError};
use depute_messages::{Blob, ResultHandle};
use rusqlite::{Connection, OptionalExtension};

use super::{Failure, runs};

pub(super) fn put(db: &Connection, lease: Lease, blobs: Vec<Blob>) -> Result<(), Failure> {
    let (run, _) = runs::fence(db, lease)?;
    for blob in blobs {
        let handle = blob.handle.to_string();
        db.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?1, ?2)")?.execute((&handle, &*blob.text))?;
        db.prepare_cached("INSERT OR IGNORE INTO blob_uses VALUES (?1, ?2)")?.execute((run, &handle))?;
        for needed in blob.needs.iter().map(ResultHandle::to_string) {
            if !db.prepare_cached("SELECT 1 FROM blobs WHERE handle = ?1")?.exists([&needed])? {
                return Err(StoreError::Failed(format!("{needed} has been pruned")).into());
            }
            db.prepare_cached("INSERT OR IGNORE INTO blob_needs VALUES (?1, ?2)")?.execute([&handle, &needed])?;
        }
    }
    Ok(())
}

pub(super) fn read(db: &Connection, handle: ResultHandle) -> Result<Option<String>, Failure> {
    let mut select = db.prepare_cached("SELECT text FROM blobs WHERE handle = ?1")?;
    Ok(select.query_row([handle.to_string()], |row| row.get(0)).optional()?)
}

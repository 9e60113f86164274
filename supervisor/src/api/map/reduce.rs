//! The last step of a map, which gets the items' results by a handle.

use std::collections::BTreeMap;

use depute_messages::{Blob, Delegation};
use serde_json::json;

use super::MapItem;
use crate::durable::map::MapResult;

const MAX_BYTES: usize = 64 << 20;

pub(super) struct Reduce {
    delegation: Delegation,
    /// A line for each result, by its index.
    lines: BTreeMap<u64, String>,
    bytes: usize,
}

impl Reduce {
    pub(super) fn new(delegation: Delegation) -> Self {
        Self { delegation, lines: BTreeMap::new(), bytes: 0 }
    }

    pub(super) fn add(&mut self, MapResult { index, key, output, .. }: &MapResult) {
        let text = if output.status.is_success() { ("result", &output.result) } else { ("error", &output.error) };
        let line = json!({"index": index, "key": key, text.0: text.1}).to_string() + "\n";
        self.bytes += line.len();
        match self.bytes {
            ..=MAX_BYTES => _ = self.lines.insert(*index, line),
            _ => self.lines.clear(),
        }
    }

    /// The step as one more item.
    pub(super) fn into_item(self) -> MapItem {
        if self.bytes > MAX_BYTES {
            return MapItem::invalid("", "the results are over 64 MiB, which is more than a reduce step takes");
        }
        let (count, mut delegation) = (self.lines.len(), self.delegation);
        let results = Blob::new(self.lines.into_values().collect::<String>());
        delegation.task.text += &format!(
            "\n\n[The results of {count} items, one line of JSON each, are in {}. Read or search them with read_result.]",
            results.handle
        );
        MapItem { texts: vec![results], ..MapItem::new("", delegation) }
    }
}

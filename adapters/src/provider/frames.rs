//! Splits a stream of server-sent events into the data of each.

use std::mem;

use serde_json::json;

/// The largest event. The last of a Responses stream repeats the whole reply.
pub(super) const LARGEST: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Frames {
    line: Vec<u8>,
    data: Vec<u8>,
    after_return: bool,
}

impl Frames {
    /// The events that `bytes` completes.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        for &byte in bytes {
            let after_return = mem::replace(&mut self.after_return, byte == b'\r');
            match byte {
                b'\n' if after_return => {}
                b'\n' | b'\r' => events.extend(self.end_line()),
                _ => self.line.push(byte),
            }
        }
        events
    }

    /// The bytes of the event that is not yet complete.
    pub(super) fn pending(&self) -> usize {
        self.line.len() + self.data.len()
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        if self.line.is_empty() {
            return Some(mem::take(&mut self.data)).filter(|data| !data.trim_ascii().is_empty());
        }
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(error) = line.strip_prefix(b"error:") {
            // llama.cpp reports a failure in a field of its own.
            let error = serde_json::from_slice(error).unwrap_or_else(|_| json!(String::from_utf8_lossy(error).trim()));
            self.data = json!({ "error": error }).to_string().into_bytes();
        }
        self.line.clear();
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_for_any_line_ending_and_any_split() {
        for ending in ["\n", "\r\n", "\r"] {
            let stream = "\u{feff}data: é\n\n: ping\n\nevent: x\ndata:1\ndata:2\n\n\n".replace('\n', ending);
            for size in 1..stream.len() {
                let mut frames = Frames::default();
                let events: Vec<_> = stream.as_bytes().chunks(size).flat_map(|bytes| frames.push(bytes)).collect();
                assert_eq!(events, [" é\n".as_bytes(), b"1\n2\n"]);
            }
        }
    }
}

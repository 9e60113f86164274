//! Images and PDFs.
//!
//! A transcript has only an attachment's *marker*, which names its handle. Its bytes are kept as any text that was set
//! aside is, in the form of a data URL. So it passes between sessions, stores and pools as any handle does.

mod file;
mod shared;

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

pub use self::file::AttachmentError;
use self::file::File;
pub use self::shared::free_unused;
use crate::{Blob, ResultHandle};

/// What stands for the context window of a model that states none.
pub const LARGE_WINDOW: u64 = 1 << 20;
/// The most markers that outlast a cut, so that a text full of them can still be made short.
const MOST_CUT: usize = 100;
const MARKER: &str = "[attachment ";

/// A PNG, JPEG, GIF, WebP or PDF that has been checked. All that have the same bytes share one copy.
///
/// It is displayed as its marker, `[attachment res_…]`. A model is shown the attachment where that stands in a user's message or
/// a tool's result, if its session holds the [handle](Self::handle).
#[derive(Clone)]
pub struct Attachment {
    handle: ResultHandle,
    file: File,
    url: Arc<str>,
}

impl Attachment {
    /// The most bytes of any attachment. An image may have half as many.
    pub const MAX_BYTES: usize = 20 << 20;

    /// Checks the type, the size and the dimensions of a file's `bytes`.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self, AttachmentError> {
        let file = File::of(bytes.as_ref())?;
        let mut url = format!("data:{};base64,", file.media_type);
        BASE64_STANDARD.encode_string(bytes, &mut url);
        let handle = ResultHandle::of(&url);
        Ok(Self::loaded(handle).unwrap_or_else(|| shared::share(Self { handle, file, url: url.into() })))
    }

    /// The media type of a file that has this `start`, if it is one that can be attached. Twelve bytes are enough.
    #[doc(hidden)]
    pub fn media_type_of(start: &[u8]) -> Option<&'static str> {
        file::media_type(start)
    }

    /// What a session must hold to see it or pass it on.
    pub fn handle(&self) -> ResultHandle {
        self.handle
    }

    /// Such as `image/png` or `application/pdf`.
    pub fn media_type(&self) -> &'static str {
        self.file.media_type
    }

    /// An image's width and height in pixels. A PDF has none.
    pub fn dimensions(&self) -> Option<(u32, u32)> {
        self.file.dimensions
    }

    /// Its bytes as a `data:` URL.
    pub fn data_url(&self) -> &str {
        &self.url
    }

    /// Its bytes in base64.
    pub fn base64(&self) -> &str {
        base64_of(&self.url)
    }

    /// A copy of its bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(self.base64()).unwrap_or_default()
    }
}

#[doc(hidden)]
impl Attachment {
    /// The attachment of this handle, if this process has it in memory.
    pub fn loaded(handle: ResultHandle) -> Option<Self> {
        shared::find(handle)
    }

    /// The attachment whose data URL is `text`. It is checked again, since any text that is set aside may look like one.
    pub fn stored(text: &str) -> Option<Self> {
        Self::new(BASE64_STANDARD.decode(base64_of(text)).ok()?).ok().filter(|it| it.data_url() == text)
    }

    pub fn blob(&self) -> Blob {
        Blob { handle: self.handle, text: self.url.clone(), needs: Vec::new() }
    }
}

fn base64_of(url: &str) -> &str {
    url.split_once(',').map_or("", |(_, data)| data)
}

/// Whether `text` starts as the data URL of an attachment does.
pub(crate) fn is_data_url(text: &str) -> bool {
    text.starts_with("data:image/") || text.starts_with("data:application/pdf;")
}

/// What makes a model see the attachment of `handle`.
pub fn marker(handle: ResultHandle) -> String {
    format!("{MARKER}{handle}]")
}

/// The attachments whose markers `text` has, each once, in order.
pub fn marked_in(text: &str) -> impl Iterator<Item = ResultHandle> {
    let mut seen = BTreeSet::new();
    let handles = text.split(MARKER).skip(1).filter_map(|rest| {
        let handle: ResultHandle = rest.get(..rest.bytes().take(40).position(|byte| byte == b']')?)?.parse().ok()?;
        (handle.is_attachment() && rest.starts_with(&format!("{handle}]"))).then_some(handle)
    });
    handles.filter(move |&handle| seen.insert(handle))
}

/// Adds to `text` the marker of each attachment among `handles`, unless it has that.
pub fn mark(text: &mut String, handles: impl IntoIterator<Item = ResultHandle>) {
    let handles: Vec<_> = handles.into_iter().filter(|handle| handle.is_attachment()).collect();
    let marked: BTreeSet<_> = marked_in(if handles.is_empty() { "" } else { text }).collect();
    for handle in handles.into_iter().filter(|handle| !marked.contains(handle)) {
        let _ = write!(text, "{}{}", if text.is_empty() { "" } else { "\n" }, marker(handle));
    }
}

/// The markers that `whole` has and its `start` lacks, a line each.
pub fn markers_cut_from(whole: &str, start: &str) -> String {
    let kept: BTreeSet<_> = marked_in(start).collect();
    marked_in(whole)
        .filter(|handle| !kept.contains(handle))
        .take(MOST_CUT)
        .map(|handle| marker(handle) + "\n")
        .collect()
}

/// `text` with a note that says `why` not in place of the marker of `handle`.
pub fn withhold(text: &str, handle: ResultHandle, why: &str) -> String {
    text.replace(&marker(handle), &format!("[the attachment {handle} is not shown: {why}]"))
}

impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&marker(self.handle))
    }
}

/// Shows none of its bytes.
impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("handle", &self.handle).field("file", &self.file).finish_non_exhaustive()
    }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

impl Eq for Attachment {}

/// For `serde(with)`: attachments as their data URLs. `Attachment` is not `Serialize`, so that no tool returns one as text.
pub(crate) mod as_urls {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Attachment;

    pub(crate) fn serialize<S: Serializer>(attachments: &[Attachment], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(attachments.iter().map(Attachment::data_url))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Attachment>, D::Error> {
        let attachment = |url: &String| Attachment::stored(url).ok_or_else(|| D::Error::custom("a bad attachment"));
        Vec::<String>::deserialize(deserializer)?.iter().map(attachment).collect()
    }
}

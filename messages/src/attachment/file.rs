//! What the bytes of a file say that it is, and whether it may be attached.

use super::Attachment;

const PDF: &str = "application/pdf";
/// Anthropic takes no more, and the others scale an image down to far less.
const LONGEST_SIDE: usize = 8000;

/// Why a file cannot be attached.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AttachmentError {
    /// Its first bytes are of none of the five types.
    #[error("it is no PNG, JPEG, GIF, WebP or PDF")]
    UnknownType,
    /// It is an image of over 10 MiB, or a PDF of over 20.
    #[error("it is too large: an image may have 10 MiB, and a PDF 20 MiB")]
    TooLarge,
    /// It is an image with a side of over 8,000 pixels.
    #[error("it has {width} by {height} pixels, and an image may have {LONGEST_SIDE} a side")]
    #[non_exhaustive]
    TooManyPixels {
        /// In pixels.
        width: usize,
        /// In pixels.
        height: usize,
    },
    /// Its header cannot be read, or its end is missing.
    #[error("it is damaged or cut short")]
    Damaged,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct File {
    pub(super) media_type: &'static str,
    pub(super) dimensions: Option<(u32, u32)>,
}

pub(super) fn media_type(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', ..] => PDF,
        _ => return None,
    })
}

impl File {
    pub(super) fn of(bytes: &[u8]) -> Result<Self, AttachmentError> {
        let media_type = media_type(bytes).ok_or(AttachmentError::UnknownType)?;
        if bytes.len() > Attachment::MAX_BYTES / if media_type == PDF { 1 } else { 2 } {
            return Err(AttachmentError::TooLarge);
        }
        let dimensions = (media_type != PDF).then(|| dimensions(bytes)).transpose()?;
        is_whole(media_type, bytes).then_some(Self { media_type, dimensions }).ok_or(AttachmentError::Damaged)
    }
}

fn dimensions(image: &[u8]) -> Result<(u32, u32), AttachmentError> {
    match imagesize::blob_size(image).map(|size| (size.width, size.height)) {
        Ok((width @ 1..=LONGEST_SIDE, height @ 1..=LONGEST_SIDE)) => Ok((width as u32, height as u32)),
        Ok((width @ 1.., height @ 1..)) => Err(AttachmentError::TooManyPixels { width, height }),
        _ => Err(AttachmentError::Damaged),
    }
}

/// What follows the segments of a JPEG that come before its pixels. One of those may hold a thumbnail, with an end of its own.
fn after_headers(mut jpeg: &[u8]) -> &[u8] {
    while let &[0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = jpeg {
        jpeg = jpeg.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    jpeg
}

/// Whether the file has the end that its type calls for. Cameras and editors put more after that.
fn is_whole(media_type: &str, bytes: &[u8]) -> bool {
    let has = |end: &[u8]| bytes.windows(end.len()).rev().any(|window| window == end);
    match (media_type, bytes) {
        ("image/png", _) => has(b"IEND"),
        ("image/jpeg", _) => after_headers(&bytes[2..]).windows(2).any(|window| window == b"\xff\xd9"),
        ("image/gif", _) => has(b"\0;"),
        ("image/webp", &[_, _, _, _, a, b, c, d, ref rest @ ..]) => {
            rest.len() >= u32::from_le_bytes([a, b, c, d]) as usize
        }
        _ => has(b"%%EOF"),
    }
}

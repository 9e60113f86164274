//! Files that have the header and the end of their type, and nothing that could be drawn.

use depute::Attachment;

/// The same `seed` and sizes give the same bytes.
pub(crate) fn png_bytes(width: u32, height: u32, padding: usize, seed: u8) -> Vec<u8> {
    let (width, height) = (width.to_be_bytes(), height.to_be_bytes());
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", &width[..], &height, &vec![seed; padding + 9], b"\0\0\0\0IEND\xaeB`\x82"]
        .concat()
}

pub(crate) fn png(seed: u8) -> Attachment {
    Attachment::new(png_bytes(640, 480, 300, seed)).unwrap()
}

pub(crate) fn pdf() -> Attachment {
    Attachment::new("%PDF-1.7\n%%EOF\n").unwrap()
}

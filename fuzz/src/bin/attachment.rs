//! Any bytes are refused, or are an attachment that keeps them whole and is within the limit on pixels.
#![no_main]

use depute::Attachment;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(attachment) = Attachment::new(bytes) {
        assert_eq!(attachment.to_bytes(), bytes);
        assert!(
            attachment.dimensions().is_none_or(|(width, height)| width.min(height) > 0 && width.max(height) <= 8000)
        );
    }
});

//! Any bytes are refused, or are a frame that is written and read back as itself.
#![no_main]

#[path = "../../../adapters/src/nats/envelope.rs"]
mod envelope;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(content) = envelope::open(bytes) {
        let written = envelope::seal(&content).expect("it is no larger than what it was read from");
        assert_eq!(envelope::open(&written).expect("it was just written"), content);
    }
});

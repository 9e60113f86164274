//! A reply is split into its `<think>` block and its answer with nothing lost, however the stream cut it.
#![no_main]

#[path = "../../../adapters/src/provider/wire/think.rs"]
mod think;

// Each `|` is where the stream cuts the reply.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut think = think::Think::default();
    let answer = String::from_iter(text.split('|').map(|piece| think.push(piece))) + &think.end();
    assert_eq!(think.block + &answer, text.replace('|', ""));
});

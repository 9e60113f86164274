//! How large a session's next request is likely to be, and how large it may be. No bound rests on these estimates.

use depute_messages::{LongWork, Tokens};

use crate::node::SessionNode;
use crate::session::SessionSetup;
use crate::session::afford::BYTES_A_TOKEN;
use crate::state::{Ending, Size};

const DEFAULT_WORKING_SIZE: u64 = 32_000;
/// Few texts have more bytes a token. A rescue reckons with this, so that it spares a request that would have fitted.
const MOST_BYTES_A_TOKEN: f64 = 5.0;

/// The words after which a server's refusal gives its window.
const BEFORE_WINDOW: [&str; 8] = [
    "maximum context length is",
    "maximum prompt length is",
    "maximum model length of",
    "tokens allowed",
    "available context size",
    "context window of",
    "`context_window` is",
    "tokens >",
];

/// That a request did not fit the window.
#[derive(Clone, Copy, Default)]
pub(in crate::session) struct Refused {
    /// The window, if the refusal names it.
    pub(super) window: Option<u64>,
}

impl Refused {
    pub(in crate::session) fn of(ending: &Ending) -> Self {
        let Ending::Short(_, why) = ending else { return Self::default() };
        let number_after = |words: &&str| {
            let rest = why.split_once(words)?.1.trim_start_matches([' ', '(']);
            rest.chars()
                .take_while(|&it| it.is_ascii_digit() || it == ',')
                .filter(|&it| it != ',')
                .collect::<String>()
                .parse()
                .ok()
        };
        Self { window: BEFORE_WINDOW.iter().filter_map(number_after).find(|&window| window > 0) }
    }
}

/// Turns the bytes of a session's transcript into tokens, and back.
pub(in crate::session) struct Gauge {
    pub(super) size: Size,
    /// The tokens of a request whose transcript had so many bytes.
    known: (f64, f64),
    bytes_a_token: f64,
    /// The smallest context window that is known.
    pub(super) window: Option<u64>,
}

impl Gauge {
    pub(in crate::session) fn of<N: SessionNode>(session: &SessionSetup<N>) -> Self {
        let size = session.node.context().read(|it| it.progress().log.view().size);
        let usual = if session.node.long_work().compacts() { BYTES_A_TOKEN as f64 } else { MOST_BYTES_A_TOKEN };
        // A fallback takes what the first model refuses.
        let listed = session.model.chain().try_fold(0, |most, model| Some(model.context_window?.get().max(most)));
        let stated = session.template.preamble.settings.context_window.map(Tokens::get);
        Self::new(size, session.template.preamble_bound as f64, usual, listed, stated)
    }

    /// The `preamble` is in bytes, and a token has the `usual` bytes at most. The window that is `listed` is the
    /// model's own, and the one that is `stated` is the posture's.
    fn new(size: Size, preamble: f64, usual: f64, listed: Option<u64>, stated: Option<u64>) -> Self {
        let known = size.measured.map_or((preamble / usual, 0.0), |(tokens, bytes)| (tokens as f64, bytes as f64));
        // A window that a request has passed is not the real one.
        let found =
            listed.into_iter().chain(size.window).filter(|&window| window as f64 >= known.0 || size.measured.is_none());
        let window = match stated {
            Some(stated) => size.window.into_iter().chain([stated]).min(),
            None => found.min(),
        };
        Self { size, known, bytes_a_token: ((preamble + known.1) / known.0).clamp(1.0, usual), window }
    }

    /// The likely tokens of the next request.
    pub(in crate::session) fn likely(&self) -> u64 {
        (self.known.0 + (self.size.bytes as f64 - self.known.1) / self.bytes_a_token) as u64
    }

    /// The bytes of transcript with which a request is likely to have so many `tokens`.
    pub(super) fn capacity(&self, tokens: u64) -> u64 {
        (self.known.1 + (tokens as f64 - self.known.0) * self.bytes_a_token) as u64
    }

    /// The bytes that so many `tokens` of a transcript are likely to be.
    pub(super) fn bytes(&self, tokens: u64) -> u64 {
        (tokens as f64 * self.bytes_a_token) as u64
    }
}

/// The tokens that compaction keeps a request within, which leave a quarter of the `window` for the reply.
pub(super) fn working_size(long_work: LongWork, window: Option<u64>) -> u64 {
    let wanted = long_work.working_size.map_or(DEFAULT_WORKING_SIZE, Tokens::get);
    wanted.min(window.map_or(u64::MAX, |window| window / 4 * 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_is_read_from_each_providers_refusal() {
        for (words, window) in [
            ("This model's maximum context length is 4096 tokens. However, you requested 9000 tokens", Some(4096)),
            ("prompt is too long: 210000 tokens > 200000 maximum", Some(200_000)),
            (
                "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
                Some(1_048_576),
            ),
            ("request (5000 tokens) exceeds the available context size (4096 tokens)", Some(4096)),
            ("This model's maximum prompt length is 131,072 but the request contains 140000 tokens.", Some(131_072)),
            ("This model's maximum context length is 0 tokens.", None),
            ("Your input exceeds the context window of this model.", None),
        ] {
            let ending = Ending::partial(format!("http://127.0.0.1:8080/v1 answered 400: {words}"));
            assert_eq!(Refused::of(&ending).window, window, "{words}");
        }
    }

    #[test]
    fn sizes_are_reckoned_from_the_last_count_or_else_from_the_usual_bytes_of_a_token() {
        for (measured, expected) in [(None, (1300, 7200, 400)), (Some((1600, 4000)), (1733, 5200, 300))] {
            let gauge = Gauge::new(Size { bytes: 4400, measured, ..Size::default() }, 800.0, 4.0, None, None);
            assert_eq!((gauge.likely(), gauge.capacity(2000), gauge.bytes(100)), expected);
        }
    }

    #[test]
    fn a_window_that_a_request_has_passed_counts_only_if_the_posture_states_it() {
        for (counted, listed, stated, expected) in [
            (None, Some(100), None, Some(100)),
            (Some(1000), Some(1000), None, Some(1000)),
            (Some(1001), Some(1000), None, None),
            (Some(1001), Some(500), Some(1000), Some(1000)),
        ] {
            let size = Size { measured: counted.map(|tokens| (tokens, 4000)), ..Size::default() };
            assert_eq!(Gauge::new(size, 800.0, 4.0, listed, stated).window, expected);
        }
    }

    #[test]
    fn the_working_size_leaves_a_quarter_of_the_window() {
        let sizes = [None, Some(128_000), Some(8000)].map(|window| working_size(LongWork::default(), window));
        assert_eq!(sizes, [32_000, 32_000, 6000]);
    }
}

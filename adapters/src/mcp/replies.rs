//! Stands between a server and rmcp, which drops a reply that it cannot parse, so that the call would wait until its timeout.
//!
//! Broken characters are mended. Any other such reply is replaced by an error for the same call.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures_util::StreamExt;
use regex::bytes::{Captures, Regex};
use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::ChildStdout;

/// The code of that error. It is outside the range that servers use.
pub(super) const UNREADABLE: i32 = -0x6470_7574;
/// rmcp refuses a longer line by itself.
const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_REDIRECTS: usize = 10;

/// What to do with one message of a server.
#[derive(Debug, PartialEq)]
enum Verdict {
    Pass,
    Replace(String),
    /// It is a reply that does not tell to which call.
    Unattributable,
}

/// `call` is the one that a reply is to, if that is known.
fn judge(message: &[u8], call: Option<&Value>) -> Verdict {
    #[derive(Deserialize)]
    struct Envelope {
        id: Option<Value>,
        method: Option<IgnoredAny>,
    }
    static ID_FIRST_OR_LAST: LazyLock<Regex> = LazyLock::new(|| {
        let (version, id) = (r#""jsonrpc"\s*:\s*"2\.0""#, r#""id"\s*:\s*("?\d+"?)"#);
        Regex::new(&format!(r#"^\s*\{{\s*(?:{version}\s*,\s*)?{id}\s*,|{id}\s*(?:,\s*{version}\s*)?\}}\s*$"#))
            .expect("it is valid")
    });
    static REPLY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*\{(?:\s*"(?:jsonrpc|id)"\s*:[^,]*,)*\s*"(?:result|error)"\s*:"#).expect("it is valid")
    });

    let message = message.strip_prefix("\u{feff}".as_bytes()).unwrap_or(message);
    let error = match serde_json::from_slice(message) {
        // The server could not parse a request, and so cannot say which.
        Ok(ServerJsonRpcMessage::Error(it)) if it.id.is_none() && it.error.code == ErrorCode::PARSE_ERROR => {
            return Verdict::Unattributable;
        }
        Ok(_) => return Verdict::Pass,
        Err(error) => error,
    };
    let mended = mend(message);
    if serde_json::from_str::<ServerJsonRpcMessage>(&mended).is_ok() {
        return Verdict::Replace(mended);
    }
    // The fields that this skips may be of any depth, and have any escapes.
    let id = match serde_json::from_slice(message) {
        Ok(Envelope { id: Some(id @ (Value::Number(_) | Value::String(_))), method: None }) => Some(id),
        // One line of a reply that was spread over many.
        Err(_) if message.trim_ascii().starts_with(br#""jsonrpc""#) => None,
        Err(_) if REPLY.is_match(message) => call.cloned().or_else(|| {
            let found = ID_FIRST_OR_LAST.captures(message)?;
            serde_json::from_slice(found.get(1).or(found.get(2))?.as_bytes()).ok()
        }),
        // A notification, or a line that the server logged to the wrong stream.
        _ => return Verdict::Pass,
    };
    let error = json!({"code": UNREADABLE, "message": format!("its reply cannot be read: {error}")});
    id.map_or(Verdict::Unattributable, |id| {
        Verdict::Replace(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string())
    })
}

/// `message` with U+FFFD for each broken character. A server in JavaScript that cuts a text may leave half of an emoji.
fn mend(message: &[u8]) -> String {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(?<half>\\u(?i:d[89a-f][0-9a-f]{2}))").expect("it is valid")
    });
    let mended = ESCAPES.replace_all(message.trim_ascii(), |found: &Captures| {
        if found.name("half").is_some() { br"\ufffd".to_vec() } else { found[0].to_vec() }
    });
    String::from_utf8_lossy(&mended).into_owned()
}

/// What a server writes to `stdout`. It ends at a broken reply with no id, which fails each call in flight.
pub(super) fn from_pipe(stdout: ChildStdout) -> DuplexStream {
    let (mut reader, (mut writer, checked)) = (BufReader::new(stdout), tokio::io::duplex(64 << 10));
    tokio::spawn(async move {
        let mut is_continued = false;
        loop {
            let mut line = Vec::new();
            let Ok(1..) = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await else { return };
            let is_whole = !is_continued && line.ends_with(b"\n");
            is_continued = !line.ends_with(b"\n");
            match if is_whole { judge(&line, None) } else { Verdict::Pass } {
                Verdict::Pass => {}
                Verdict::Replace(error) => line = (error + "\n").into_bytes(),
                Verdict::Unattributable => return,
            }
            if writer.write_all(&line).await.is_err() {
                return;
            }
        }
    });
    checked
}

fn from_events(events: BoxedSseResponse, call: Option<Value>) -> BoxedSseResponse {
    Box::pin(events.map(move |event| {
        let mut event = event?;
        if let Some(Verdict::Replace(error)) = event.data.as_ref().map(|data| judge(data.as_bytes(), call.as_ref())) {
            event.data = Some(error);
        }
        Ok(event)
    }))
}

/// rmcp's own client, with its streams of events checked. It fails a plain JSON reply by itself.
#[derive(Clone)]
pub(super) struct Http(reqwest::Client);

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<reqwest::Error>;

impl Http {
    pub(super) fn new() -> reqwest::Result<Self> {
        // Any other redirect would lose the message, or take the headers to another host.
        let redirects = Policy::custom(|next| {
            let keeps_body = matches!(next.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            let stays = next.previous().first().is_some_and(|first| first.origin() == next.url().origin());
            if keeps_body && stays && next.previous().len() <= MAX_REDIRECTS { next.follow() } else { next.stop() }
        });
        // rmcp leaves streams unread, and to reuse such a connection stalls.
        reqwest::Client::builder().pool_max_idle_per_host(0).redirect(redirects).build().map(Self)
    }
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let call = if let ClientJsonRpcMessage::Request(request) = &message { Some(json!(request.id)) } else { None };
        Ok(match self.0.post_message(uri, message, session, token, headers).await? {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(from_events(events, call), session)
            }
            other => other,
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        Ok(from_events(self.0.get_stream(uri, session, last_event, token, headers).await?, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_a_character_is_mended_and_the_rest_is_kept() {
        let reply = |text: &str| format!(r#"{{"jsonrpc":"2.0","id":7,"result":{{"a":"{text}"}}}}"#);
        let judged = judge(reply(r"\ude00 \\ud83d \ud83d\ude00 \uD83D").as_bytes(), None);
        assert_eq!(judged, Verdict::Replace(reply(r"\ufffd \\ud83d \ud83d\ude00 \ufffd")));
    }

    #[test]
    fn a_reply_that_cannot_be_parsed_becomes_an_error_for_its_call() {
        let deep = format!(r#"{{"jsonrpc":"2.0","id":7,"result":{{"a":{}{}}}}}"#, "[".repeat(200), "]".repeat(200));
        let broken = [
            deep.as_bytes(),
            br#"{"result":{"id":1,"a":NaN},"jsonrpc":"2.0","id":7}"#,
            br#"{"jsonrpc": "2.0", "id": 7, "result": {"a":"cut o"#,
            br#"{"jsonrpc":"2.0","id":7}"#,
            br#"{"jsonrpc":"2.0","id":7,"result":NaN}"#,
        ];
        for reply in broken {
            let Verdict::Replace(error) = judge(reply, None) else { panic!("{}", reply.escape_ascii()) };
            assert_eq!(serde_json::from_str::<Value>(&error).unwrap()["id"], 7);
        }
        let not_parsed = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no"}}"#;
        for reply in [r#"{"result":{"a":"cut o"#, r#"  "jsonrpc": "2.0","#, not_parsed] {
            assert_eq!(judge(reply.as_bytes(), None), Verdict::Unattributable, "{reply}");
        }
        for other in ["listening…", r#"{"level":"info"}"#, r#"{"jsonrpc":"2.0","id":7,"method":"x","params":NaN}"#] {
            assert_eq!(judge(other.as_bytes(), None), Verdict::Pass, "{other}");
        }
    }
}

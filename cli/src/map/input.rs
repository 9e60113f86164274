//! The items of `depute map`: the lines of a file or of stdin, or the files that a glob matches.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use depute::{Delegation, MapItem};
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::attach::{Attached, LONGEST_IN_A_TASK};
use crate::findings::Finding;
use crate::flags::MapJob;
use crate::journal::OpenJournal;
use crate::print;

const MAX_LINE_BYTES: u64 = 16 << 20;
/// How much of a bad line stands in its result.
const SHOWN_CHARACTERS: usize = 1000;
const MAX_DIGITS: usize = 15;
const READ_AHEAD: usize = 16;
/// How long a map that has stopped waits for the end of a pipe, to say how many items are left.
const COUNTING: Duration = Duration::from_secs(1);

/// Each item's key is the JSON that stands for it in the output.
pub(super) struct Input {
    pub(super) items: BoxStream<'static, MapItem>,
    /// Known at the start, unless the input can be read only once.
    pub(super) total: Option<u64>,
}

/// The number of items, which is known at the end of the input.
pub(super) struct Count(oneshot::Receiver<u64>);

impl Count {
    pub(super) async fn known_soon(self) -> Option<u64> {
        tokio::time::timeout(COUNTING, self.0).await.ok()?.ok()
    }
}

impl Input {
    pub(super) fn open(
        job: &MapJob,
        posture: &str,
        journal: Option<&OpenJournal>,
        events: Option<&Path>,
    ) -> Result<(Self, Count), Finding> {
        let (path, delegation) = (&job.input, Delegation::new(posture, &job.task));
        let unreadable =
            |error: io::Error| Finding::new(path.display(), format_args!("cannot read it as the input: {error}"));
        if print::is_standard(path) {
            return Ok(Self::of(lines(io::stdin()), None, move |line| line.item(false, &delegation)));
        }
        if let Some(pattern) = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists()) {
            let own = job
                .output
                .as_deref()
                .into_iter()
                .chain(events)
                .chain(journal.and_then(|opened| opened.location.file()));
            let (files, task, posture) = (files(pattern, own)?, job.task.clone(), posture.to_owned());
            let total = files.len() as u64;
            return Ok(Self::of(files.into_iter(), Some(total), move |file| file_item(file, &posture, &task)));
        }
        if path.is_dir() {
            return Err(Finding::new(
                path.display(),
                format_args!("it is a folder; for its files, pass --input '{}'", path.join("*").display()),
            ));
        }
        let total = path
            .is_file()
            .then(|| File::open(path).map(|file| lines(file).count() as u64))
            .transpose()
            .map_err(unreadable)?;
        let is_json =
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl") || it.eq_ignore_ascii_case("ndjson"));
        Ok(Self::of(lines(File::open(path).map_err(unreadable)?), total, move |line| line.item(is_json, &delegation)))
    }

    /// Reads on a thread of its own, since a pipe may block for good.
    fn of<T>(
        mut source: impl Iterator<Item = T> + Send + 'static,
        total: Option<u64>,
        item: impl Fn(T) -> MapItem + Send + 'static,
    ) -> (Self, Count) {
        let ((send, mut items), (tell, count)) = (mpsc::channel(READ_AHEAD), oneshot::channel());
        tokio::task::spawn_blocking(move || {
            let mut read = 0;
            let _ = source.by_ref().inspect(|_| read += 1).try_for_each(|it| send.blocking_send(item(it)).ok());
            drop(send);
            tell.send(total.unwrap_or_else(|| read + source.count() as u64))
        });
        (Self { items: stream::poll_fn(move |context| items.poll_recv(context)).boxed(), total }, Count(count))
    }
}

/// A line that is not blank.
struct Line {
    /// From 1, as an editor counts.
    number: u64,
    text: String,
    fault: Option<String>,
}

/// After an error in reading, which is the last line's fault, there are no more.
fn lines(source: impl Read) -> impl Iterator<Item = Line> {
    let mut source =
        Some(BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)));
    let all = (1..).map_while(move |number| {
        let (reader, mut bytes) = (source.as_mut()?, Vec::new());
        let fault = match reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes) {
            Ok(0) => return None,
            Ok(read) if read as u64 == MAX_LINE_BYTES && !bytes.ends_with(b"\n") => {
                reader.skip_until(b'\n').map(|_| Some("is over 16 MiB"))
            }
            read => read.map(|_| str::from_utf8(&bytes).is_err().then_some("is not UTF-8")),
        };
        let fault = fault.map(|fault| fault.map(str::to_owned)).unwrap_or_else(|error| {
            source = None;
            Some(format!("and those after it cannot be read: {error}"))
        });
        // Files that were joined have a byte-order mark where each began.
        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().to_owned();
        Some(Line { number, text, fault })
    });
    all.filter(|line| !line.text.is_empty() || line.fault.is_some())
}

impl Line {
    /// Where lines need not be JSON, only an object or an array is taken as such, so that `007` and `null` stay text.
    fn item(self, must_be_json: bool, delegation: &Delegation) -> MapItem {
        let Self { number, text, fault } = self;
        let fault = match (fault, (must_be_json || text.starts_with(['{', '['])).then(|| text.parse::<Value>())) {
            (Some(fault), _) => fault,
            (_, Some(Ok(value))) => {
                // Parsing rounds a long number, so the line itself is the key, and if it has one, the context too.
                let is_long = |number: &str| number.len() > MAX_DIGITS && !value.to_string().contains(number);
                let is_rounded = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.').any(is_long);
                let context = if is_rounded { text.as_str().into() } else { value };
                return MapItem::new(text.replace('\r', " "), delegation.clone().context(context));
            }
            _ if text.contains('\r') => "has a bare carriage return; save the file with LF or CRLF".to_owned(),
            (_, Some(Err(error))) if must_be_json => {
                format!("is not JSON: {}", error.to_string().replace("line 1 ", ""))
            }
            _ => return MapItem::new(Value::from(&*text).to_string(), delegation.clone().context(text.into())),
        };
        MapItem::invalid(
            Value::from(format!("{text:.SHOWN_CHARACTERS$}")).to_string(),
            format_args!("line {number} {fault}"),
        )
    }
}

/// The files that `pattern` matches, by name, without hidden ones and without the map's `own`.
fn files<'a>(pattern: &str, own: impl Iterator<Item = &'a Path>) -> Result<Vec<PathBuf>, Finding> {
    let own = Vec::from_iter(own.filter_map(|path| path.canonicalize().ok()));
    // SQLite keeps files beside the journal, whose names add a dash and a word to the journal's.
    let is_own = |file: &Path| {
        let Ok(real) = file.canonicalize() else { return false };
        let stem = real.to_str().and_then(|name| name.rsplit_once('-')).map(|(stem, _)| Path::new(stem));
        own.iter().any(|own| *own == real || Some(&**own) == stem.filter(|_| real.extension() != own.extension()))
    };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(pattern, options).map_err(|error| Finding::new(pattern, error))?;
    let mut files = found.collect::<Result<Vec<_>, _>>().map_err(|error| Finding::new(pattern, error))?;
    files.retain(|file| file.is_file() && !is_own(file));
    if files.is_empty() { Err(Finding::new(pattern, "no file matches it")) } else { Ok(files) }
}

fn file_item(file: PathBuf, posture: &str, task: &str) -> MapItem {
    let key = Value::from(file.to_string_lossy()).to_string();
    match Attached::read(task.to_owned(), &[file], LONGEST_IN_A_TASK) {
        Ok(Attached { text, attachments, long_texts }) => {
            let delegation = attachments.into_iter().fold(Delegation::new(posture, text), Delegation::attach);
            long_texts.into_iter().fold(MapItem::new(key, delegation), MapItem::set_aside)
        }
        Err(error) => MapItem::invalid(key, error),
    }
}

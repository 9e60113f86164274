//! `--attach`, and files that `read_file` gives as what they are.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use depute::Attachment;
use serde_json::json;

use crate::world::{Reply, World, delegate, ended};

fn png(padding: usize) -> Vec<u8> {
    [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x04\0\0\0\x04\0\x08\x02\0\0\0"[..], &vec![7; padding], b"IEND"].concat()
}

#[test]
fn an_image_reaches_the_model_the_page_and_show_and_no_transcript() {
    let world = World::new(|_| Reply::Text("a dent"));
    fs::write(world.path("car.PNG"), png(90)).unwrap();
    let run = world.run("--attach car.PNG --id r --events events", 0);
    run.assert_says("set `image_tokens`");
    let (image, show) = (Attachment::new(png(90)).unwrap(), |words: &[&str]| {
        world.subcommand("show").arg("r").args(words).output().unwrap().stdout
    });
    assert_eq!(world.requests()[0].0["messages"][1]["content"][1]["image_url"]["url"], image.data_url());
    assert_eq!(show(&["--handle", &image.handle().to_string()]), png(90));
    show(&["--html", "page"]);
    let has_bytes = |text: Vec<u8>| String::from_utf8(text).unwrap().contains(&BASE64_STANDARD.encode(png(90)));
    let [events, page] = ["events", "page"].map(|name| fs::read(world.path(name)).unwrap());
    assert_eq!([show(&[]), show(&["--json"]), events, page].map(has_bytes), [false, false, false, true]);
}

#[test]
fn a_text_is_the_same_however_it_was_saved_and_a_long_one_goes_by_its_handle() {
    let world = World::new(|_| Reply::Text("done"));
    for text in ["one\ntwo\n".to_owned(), "\u{feff}one\r\ntwo\r\n\r\n".to_owned(), "line\n".repeat(100_000)] {
        world.put("notes", &text);
        ended(world.command("--attach -").stdin(fs::File::open(world.path("notes")).unwrap()).output(), 0);
    }
    let requests = world.requests();
    assert_eq!([requests[0].task(), requests[1].task()], ["go\n\n<file name=\"stdin\">\none\ntwo\n</file>"; 2]);
    assert!(requests[2].task().len() < 200 && requests[2].0["tools"].to_string().contains("read_result"));
}

#[test]
fn a_bad_file_is_named_with_its_cause_before_anything_is_sent() {
    let world = World::new(|_| Reply::Text("done"));
    for (bytes, why) in
        [(&png(90)[..60], "cut short"), (b"caf\xe9", "no UTF-8 text"), (b"", "empty"), (&png(11 << 20), "too large")]
    {
        fs::write(world.path("file"), bytes).unwrap();
        world.run("--attach file", 2).assert_says(why);
    }
    world.run("--attach missing", 2).assert_says("missing");
    assert_eq!(world.request_count(), 0);
}

#[test]
fn children_that_read_one_image_put_one_copy_in_the_journal_and_a_bad_one_is_a_tool_error() {
    let world = World::new(|request| match (request.task(), request.turn()) {
        ("go", 0) => Reply::Calls((0..20).map(|task| delegate("reader", &task.to_string())).collect()),
        (_, 0) => Reply::Calls(["good", "bad"].map(|path| ("read_file", json!({"path": path}))).into()),
        _ => Reply::Text("done"),
    });
    world.put("depute.yaml", "providers: {openai: {image_tokens: 500}}");
    fs::write(world.path("good"), png(300_000)).unwrap();
    fs::write(world.path("bad"), &png(90)[..60]).unwrap();
    world.run("--journal journal.db", 0);
    let seen = world
        .requests()
        .into_iter()
        .filter(|it| it.0.to_string().contains("image_url") && it.results()[1].contains("cut short"));
    assert_eq!(seen.count(), 20);
    let journal = rusqlite::Connection::open(world.path("journal.db")).unwrap();
    let bytes =
        journal
            .query_row("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |row| row.get(0));
    assert!((400_000..800_000).contains(&bytes.unwrap_or(0_i64)));
}

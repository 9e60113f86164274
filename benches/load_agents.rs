//! Loads 1,000 agent files, beside the time that it takes only to read them.
//!
//! ```sh
//! cargo bench --bench load_agents
//! ```

use std::error::Error;
use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use depute::Runtime;
use depute::postures::load_dirs;
use depute::testing::ScriptedModel;

const FILES: usize = 1000;

/// About 8 KiB. Every tenth is not valid YAML.
fn agent(number: usize) -> String {
    let examples = if number.is_multiple_of(10) { " Examples:\n<example>\nuser: \"Go\"\n</example>" } else { "" };
    let (description, prompt) = ("Reviews a change. ".repeat(30), "Read closely, and quote the line.\n".repeat(220));
    let keys = "tools: Read, Write, Edit, Bash, Glob, Grep\nmodel: sonnet";
    format!("---\nname: agent-{number}\ndescription: {description}{examples}\n{keys}\n---\n{prompt}")
}

fn median<T>(mut job: impl FnMut() -> Result<T, Box<dyn Error>>) -> Result<Duration, Box<dyn Error>> {
    let mut times = Vec::new();
    for _ in 0..9 {
        let start = Instant::now();
        black_box(job()?);
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let paths: Vec<_> = (0..FILES).map(|number| folder.path().join(format!("{}/{number}.md", number % 20))).collect();
    for (number, path) in paths.iter().enumerate() {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, agent(number))?;
    }
    assert_eq!(load_dirs([folder.path()])?.len(), FILES);

    let read = median(|| Ok(paths.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?))?;
    let load = median(|| Ok(load_dirs([folder.path()])?))?;
    let model = ScriptedModel::new(|_| depute::Reply::text("done"));
    let build =
        median(|| Ok(Runtime::builder().model(model.clone()).postures(load_dirs([folder.path()])?).build()?))?;
    for (job, time) in [("read the bytes", read), ("load", load), ("load, and build a runtime", build)] {
        println!("{job:<26} {time:>9.1?} {:>5.1}x", time.div_duration_f64(read));
    }
    Ok(())
}

//! Scores a local model on the demo's questions, each through the whole tree.
//!
//! `cargo run --features local --example score [MODEL [QUESTIONS]]`, from the repository's root.

use std::error::Error;

use depute::{LocalModel, Runtime, Workspace};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let model = arguments.next().unwrap_or_else(|| LocalModel::DEFAULT.to_owned());
    let questions = std::fs::read_to_string(arguments.next().as_deref().unwrap_or("demo/questions.txt"))?;
    let runtime = Runtime::builder()
        .model(LocalModel::builder(model).load().await?)
        .tools(Workspace::open(".")?.tools())
        .postures(depute::postures::load_dirs(["demo/postures"])?)
        .build()?;

    let (mut right, mut asked) = (0, 0);
    let lines = questions.trim_start_matches('\u{feff}').lines().map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (question, labels) = line.split_once(" => ").ok_or_else(|| format!("no ` => ` in the line `{line}`"))?;
        let report = runtime.run("lead", question).await?;
        let output = &report.output;
        // The lead has no tool of its own, so a tool call shows that the reader was asked and looked.
        let is_right = output.status.is_success() && output.tool_calls_used > 0 && says(&output.result, labels);
        println!("{} {question}", if is_right { "right" } else { "WRONG" });
        for session in &report.sessions {
            println!("      {}: {:?} => {:?} {}", session.posture, session.task, session.result, session.error);
        }
        right += u32::from(is_right);
        asked += 1;
    }
    println!("{right} of {asked}");
    Ok(())
}

/// Whether `answer` has one of `labels` as a word, and is too short to be a copy of the file.
fn says(answer: &str, labels: &str) -> bool {
    let words: Vec<_> =
        answer.split_whitespace().map(|word| word.trim_matches(|it: char| !it.is_alphanumeric())).collect();
    words.len() <= 30
        && labels.split_whitespace().any(|label| words.iter().any(|word| word.eq_ignore_ascii_case(label)))
}

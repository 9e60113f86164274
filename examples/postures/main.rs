//! Postures from the YAML files beside this one, with the file tools and live events.
//!
//! ```sh
//! cargo run --example postures -- openai:gpt-6-luna    # or: openai:NAME BASE_URL
//! ```

use depute::{EventKind, Provider, Runtime, Workspace, postures};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut model = Provider::builder(&arguments.next().ok_or("usage: postures PROVIDER:NAME [BASE_URL]")?);
    if let Some(url) = arguments.next() {
        model = model.base_url(url);
    }

    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/postures");
    let runtime = Runtime::builder()
        .model(model.build()?)
        .tools(Workspace::open(folder)?.tools())
        .postures(postures::load_dirs([folder])?)
        .build()?;

    let (run, mut events) = runtime.run("lead", "What timeout does the file analyst.yaml set?").watch().await?;
    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::DelegateStart { posture, task, .. } => println!("{posture} starts on {task:?}"),
            EventKind::ToolInvoke { name, arguments, .. } => println!("{name} is called with {arguments}"),
            EventKind::DelegateComplete { posture, status, .. } => println!("{posture} ends as {status}"),
            _ => {}
        }
    }
    let report = run.await;
    println!("{}: {}{}", report.output.status, report.output.result, report.output.error);
    Ok(())
}

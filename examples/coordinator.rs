//! A coordinator with one child route, and a typed tool that only the child may call.
//!
//! ```sh
//! cargo run --example coordinator -- openai:gpt-6-luna    # or: openai:NAME BASE_URL
//! ```

use depute::{AgentDescriptor, Budget, Posture, Provider, Runtime, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The order's number.
    id: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut model = Provider::builder(&arguments.next().ok_or("usage: coordinator PROVIDER:NAME [BASE_URL]")?);
    if let Some(url) = arguments.next() {
        model = model.base_url(url);
    }

    let track = Tool::new("track", "Says where an order is", async |order: Order| match order.id {
        7 => Ok("It left the warehouse on Monday."),
        id => Err(format!("there is no order {id}").into()),
    });
    let clerk = Posture::new("clerk").system("Call track, then say what it found.");
    let support = Posture::new("support")
        .system("Call ask_clerk for anything about an order, then answer the customer.")
        .allowed_tools([])
        .delegates([])
        .child(AgentDescriptor::new("ask_clerk", "Looks up one order"), clerk, ["track"]);

    let runtime = Runtime::builder().model(model.build()?).tool(track.read_only()).posture(support).build()?;
    let report = runtime.run("support", "Where is order 7?").budget(Budget::new().tokens(50_000)).await?;

    println!("{}: {}{}", report.output.status, report.output.result, report.output.error);
    for session in &report.sessions {
        println!("{:>8} tokens  {}", session.usage.tokens, session.posture);
    }
    Ok(())
}

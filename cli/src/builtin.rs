//! The postures that serve when the user brings none.
//!
//! Their prompts are short and name the tool to call, so that a very small model can follow them.

use depute::Posture;

pub(crate) const COORDINATOR: &str = "coordinator";

/// A root that may call every tool and reach each of `others`, under a name that none of them has.
pub(crate) fn coordinator(others: &[Posture]) -> Posture {
    let names: Vec<&str> = others.iter().map(Posture::name).collect();
    let mut name = COORDINATOR.to_owned();
    while names.contains(&name.as_str()) {
        name.insert_str(0, "built-in-");
    }
    // Or a child that may start any agent could start this one.
    let root = Posture::new(name.as_str()).deny([name.as_str()]);
    root.description("Splits a task, and hands out the parts.").delegates(names).system(
        "You coordinate. Call the delegate tool to hand work to the posture that fits it. \
         A posture sees only its task, so put the file names and the question in it. \
         Hand out separate parts at the same time. Then answer the user from the results.",
    )
}

pub(crate) fn specialists() -> Vec<Posture> {
    vec![
        Posture::new("reader")
            .description("Reads a file, and answers a question about it.")
            .system("Call read_file on the file that the task names. Then answer briefly, from what it says.")
            .allowed_tools(["read_file", "list_dir"]),
        Posture::new("searcher")
            .description("Finds which files mention something.")
            .system("Call search_files with a key word of the task. Then answer briefly, naming files and lines.")
            .allowed_tools(["search_files", "find_files", "read_file", "list_dir"]),
        Posture::new("writer")
            .description("Creates or changes a file.")
            .system(
                "To create a file, call write_file with its whole text. To change one, call read_file and then edit_file. \
                 Then say what you wrote, or why you could not.",
            )
            .allowed_tools(["write_file", "edit_file", "read_file", "list_dir"]),
    ]
}

description: Finds and reads files, and answers a question about them.
system_prompt: Read what the task needs. Answer briefly, and name the files that you rely on.
allowed_tools: [read_file, list_dir, find_files, search_files]
default_budget: {max_tokens: 60000, max_tool_calls: 20}

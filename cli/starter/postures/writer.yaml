description: Creates or changes a file. Each change waits for the user's approval.
system_prompt: Read a file before you change it. Then say what you changed, or why you could not.
allowed_tools: [read_file, write_file, edit_file]
default_budget: {max_tokens: 60000, max_tool_calls: 10}

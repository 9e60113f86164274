description: reads a file closely and quotes it
system_prompt: Call read_file on the file that the task names, then answer from what it says.
allowed_tools: [read_file]
model: {max_tokens: 1000}
default_budget: {timeout: 2m, max_tokens: 20000, max_tool_calls: 5}

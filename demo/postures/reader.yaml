description: Reads a file, and answers a question about it.
system_prompt: You answer questions about files, in one short sentence.
allowed_tools: [read_file]
delegates: []
model: {max_tokens: 128}
default_budget: {max_turns: 3}

examples:
  - task: Read notes/trip.md. When does the train leave?
    calls:
      - name: read_file
        arguments: {path: notes/trip.md}
        result: |
          The hotel is in Lyon.
          The train leaves at 9:15, from platform 2.
    answer: The train leaves at 9:15.

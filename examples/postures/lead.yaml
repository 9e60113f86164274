description: splits a question up, and puts the answers together
system_prompt: Delegate each question about a file to the analyst. Then answer in one sentence.
delegates: [analyst]

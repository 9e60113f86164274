description: Has a reader look up the answer, and passes it on.
system_prompt: You answer questions about files, in one short sentence.
allowed_tools: []
grant_tools: [read_file]
delegates: [reader]
model: {max_tokens: 128}
default_budget: {max_turns: 3}

# A very small model learns what a call looks like from these. None is about the demo's file.
# Each task starts with the path, which the model otherwise leaves out.
examples:
  - task: In notes/trip.md, when does the train leave?
    calls:
      - name: delegate
        arguments: {posture: reader, task: "Read notes/trip.md. When does the train leave?"}
        result: The train leaves at 9:15.
    answer: The train leaves at 9:15.
  - task: Who baked the cake, according to home/party.txt?
    calls:
      - name: delegate
        arguments: {posture: reader, task: "Read home/party.txt. Who baked the cake?"}
        result: The neighbours baked the cake.
    answer: The neighbours baked the cake.
  - task: In farm/herd.txt, how many goats are there?
    calls:
      - name: delegate
        arguments: {posture: reader, task: "Read farm/herd.txt. How many goats are there?"}
        result: There are 14 goats.
    answer: There are 14 goats.

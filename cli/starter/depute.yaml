# Flags override these. `depute check` shows what a run could do and spend.

# With none, it is a model of the first provider whose key is set.
# model: openai:gpt-6-luna

scan_dirs: [postures]
posture: lead

# Hard limits on the whole tree. `max_cost: 0.50` limits dollars too.
max_tokens: 200000
max_delegations: 20
timeout: 10m

# Keep long work within the window, and have a session sum up before its budget ends.
compaction: on
closing_answer: early

# With nobody at the terminal, wait in `depute inbox` and exit with 4. Add `budget` to wait for more of that too.
pause_on: [approval, question, outage]

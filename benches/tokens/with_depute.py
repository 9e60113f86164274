"""Runs a job through the depute binary, one process for each of the user's messages."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from jobs import CHILD, CHILD_PROMPT, LEAD_PROMPT, WINDOW, Job

JOURNAL = "journal.db"


def journal_bytes(folder: Path) -> int:
    """The size of the database alone. Its write-ahead log has a bounded size, which would flatter a ratio."""
    with closing(sqlite3.connect(folder / JOURNAL)) as journal:
        (size,) = journal.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    return int(size)


def run(job: Job, url: str, folder: Path, binary: Path, working_size: int | None) -> list[str]:
    fetch = ["mcp__web__fetch"]
    shared = {"model": {"context_window": WINDOW}, "default_budget": {"max_turns": 1_000_000}}
    lead = {"system_prompt": LEAD_PROMPT, "allowed_tools": fetch if job.name == "search" else []}
    reader = {"system_prompt": CHILD_PROMPT, "allowed_tools": fetch if job.name == "research" else []}
    children = {} if job.name == "chat" else {"reader": reader | {"description": CHILD}}
    postures = {"lead": lead | {"delegates": list(children)}, **children}
    (folder / "postures").mkdir()
    for name, posture in postures.items():
        (folder / "postures" / f"{name}.yaml").write_text(json.dumps(posture | shared))

    flags = ["--model", "openai:scripted", "--base-url", f"{url}/v1", "--postures", "postures", "--posture", "lead"]
    flags += ["--compaction", "on", "--max-tokens", "10000000000"]
    if working_size:
        flags += ["--working-size", str(working_size)]
    if job.name != "chat":
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"web": {"url": f"{url}/mcp"}}}))
        flags += ["--mcp-config", "mcp.json"]

    answers: list[str] = []
    for message in job.messages():
        command = [str(binary), "run", message, "--quiet", "--journal", JOURNAL, *flags]
        env = {"OPENAI_API_KEY": "none", "HOME": str(folder)}
        done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"depute exited with {done.returncode} on message {len(answers) + 1} of {job.name}")
        answers.append(done.stdout)
        flags = ["--continue", "--last"]
    return answers

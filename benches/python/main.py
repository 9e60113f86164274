"""depute's Python package beside pydantic-ai and the OpenAI Agents SDK. It needs Linux.

    pip install ./python -r benches/python/requirements.txt
    python benches/python/main.py

In each, a lead delegates to clerks, and each clerk calls one tool. The model and the tool are written in Python.
"""

import asyncio
import importlib
import statistics
import subprocess
import sys
import time
from pathlib import Path

from script import Contestant, Script

CONTESTANTS = ["depute", "pydantic_ai", "openai_agents"]
ROUNDS = 3
LIMIT = 50_000


async def round_trips(contestant: Contestant, count: int) -> None:
    """32 at a time."""
    tasks = iter(range(count))

    async def one_after_another() -> None:
        for task in tasks:
            assert "Monday" in await contestant(f"question {task}", None)

    await asyncio.gather(*(one_after_another() for _ in range(32)))


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


async def measure(name: str, job: str, size: int) -> float:
    script = Script(children=1 if job in ("cpu", "memory") else size, delay=0 if job in ("cpu", "memory") else 0.025)
    contestant: Contestant = importlib.import_module(f"with_{name}").build(script)
    if job == "cpu":
        await round_trips(contestant, 64)
        start = time.process_time()
        await round_trips(contestant, size)
        return (time.process_time() - start) / size * 1e6
    if job == "memory":
        await round_trips(contestant, size)
        return resident_mib()
    if job == "ceiling":
        script.clerk_tokens = 1000
        await contestant("race", LIMIT)
        return script.billed / LIMIT
    start = time.perf_counter()
    await contestant("all", None)
    assert script.calls == size
    return (time.perf_counter() - start) * 1e3


def sample(name: str, job: str, size: int) -> float:
    """Each is a fresh process."""
    return float(subprocess.check_output([sys.executable, __file__, name, job, str(size)]))


def main() -> None:
    print(f"| Work | {' | '.join(CONTESTANTS)} | depute ÷ better peer |\n|---|--:|--:|--:|--:|")
    rows = {}
    for title, job, size in [
        ("CPU for a round trip (µs)", "cpu", 500),
        ("1,000 siblings of 50 ms (ms)", "siblings", 1000),
        ("Tokens billed ÷ limit, 200 racing children", "ceiling", 200),
    ]:
        rounds = [[sample(name, job, size) for name in CONTESTANTS] for _ in range(ROUNDS)]
        ours, *peers = rows[job] = [statistics.median(figures) for figures in zip(*rounds, strict=True)]
        print(f"| {title} | {' | '.join(f'{it:,.2f}' for it in rows[job])} | {ours / min(peers):.3f} |", flush=True)
    many = statistics.median(sample("depute", "siblings", 10_000) for _ in range(ROUNDS))
    print(f"\n10,000 siblings: {many:,.0f} ms, which is {many / rows['siblings'][0]:.1f} times 1,000")
    early, late = (sample("depute", "memory", runs) for runs in (10_000, 100_000))
    print(f"Resident after 10,000 runs and after 100,000: {early:.0f} and {late:.0f} MiB")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(asyncio.run(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))))

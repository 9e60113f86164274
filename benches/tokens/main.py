"""Measures what long jobs cost on depute and its peers, and prints Markdown tables."""

import argparse
import resource
import tempfile
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import with_depute
from billing import Bill
from jobs import JOBS, WINDOW, Job
from script import Script
from server import Server

CONTESTANTS = ["depute", "harness", "deepagents"]
# The share of the window at which both peers compact.
PEERS_THRESHOLD = 0.85


@dataclass(frozen=True)
class Options:
    binary: Path
    working_size: int | None
    """The tokens at which every contestant compacts, in place of its default."""


@dataclass(frozen=True)
class Measurement:
    bill: Bill
    script: Script
    facts: str
    journal_bytes: int
    cpu_seconds: float


def run(contestant: str, job: Job, url: str, folder: Path, options: Options) -> list[str]:
    if contestant == "depute":
        return with_depute.run(job, url, folder, options.binary, options.working_size)
    window = round(options.working_size / PEERS_THRESHOLD) if options.working_size else WINDOW
    # A peer is imported only when it runs, so that depute can be measured with nothing installed.
    if contestant == "deepagents":
        import with_deepagents

        return with_deepagents.run(job, url, window)
    import with_harness

    return with_harness.run(job, url, window, folder)


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(contestant: str, job: Job, options: Options) -> Measurement:
    # The harness's handles are paths in this folder, and are billed, so its name has the same length everywhere.
    with Server(job) as server, tempfile.TemporaryDirectory(prefix="", dir="/tmp") as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        before = cpu_of_children()
        try:
            answers = run(contestant, job, server.url, Path(folder), options)
        finally:
            server.shutdown()
        journal = with_depute.journal_bytes(Path(folder)) if contestant == "depute" else 0
    facts = f"{job.score(answers)} of {len(job.asked)}"
    return Measurement(server.bill, server.script, facts, journal, cpu_of_children() - before)


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells), "|", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def compare(contestants: list[str], jobs: list[Job], options: Options) -> None:
    header("Job", "Contestant", "Tokens", "Dollars", "Cached", "Facts", "Requests", "Summaries", "Lookups", "Refused")
    for job in jobs:
        for contestant in contestants:
            m = measure(contestant, job, options)
            cost = m.bill.total, f"{m.bill.dollars:.3f}", f"{m.bill.cached / m.bill.input:.1%}"
            counts = m.bill.requests, m.script.summaries, m.script.lookups, m.bill.refused
            row(job.name, contestant, *cost, m.facts, *counts)


def scale(jobs: list[Job], options: Options) -> None:
    header("Job", "Steps", "Tokens", "Journal bytes", "CPU seconds", "Facts", "Summaries", "Lookups")
    for job in jobs:
        small, large = (measure("depute", size, options) for size in (job, replace(job, steps=job.steps * 10)))
        for m in small, large:
            cost = m.bill.total, m.journal_bytes, f"{m.cpu_seconds:.2f}"
            row(job.name, m.script.job.steps, *cost, m.facts, m.script.summaries, m.script.lookups)
        before, after = ((m.bill.total, m.journal_bytes, m.cpu_seconds) for m in (small, large))
        row(job.name, "ratio", *(f"{b / a:.1f}" for a, b in zip(before, after, strict=True)), "", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depute", type=Path, default=Path("target/release/depute"), help="the binary")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--working-size", type=int, metavar="TOKENS", help="make every contestant compact at this size")
    parser.add_argument("--scaling", action="store_true", help="run depute alone, at one and ten times the steps")
    args = parser.parse_args()
    if (args.scaling or "depute" in args.contestants) and not args.depute.is_file():
        parser.error(f"there is no binary at {args.depute}: build it, or name it with --depute")
    options = Options(args.depute.resolve(), args.working_size)
    if args.scaling:
        scale([JOBS[name] for name in args.jobs if name != "search"], options)
    else:
        compare(args.contestants, [JOBS[name] for name in args.jobs], options)


if __name__ == "__main__":
    main()

"""The promises, across the bridge."""

import asyncio
import contextvars
import gc
import os
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from cast import calling, program, team

import depute
from depute import ToolCall, tool


async def cancelled_once_started(runtime, started):
    task = asyncio.create_task(runtime.run("lead", "go"))
    await started()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_cancelling_the_task_cancels_each_read_and_waits_for_its_finally():
    all_started, ended, reports = asyncio.Barrier(21), [], []

    @tool(read_only=True)
    async def read():
        try:
            await all_started.wait()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)
            ended.append(1)

    runtime = team(calling(ToolCall("read"), children=20), tools=[read], on_finish=reports.append)
    await cancelled_once_started(runtime, all_started.wait)
    assert len(ended) == 20 and [report.output.status for report in reports] == ["cancelled"]


async def test_a_read_in_a_thread_has_ended_before_the_run_returns():
    started, ended = threading.Event(), []

    @tool(read_only=True)
    def read(caller: depute.Caller):
        started.set()
        while not caller.is_stopping:
            time.sleep(0.01)
        time.sleep(0.1)
        ended.append(1)

    await cancelled_once_started(team(calling(ToolCall("read")), tools=[read]), lambda: asyncio.to_thread(started.wait))
    assert ended == [1]


@pytest.mark.parametrize(("takes", "outcome"), [(0.05, "done"), (1000, "unknown")])
async def test_a_write_gets_its_grace_period_and_no_more(takes, outcome):
    started, reports = asyncio.Event(), []

    async def write():
        started.set()
        await asyncio.sleep(takes)

    runtime = team(calling(ToolCall("write")), tools=[write], grace=2, on_finish=reports.append)
    await cancelled_once_started(runtime, started.wait)
    assert [write.outcome for write in reports[0].writes] == [outcome]


async def test_each_function_has_the_loop_and_the_context_of_whoever_started_the_run():
    tenant, loop, seen = contextvars.ContextVar("tenant"), asyncio.get_running_loop(), []

    def script(request):
        seen.append(asyncio.get_running_loop() is loop and tenant.get() == request.task)
        return request.results[0] if request.turn else ToolCall("who")

    runtime = team(depute.testing.ScriptedModel(script), tools=[tool(lambda: tenant.get(), name="who")])

    async def serve(name):
        tenant.set(name)
        return (await runtime.run("worker", name)).answer

    names = [f"tenant {i}" for i in range(20)]
    assert await asyncio.gather(*map(serve, names)) == names and seen == [True] * 40


def test_one_runtime_serves_loops_one_after_another_and_at_once_and_keeps_nothing_of_them():
    class Data:
        pass

    runtime, data, files = team(calling()), [Data() for _ in range(40)], len(os.listdir("/dev/fd"))
    with ThreadPoolExecutor(4) as threads:
        assert all(report.output.ok for report in threads.map(lambda it: runtime.run_sync("lead", "go", data=it), data))
    data = [weakref.ref(it) for it in data]
    gc.collect()
    assert not any(it() for it in data) and len(os.listdir("/dev/fd")) < files + 20


HANGS = """
    @depute.tool(read_only=True)
    async def read():
        try:
            print("started", flush=True)
            await asyncio.Event().wait()
        finally:
            print("stopped", flush=True)

    runtime = team(calling(ToolCall("read")), tools=[read])
"""


@pytest.mark.parametrize("start", ["runtime.run_sync('lead', 'go')", "asyncio.run(runtime.run('lead', 'go'))"])
def test_ctrl_c_cancels_the_tree(start):
    process = program(f"{HANGS}    {start}", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    out, errors = process.communicate()
    assert out == "stopped\n" and errors.endswith("KeyboardInterrupt\n")


def test_the_interpreter_exits_cleanly_with_runs_in_flight():
    """DEPUTE_EXITS sets how often."""
    code = """
        runtime = team(calling(children=50))
        async def main():
            runs = [runtime.start("lead", "go") for _ in range(20)]
            await asyncio.sleep({wait})
        {start}
    """
    starts = ["asyncio.run(main())", "asyncio.new_event_loop().run_until_complete(main())"]
    for i in range(int(os.environ.get("DEPUTE_EXITS", "12"))):
        process = program(code.format(wait=i % 7 / 50, start=starts[i % 2]))
        errors = process.communicate()[1]
        assert process.returncode == 0 and "panic" not in errors and (i % 2 or errors == ""), errors


def test_a_fork_works_before_the_first_use_and_is_a_clear_error_after(tmp_path):
    code = f"""
        import os
        runtime = team(calling(), journal={str(tmp_path / "journal.db")!r})
        for _ in range(2):
            if os.fork() == 0:
                try:
                    print(runtime.run_sync("worker", "go").answer)
                except depute.DeputeError as error:
                    print(error)
                sys.exit()
            assert os.wait()[1] == 0
            assert runtime.run_sync("worker", "go").output.ok
    """
    process = program(code)
    before, after = process.communicate()[0].splitlines()
    assert (process.returncode, before) == (0, "done") and "fork" in after


async def test_a_runtime_closes_after_its_tools_have_and_can_be_opened_again():
    started, ended = asyncio.Event(), []

    @tool(read_only=True)
    async def read():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.1)
            ended.append(1)

    runtime = team(calling(ToolCall("read")), tools=[read])
    for times in (1, 2):
        async with runtime:
            runtime.start("worker", "go")
            await started.wait()
            started.clear()
        assert len(ended) == times

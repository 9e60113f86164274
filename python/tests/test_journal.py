import asyncio
import json
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cast import calling, program, team, until

import depute
from depute import Budget, Caller, Delegation, ToolCall
from depute.testing import ScriptedModel


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.service)])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "journal.db")
    server, name = os.environ["DEPUTE_POSTGRES"], f"test_{uuid.uuid4().hex}"
    subprocess.run(["psql", f"{server}/postgres", "-qXc", f"CREATE DATABASE {name}"], check=True)
    return f"{server}/{name}"


async def test_an_approval_outlives_its_runtime_and_counts_once(location):
    async def pay(n: int, caller: Caller):
        return f"paid {n} for {caller.data}"

    def desk(**options):
        return team(calling(ToolCall("pay", {"n": 7})), tools=[pay], journal=location, pause_on=["approval"], **options)

    [item] = (await desk().run("lead", "go", id="refund", note="acme")).waiting
    journal, reports = depute.Journal(location), asyncio.Queue()
    assert await journal.inbox() == [item] and item.arguments == {"n": 7}
    await journal.approve(item.id, by="ann", arguments={"n": 9})
    with pytest.raises(depute.InboxError, match="ann"):
        await journal.deny(item.id, by="bob")
    async with desk(on_finish=reports.put) as replica:
        taking_over = asyncio.create_task(replica.take_over())
        assert "paid 9 for acme" in (await reports.get()).answer
    await taking_over


async def test_a_run_that_was_killed_is_resumed_and_its_write_is_not_repeated(location):
    code = f"""
        import os
        journal = depute.Journal({location!r}, lease=1)
        runtime = team(calling(ToolCall("pay")), tools=[depute.tool(lambda: os._exit(9), name="pay")], journal=journal)
        runtime.run_sync("lead", "go", id="cut")
    """
    assert program(code).wait() == 9
    runtime = team(calling(), tools=[depute.tool(lambda: "paid again", name="pay")], journal=location)
    await until(lambda: runtime.journal.runs(state="interrupted"))
    [write] = (await runtime.journal.read("cut")).interrupted
    assert "paid before" in (await runtime.resume("cut", settled={write.key: "paid before"})).answer


async def test_a_tenants_runs_are_continued_billed_shown_by_the_command_and_deleted(location):
    runtime = team(ScriptedModel(lambda request: str(len(request.messages))), journal=location)
    journal, acme = runtime.journal, {"tenant": "acme"}
    await journal.top_up("acme", tokens=100_000)
    first = await runtime.run("worker", "one", labels=acme, account="acme", id="first")
    second = await runtime.run("worker", "two", after="first", account="acme")
    assert second.answer == "3"
    runs = await journal.runs(labels=acme, since=datetime.now(UTC) - timedelta(hours=1))
    assert [(run.id, run.name) for run in runs] == [(second.run_id, None), (first.run_id, "first")]
    spent = first.usage.tokens + second.usage.tokens
    assert (await journal.usage("label:tenant"))["acme"].tokens == (await journal.balance("acme")).tokens_spent == spent
    assert [it.content for it in (await journal.read("first")).transcripts[first.output.session]] == ["one", "1"]

    command = [Path(sys.executable).with_name("depute"), "show", "first", "--json", "--journal", location]
    assert json.loads(await asyncio.to_thread(subprocess.check_output, command))["output"]["Result"] == "1"
    assert await journal.delete(*(run.id for run in runs)) == 2 and await journal.read("first") is None


async def test_a_tool_can_leave_its_result_for_later(location):
    ids = []

    def ask_bank(caller: Caller):
        ids.append(caller.item_id)
        raise depute.Pending("the bank will call")

    runtime = team(calling(ToolCall("ask_bank")), tools=[ask_bank], journal=location)
    waiting = await runtime.run("worker", "go")
    await runtime.journal.answer(ids[0], "booked", by="the bank")
    assert (await runtime.resume(waiting.run_id)).answer == "booked"


async def test_a_resumed_run_answers_in_the_type_of_its_posture(location):
    def script(request):
        return request.results[0] if request.turn else [ToolCall("count")]

    counter = depute.Posture("counter", inherit_tools=True, output_type=list[int])
    tools = [depute.tool(lambda: "[1, 2]", name="count")]
    model = ScriptedModel(script)
    runtime = depute.Runtime(model, postures=[counter], tools=tools, journal=location, pause_on=["approval"])
    waiting = await runtime.run("counter", "go")
    await runtime.journal.approve(waiting.waiting[0].id, by="ann")
    assert (await runtime.resume(waiting.run_id)).answer == [1, 2]


async def test_a_map_goes_on_with_what_was_not_acknowledged_and_then_reduces(location):
    model = ScriptedModel(lambda request: "all" if request.posture == "lead" else f"[{request.task}]")
    runtime, seen = team(model, journal=location), []
    items = [(f"k{i}", str(i)) for i in range(30)]

    def batch():
        return runtime.map(
            "worker", items, id="b", output_type=list[int], reduce=Delegation("lead", "Add"), concurrency=4
        )

    async with batch() as first:
        async for result in first:
            first.acknowledge(result)
            seen += result.answer
            if len(seen) == 10:
                break
    async with batch() as second:
        seen += [result.answer[0] async for result in second]
        report = await second
    assert sorted(seen) == list(range(30)) and (report.answer, report.items.succeeded) == ("all", 30)


async def test_the_items_and_the_reduce_step_each_answer_in_the_type_of_their_posture():
    postures = [depute.Posture("count", output_type=list[int]), depute.Posture("add", output_type=dict[str, int])]
    model = ScriptedModel(lambda request: "[1]" if request.posture == "count" else '{"sum": 2}')
    runtime = depute.Runtime(model, postures=postures)
    async with runtime.map("count", ["a", "b"], reduce=Delegation("add", "Add")) as batch:
        assert [result.answer async for result in batch] == [[1], [1]]
        assert (await batch).answer == {"sum": 2}


async def test_a_map_stops_at_its_budget_and_raises_what_its_input_raises():
    async def broken():
        yield "one"
        raise OSError("the cursor is gone")

    runtime = team(calling())
    report = await runtime.map("worker", (str(i) for i in range(100)), budget=Budget(delegations=10))
    assert (report.output.status, report.items.succeeded) == ("partial", 10)
    with pytest.raises(OSError, match="cursor"):
        await runtime.map("worker", broken())
    with pytest.raises(depute.StartError, match="wroker"):
        await runtime.map("wroker", ["one"])


async def test_readers_of_one_map_share_its_results():
    async def read(batch):
        return [result.key async for result in batch]

    async with team(calling()).map("worker", {str(i): f"task {i}" for i in range(50)}) as batch:
        shares = await asyncio.gather(*(read(batch) for _ in range(4)))
    assert sorted(int(key) for share in shares for key in share) == list(range(50))


@pytest.fixture
def nats(tmp_path):
    command = ["nats-server", "--addr", "127.0.0.1", "--port", "-1", "--jetstream", "--store_dir", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        yield next(f"nats://{line.split()[-1]}" for line in server.stderr if "client connections on" in line)
        server.kill()


@pytest.mark.service
async def test_a_python_tool_runs_in_a_python_worker(nats):
    pool = "gpu"
    code = f"""
        import os
        def where(caller: depute.Caller):
            return f"{{caller.data}} in {{os.getpid()}}"
        asyncio.run(team(calling(ToolCall("where")), tools=[where], nats={nats!r}, pool={pool!r}).work({pool!r}))
    """
    worker = program(code)
    try:
        host = team(calling(), tools=[depute.tool(lambda: "here", name="where")], nats=nats, pool=pool)
        assert f"acme in {worker.pid}" in (await host.run("lead", "go", for_workers="acme")).answer
    finally:
        worker.kill()


async def test_an_exported_run_replays_through_python_hooks(location):
    class Louder(depute.Hook):
        async def before_request(self, caller, request):
            request.system += caller.data

    runtime = team(calling(children=3), journal=location)
    recording = await runtime.journal.export((await runtime.run("lead", "go")).run_id)
    assert await depute.testing.replay(team(None), recording) is None
    assert "LOUD" in str(await depute.testing.replay(team(None, hooks=[Louder()]), recording, data="LOUD"))
    assert "stopped" in (await depute.testing.replay(team(None), recording, budget=Budget(delegations=2))).reason


async def test_a_map_answers_in_the_output_type_of_its_posture():
    runtime = depute.Runtime(ScriptedModel(lambda _: "[7]"), postures=[depute.Posture("typed", output_type=list[int])])
    async with runtime.map("typed", ["a"]) as batch:
        assert [result.answer async for result in batch] == [[7]]

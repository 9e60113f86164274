import functools
import sys
import threading
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from cast import PNG, calling, result_of, team

import depute
from depute import Budget, Caller, ToolCall, tool


@dataclass
class Address:
    city: str


def test_a_schema_comes_from_the_hints_and_the_docstring():
    @tool(read_only=True)
    def ship(
        to: Address, caller: Caller, schema: Literal["a", "b"] = "a", _n: Annotated[int, pydantic.Field(gt=0)] = 1
    ):
        """Ships it.

        Args:
            to: Where it goes.
        """
        return to

    assert (ship.name, ship.description, ship.parameters["required"]) == ("ship", "Ships it.", ["to"])
    assert list(ship.parameters["properties"]) == ["to", "schema", "_n"]
    assert ship.parameters["properties"]["to"]["description"] == "Where it goes."
    assert ship(Address("Oslo"), None) == Address("Oslo")
    with pytest.raises(depute.ConfigError, match=r"\*\*rest"):
        tool(lambda **rest: None)
    with pytest.raises(TypeError, match="readonly"):
        tool(readonly=True)(ship)


async def test_arguments_are_typed_a_plain_function_runs_in_a_thread_and_its_result_is_json():
    def ship(prefix: str, to: Address):
        return {"to": prefix + to.city, "in_thread": threading.current_thread() is not threading.main_thread()}

    tools = [functools.partial(ship, "to ")]
    assert (
        await result_of(ToolCall("ship", {"to": {"city": "Oslo"}}), tools=tools) == '{"to":"to Oslo","in_thread":true}'
    )
    assert "to.city: Field required" in await result_of(ToolCall("ship", {"to": {}}), tools=tools)


@pytest.mark.parametrize("error", [KeyError("lost"), SystemExit("lost"), StopIteration("lost")])
async def test_an_exception_costs_that_call_alone_and_its_traceback_is_logged(error, caplog):
    def broken():
        raise error

    async def sound():
        return "fine \ud83d"

    report = await team(calling(ToolCall("broken"), ToolCall("sound")), tools=[broken, sound]).run("worker", "go")
    assert type(error).__name__ in report.answer and report.answer.endswith("fine ?")
    assert "the tool broken raised" in caplog.text and "in broken" in caplog.text


async def test_a_tool_that_is_not_granted_runs_zero_times():
    ran = []
    runtime = team(calling(ToolCall("pay")), tools=[tool(lambda: ran.append(1), name="pay")])
    report = await runtime.run("lead", "go", capabilities=["worker"])
    assert (ran, report.problems.denial) == ([], 1)


async def test_a_tool_reads_the_data_spends_and_delegates_under_the_budget():
    async def research(caller: Caller):
        async with caller.hold(cost="0.50") as hold:
            hold.settle(cost=Decimal("0.25"))
        with pytest.raises(depute.RefusedError):
            async with caller.hold(cost=1):
                pass
        return f"{caller.data['user']} {(await caller.delegate('worker', 'help')).result}"

    def script(request):
        return "helped" if request.task == "help" else request.results[0] if request.turn else ToolCall("research")

    model = depute.testing.ScriptedModel(script, price=depute.Price(input=0, output=0))
    report = await team(model, tools=[research]).run("lead", "go", data={"user": "ann"}, budget=Budget(cost=1))
    assert (report.answer, report.usage.cost, len(report.sessions)) == ("ann helped", Decimal("0.25"), 2)


async def test_attachments_reach_the_model_from_a_task_and_from_a_tool():
    model = calling(ToolCall("photo"))
    runtime = team(model, tools=[tool(lambda: depute.Attachment(PNG), name="photo")])
    await runtime.run("worker", "go")
    await runtime.run("worker", depute.Task("look", attachments=[depute.Attachment(PNG)]))
    assert [[it.data for it in request.attachments] for request in list(model.requests)[:3]] == [[], [PNG], [PNG]]
    with pytest.raises(depute.ConfigError):
        depute.Attachment(b"plain text")


async def test_posture_folders_and_the_file_tools_work_with_rules(tmp_path):
    (tmp_path / "reader.md").write_text("---\nname: reader\ntools: Read\n---\nYou read.")
    (tmp_path / ".env").write_text("SECRET")
    model = calling(*(ToolCall("read_file", {"path": path}) for path in ["reader.md", ".env"]))
    runtime = depute.Runtime(model, postures=[tmp_path], tools=[depute.Workspace(tmp_path)], deny=["read_file(.env)"])
    answer = (await runtime.run("reader", "go")).answer
    assert "You read." in answer and "SECRET" not in answer


SERVER = """
import json, sys
for line in sys.stdin:
    ask = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "clock", "version": "1"}},
        "tools/list": {"tools": [{"name": "now", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "noon"}]},
    }
    if "id" in ask:
        known = ask["method"] in results
        body = {"result": results[ask["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], **body}), flush=True)
"""


async def test_the_tools_of_an_mcp_server_are_called_and_one_that_is_down_is_logged(caplog):
    servers = {"clock": {"command": sys.executable, "args": ["-c", SERVER]}, "gone": {"command": "/no/such/program"}}
    async with team(
        calling(ToolCall("mcp__clock__now")), tools=[depute.McpServers({"mcpServers": servers})]
    ) as runtime:
        assert (await runtime.run("worker", "go")).answer == "noon"
    assert any(record.name == "depute" and "gone" in record.message for record in caplog.records)


async def test_a_method_is_a_tool_and_a_write_that_raises_is_on_record():
    class Bank:
        @tool
        def pay(self, amount: "int", caller: "Caller | None" = None) -> "Unknown":  # noqa: F821
            raise depute.ModelError(f"{amount} for {caller.posture}")

    report = await team(calling(ToolCall("pay", {"amount": 5})), tools=[Bank().pay]).run("worker", "go")
    assert "5 for worker" in report.answer and [write.outcome for write in report.writes] == ["failed"]

import asyncio
import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pydantic
import pytest
from cast import calling, result_of, team

import depute
from depute import Budget, Message, Posture, Reply, ToolCall, Veto
from depute.testing import ScriptedModel


async def test_racing_children_never_pass_the_limit():
    billed = 0

    class Dear(depute.Model):
        async def complete(self, request):
            nonlocal billed
            await asyncio.sleep(0.01)
            calls = [ToolCall.delegate("worker", str(i)) for i in range(200) if request.posture == "lead"]
            reply = Reply(
                "done", [] if request.turn else calls, input_tokens=1, output_tokens=request.max_output_tokens
            )
            billed += 1 + request.max_output_tokens
            return reply

    account = depute.Account(tokens=1_000_000)
    report = await team(Dear()).run("lead", "go", budget=Budget(tokens=50_000, delegations=200), account=account)
    assert 10_000 < billed == report.usage.tokens == account.balance.tokens_spent <= 50_000
    assert report.problems.child + report.problems.refusal > 100


async def test_a_typed_answer_is_repaired_and_a_run_with_none_says_why():
    class Verdict(pydantic.BaseModel):
        score: int

    runtime = team(ScriptedModel(lambda request: '{"score": 7}' if request.turn else "seven"))
    assert (await runtime.run("worker", "go", output_type=Verdict)).answer == Verdict(score=7)
    starved = await runtime.run("worker", "go", budget=Budget(tokens=1))
    with pytest.raises(ValueError, match="partial"):
        _ = starved.answer


async def test_history_and_roles_reach_the_model():
    small = ScriptedModel(lambda request: " ".join(message.content for message in request.messages), name="small")
    runtime = depute.Runtime(calling(), roles={"small": small}, postures=[Posture("chat", model_role="small")])
    report = await runtime.run("chat", "three", history=[Message("user", "one"), Message("assistant", "two")])
    assert report.answer == "one two three"


async def test_events_stream_and_a_message_steers():
    heard = asyncio.Event()

    async def wait():
        await heard.wait()

    model = ScriptedModel(lambda request: request.messages[-1].content if request.turn else ToolCall("wait"))
    async with team(model, tools=[wait]).start("worker", "order 7") as run:
        deltas = []
        async for event in run:
            if event.type == "tool.invoke":
                assert [session.posture for session in await run.sessions()] == ["worker"]
                await run.send("order 9")
                heard.set()
            deltas += [event.data["text"]] if event.type == "llm.delta" else []
        assert deltas == [(await run).answer] == ["order 9"]


async def test_one_child_can_be_cancelled_while_the_rest_go_on():
    async def script(request):
        if request.task == "task 0":
            await asyncio.Event().wait()
        return await calling(children=2).complete(request)

    async with team(ScriptedModel(script)).start("lead", "go") as run:
        async for event in run:
            if event.type == "delegate.start" and event.data["task"] == "task 0":
                assert (await run.delegate("worker", "extra")).result == "done"
                assert await run.cancel_session(event.data["sub_session_id"])
        assert [session.task for session in (await run).sessions if session.status != "success"] == ["task 0"]


async def test_hooks_rewrite_and_veto():
    class Rewrite(depute.Hook):
        async def before_request(self, caller, request):
            request.system = "Be brief."
            request.messages[0].content = "changed"

        def before_call(self, caller, call):
            if call.name == "other":
                raise Veto("not that one")
            call.arguments["n"] += 1

        async def before_result(self, caller, call, result):
            result.content += "!"

        async def before_reply(self, caller, request, reply):
            reply.text = reply.text.upper()

    model = calling(ToolCall("echo", {"n": 1}), ToolCall("other"))
    tools = [depute.tool(lambda n: n, name="echo"), depute.tool(lambda: "ran", name="other")]
    report = await team(model, tools=tools, hooks=[Rewrite()]).run("worker", "go")
    assert report.answer.startswith("2! | ") and "NOT THAT ONE" in report.answer
    assert {(request.system, request.task) for request in model.requests} == {("Be brief.", "changed")}


async def test_middleware_retries_and_cannot_make_up_an_output():
    async def retry(task, call_next):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call_next("hang"), 0.2)
        return await call_next(f"{task.text} for {call_next.posture}")

    async def forge(task, call_next):
        return "made up"

    async def script(request):
        if request.task == "hang":
            await asyncio.Event().wait()
        return request.task if request.posture == "worker" else await calling().complete(request)

    report = await team(ScriptedModel(script), middleware=[retry]).run("lead", "go")
    assert [session.result for session in report.sessions[1:]] == ["", "task 0 for worker"]
    assert (await team(calling(), middleware=[forge]).run("lead", "go")).problems.refusal == 1


async def test_only_an_approvers_yes_lets_a_write_run():
    def ask(approver):
        return result_of(
            ToolCall("pay", {"n": 9}), tools=[depute.tool(lambda n: f"paid {n}", name="pay")], approver=approver
        )

    assert await ask(lambda approval: approval.tool == "pay") == "paid 9"
    assert "paid 5" in await ask(lambda approval: approval.is_edit or approval.edit({"n": 5}))
    for no in [lambda _: False, lambda _: None, lambda _: "no", lambda _: 1 / 0]:
        assert "paid" not in await ask(no)


async def test_a_model_says_why_it_failed_and_a_bug_in_it_ends_only_its_session():
    asked = []

    def script(request):
        asked.append(request.task)
        if request.task == "bug":
            raise KeyError("lost")
        if asked.count("busy") == 1:
            raise depute.ModelError("busy", "unavailable")
        return "done"

    runtime = team(ScriptedModel(script))
    assert (await runtime.run("worker", "busy")).answer == "done"
    output = (await runtime.run("worker", "bug")).output
    assert output.status == "error" and "KeyError" in output.error


async def test_a_provider_is_called_over_http_and_keeps_its_key_out_of_sight():
    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            choice = {"index": 0, "delta": {"content": self.headers["authorization"]}, "finish_reason": "stop"}
            chunk = {"choices": [choice], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        provider = depute.Provider("openai:own", base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="unreal")
        report = await team(provider).run("worker", "go")
    assert (report.answer, report.usage.tokens, "unreal" in repr(provider)) == ("Bearer unreal", 5, False)


async def test_mistakes_are_exceptions_that_name_their_cause():
    with pytest.raises(depute.ConfigError, match="trakc"):
        depute.Runtime(calling(), postures=[Posture("clerk", allowed_tools=["trakc"])])
    runtime = team(calling())
    with pytest.raises(depute.StartError, match="nobody"):
        await runtime.run("nobody", "go")
    with pytest.raises(depute.StartError, match="nobody"):
        async with runtime.start("nobody", "go"):
            pass
    with pytest.raises(depute.ConfigError, match="negative"):
        await runtime.run("lead", "go", budget=Budget(timeout=timedelta(seconds=-1)))
    with pytest.raises(TypeError, match="bugdet"):
        await runtime.run("lead", "go", bugdet=Budget())
    with pytest.raises(RuntimeError, match="await"):
        runtime.run_sync("lead", "go")

import json
from typing import Any

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from script import Contestant, Script


def call(name: str, arguments: object, id: int = 0) -> Any:
    return ResponseFunctionToolCall(type="function_call", call_id=f"c{id}", name=name, arguments=json.dumps(arguments))


class Scripted(Model):
    def __init__(self, script: Script, is_clerk: bool) -> None:
        self.script, self.is_clerk = script, is_clerk

    async def get_response(self, system_instructions: object, input: list[Any], *_: object, **__: object) -> Any:
        tokens = await self.script.bill(self.is_clerk)
        if len(input) > 1:
            text = ResponseOutputText(type="output_text", text=input[-1]["output"], annotations=[])
            output = [
                ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[text])
            ]
        elif self.is_clerk:
            output = [call("track", {"order_id": 7})]
        else:
            output = [call("delegate", {"input": task}, id) for id, task in enumerate(self.script.tasks())]
        return ModelResponse(output, Usage(requests=1, input_tokens=1, output_tokens=tokens), None)

    def stream_response(self, *_: object, **__: object) -> Any:
        raise NotImplementedError("the benchmark does not stream")


def build(script: Script) -> Contestant:
    """It has no limit on tokens."""
    set_tracing_disabled(True)
    clerk = Agent("clerk", model=Scripted(script, True), tools=[function_tool(script.track)])
    lead = Agent("lead", model=Scripted(script, False), tools=[clerk.as_tool("delegate", "Asks a clerk.")])

    async def run(task: str, _: int | None) -> str:
        return str((await Runner.run(lead, task)).final_output)

    return run

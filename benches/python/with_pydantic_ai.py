from typing import Any

from pydantic_ai import Agent, RunContext
from pydantic_ai.exceptions import UsageLimitExceeded
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage, UsageLimits

from script import Contestant, Script


def build(script: Script) -> Contestant:
    def model(is_clerk: bool) -> Any:
        async def reply(messages: list[Any], _: object) -> Any:
            usage = RequestUsage(input_tokens=1, output_tokens=await script.bill(is_clerk))
            if len(messages) > 1:
                return ModelResponse([TextPart(messages[-1].parts[0].content)], usage=usage)
            if is_clerk:
                return ModelResponse([ToolCallPart("track", {"order_id": 7})], usage=usage)
            return ModelResponse([ToolCallPart("delegate", {"task": task}) for task in script.tasks()], usage=usage)

        return FunctionModel(reply)

    clerk, lead = Agent(model(True), tools=[script.track]), Agent(model(False), deps_type=UsageLimits)

    @lead.tool
    async def delegate(context: RunContext[UsageLimits], task: str) -> str:
        return str((await clerk.run(task, usage=context.usage, usage_limits=context.deps)).output)

    async def run(task: str, limit: int | None) -> str:
        limits = UsageLimits(request_limit=None, total_tokens_limit=limit)
        try:
            return str((await lead.run(task, deps=limits, usage_limits=limits)).output)
        except UsageLimitExceeded:
            return ""

    return run

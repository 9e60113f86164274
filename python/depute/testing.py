"""A scripted model, and the replay of a recorded run."""

import dataclasses
import json
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from depute._bridge import Bridge, Scope
from depute._budget import Budget, Price
from depute._functions import resolved
from depute._json import as_text
from depute._messages import ToolCall
from depute._model import Model, Reply, Request
from depute._runtime import Runtime

__all__ = ["Difference", "ScriptedModel", "replay"]

_Line = str | Reply | ToolCall | Sequence[ToolCall]
_BYTES_A_TOKEN = 4


class ScriptedModel(Model):
    """A model whose replies a plain or async function gives, as a text, a call, a list of calls or a `Reply`.

    It bills a token for four bytes unless the `Reply` has counts, and stops at the output limit as a real model would.

    Attributes:
        requests: The last 1,000 that it got.
    """

    attachment_tokens = 1000

    def __init__(
        self,
        script: Callable[[Request], _Line | Awaitable[_Line]],
        *,
        name: str = "scripted",
        price: Price | None = None,
    ) -> None:
        self.name, self.price = name, price
        self.requests: deque[Request] = deque(maxlen=1000)
        self._script = script

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        line = await resolved(self._script(request))
        if isinstance(line, Reply):
            reply = dataclasses.replace(line)
        else:
            reply = (
                Reply(line) if isinstance(line, str) else Reply(calls=[line] if isinstance(line, ToolCall) else line)
            )
        if reply.input_tokens is None:
            reply.input_tokens = _tokens(request._core.size())
        if reply.output_tokens is None:
            reply.output_tokens = _tokens(len(reply.text) + sum(len(as_text(call.arguments)) for call in reply.calls))
        if reply.output_tokens > request.max_output_tokens:
            reply.output_tokens, reply.is_cut = request.max_output_tokens, True
            reply.text = reply.text[: request.max_output_tokens * _BYTES_A_TOKEN]
        if reply.text:
            request.stream(reply.text)
        return reply


def _tokens(size: int) -> int:
    return -(-size // _BYTES_A_TOKEN)


@dataclasses.dataclass(frozen=True)
class Difference:
    """The first step of a recorded run that would not be the same today. It prints as a few lines for a person.

    Attributes:
        path: The postures from the root down to its session.
        diff: A unified diff from the recorded text to today's. If only a hash was recorded, today's text.
    """

    session: str
    path: list[str]
    task: str
    turn: int
    reason: str
    diff: str
    _text: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self._text


async def replay(
    runtime: Runtime, recording: str, *, budget: Budget | None = None, data: Any = None
) -> Difference | None:
    """Checks what `Journal.export` gave against the postures, tools, hooks and limits of `runtime`.

    It asks no model and runs no tool. With a smaller `budget`, the difference is where the run would have stopped.
    """
    bridge = Bridge.current()
    scope = Scope(bridge, runtime._functions, data)
    found = json.loads(await bridge.begin(runtime._core.replay, (scope.number, recording, budget)))
    return None if found is None else Difference(**found[1], _text=found[0])

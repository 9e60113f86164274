"""Test doubles."""

import dataclasses
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from depute._budget import Price
from depute._functions import resolved
from depute._json import as_text
from depute._messages import ToolCall
from depute._model import Model, Reply, Request

__all__ = ["ScriptedModel"]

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

"""Providers, and models that you write in Python."""

import abc
import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from depute import _core
from depute._bridge import Scope
from depute._budget import Price
from depute._functions import Functions, as_async
from depute._messages import Attachment, Message, ToolCall


@dataclass(frozen=True)
class Provider:
    """A model behind an API, such as `openai:NAME`, `anthropic:NAME`, `gemini:NAME` or `ollama:NAME`.

    Args:
        api_key: By default it is read from the provider's usual environment variable.
        price: By default it is the bundled one, if the model is known.
    """

    spec: str
    _: KW_ONLY
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    price: Price | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model is told of it. Its `parameters` are a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Request:
    """What a session asks of its model. `Hook.before_request` may change its `system` and its `messages`.

    Attributes:
        turn: How many replies the session has had.
        task: The session's task, with its context.
    """

    def __init__(self, call: _core.Call) -> None:
        self._call, self._core = call, call.request()
        self.posture, self.turn, self.task, self.system, self.max_output_tokens = self._core.head()

    def __repr__(self) -> str:
        return f"<Request {self.turn} of {self.posture}: {self.task[:80]!r}>"

    @cached_property
    def messages(self) -> list[Message]:
        return self._messages()

    @property
    def results(self) -> list[str]:
        """The results of the calls of the last turn."""
        return self._core.results()

    @property
    def examples(self) -> list[Message]:
        """The posture's examples, which go before the messages."""
        return [Message._of(message) for message in self._rest["examples"]]

    @property
    def tools(self) -> list[ToolSpec]:
        return [ToolSpec(**spec) for spec in self._rest["tools"]]

    @property
    def output_schema(self) -> dict[str, Any] | None:
        schema: dict[str, Any] | None = self._rest["output_schema"]
        return schema

    @property
    def temperature(self) -> float | None:
        temperature: float | None = self._rest["temperature"]
        return temperature

    @property
    def attachments(self) -> list[Attachment]:
        return [Attachment(data) for data in self._core.attachments()]

    def stream(self, text: str) -> None:
        """In a model, passes on the next piece of its reply, as an `llm.delta` event."""
        self._call.stream(text)

    @cached_property
    def _rest(self) -> Any:
        return json.loads(self._core.rest())

    def _messages(self) -> list[Message]:
        return [Message._of(message) for message in json.loads(self._core.messages())]


@dataclass
class Reply:
    """A model's reply. Without both counts of tokens, its bill is an estimate.

    Args:
        is_cut: Whether it stopped at `max_output_tokens`.
    """

    text: str = ""
    calls: Sequence[ToolCall] = ()
    _: KW_ONLY
    input_tokens: int | None = None
    output_tokens: int | None = None
    is_cut: bool = False

    def _to_json(self) -> dict[str, Any]:
        usage = {"input": self.input_tokens, "output": self.output_tokens}
        return {
            "turn": {"text": self.text, "calls": self.calls},
            "finish": "Length" if self.is_cut else "Complete",
            "usage": None if None in usage.values() else {**usage, "cache_read": 0, "cache_write": 0, "reasoning": 0},
        }


class Model(abc.ABC):
    """A model of your own. The ceiling holds if it bills at most a token for each byte, and `max_output_tokens`.

    Attributes:
        price: A limit on cost needs it.
        attachment_tokens: The most that one attachment is billed. With `None`, the model gets a note in its place.
    """

    name: str = "custom"
    price: Price | None = None
    context_window: int | None = None
    attachment_tokens: int | None = None

    @abc.abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Sends `request` once. Raise `ModelError` if there is no reply."""


def model_spec(model: str | Provider | Model, functions: Functions) -> dict[str, Any]:
    if isinstance(model, str):
        model = Provider(model)
    if isinstance(model, Provider):
        return {"provider": vars(model)}
    complete = as_async(model.complete)

    async def answer(call: _core.Call, _: Scope) -> Reply:
        reply = await complete(Request(call))
        if not isinstance(reply, Reply):
            raise TypeError(f"`complete` must return a depute.Reply, and not a {type(reply).__name__}")
        return reply

    settings = {name: getattr(model, name) for name in ("name", "price", "context_window", "attachment_tokens")}
    return {"python": {"function": functions.add(f"the model {model.name}", answer), **settings}}

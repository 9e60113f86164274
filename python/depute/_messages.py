"""Tasks, attachments and the messages of a conversation."""

import base64
import contextlib
import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from depute import _core
from depute._budget import Budget
from depute._json import StrPath, as_text


class Attachment:
    """A PNG, JPEG, GIF, WebP or PDF, from its bytes or its path."""

    def __init__(self, source: bytes | StrPath) -> None:
        self.data = source if isinstance(source, bytes) else Path(source).read_bytes()
        self.media_type = _core.media_type(self.data)

    def __repr__(self) -> str:
        return f"<Attachment of {len(self.data)} bytes of {self.media_type}>"

    def _to_json(self) -> str:
        return base64.b64encode(self.data).decode()


@dataclass(frozen=True)
class Task:
    """What to do. A plain `str` will do wherever one is taken.

    Args:
        context: Data that goes with the text, as JSON.
    """

    text: str
    _: KW_ONLY
    context: Any = None
    attachments: Sequence[Attachment] = ()

    def _to_json(self) -> dict[str, Any]:
        return vars(self)


def as_task(task: str | Task) -> Task:
    return task if isinstance(task, Task) else Task(task)


@dataclass(frozen=True)
class Delegation:
    """A task for a child of this posture."""

    posture: str
    task: str | Task
    _: KW_ONLY
    budget: Budget | None = None

    def _to_json(self) -> dict[str, Any]:
        return {**vars(self), "task": as_task(self.task)}


@dataclass
class ToolCall:
    """A model's call of a tool. Its `arguments` are a `str` only if the model wrote no JSON object."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str = ""

    @classmethod
    def delegate(cls, posture: str, task: str) -> "ToolCall":
        """The call with which a model delegates."""
        return cls("delegate", {"posture": posture, "task": task})

    def _to_json(self) -> dict[str, str]:
        return {"id": self.id, "name": self.name, "arguments": as_text(self.arguments)}

    @classmethod
    def _of(cls, call: dict[str, str]) -> "ToolCall":
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(call["arguments"]), dict):
                return cls(call["name"], arguments, call["id"])
        return cls(call["name"], call["arguments"], call["id"])


@dataclass
class Message:
    """One message of a conversation. An assistant's may have `calls`, and a tool's has the `call_id` that it answers."""

    role: Literal["user", "assistant", "tool"]
    content: str
    _: KW_ONLY
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str = ""
    is_error: bool = False

    def __post_init__(self) -> None:
        # What only the extension reads, such as a provider's signature of its reasoning.
        self._rest: dict[str, Any] = {}

    def _to_json(self) -> dict[str, Any]:
        if self.role == "assistant":
            return {"Assistant": {**self._rest, "text": self.content, "calls": self.calls}}
        if self.role == "tool":
            result = {"call_id": self.call_id, "content": self.content, "is_error": self.is_error}
            return {"Tool": {"is_delegation": False, **self._rest, **result}}
        if self.role == "user":
            return {"User": self.content}
        raise ValueError(f"a message's role is user, assistant or tool, and not {self.role!r}")

    @classmethod
    def _of(cls, tagged: dict[str, Any]) -> "Message":
        [(role, body)] = tagged.items()
        if role == "User":
            return cls("user", body)
        if role == "Assistant":
            message = cls("assistant", body["text"], calls=[ToolCall._of(call) for call in body["calls"]])
        else:
            message = cls("tool", body["content"], call_id=body["call_id"], is_error=body["is_error"])
        message._rest = body
        return message


def message_json(text: str, attachments: Sequence[Attachment], session: str | None, withdraw: bool) -> dict[str, Any]:
    return {"text": text, "attachments": list(attachments), "session": session, "withdraw": withdraw}

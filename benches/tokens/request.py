"""A Chat Completions request, without the differences in how clients spell the same thing."""

import json
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json


@dataclass(frozen=True)
class Message:
    role: str
    text: str
    answers: Call | None
    """For a tool's result, the call that it answers."""


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class Request:
    def __init__(self, body: Json) -> None:
        tools = [tool["function"] for tool in body.get("tools") or []]
        self.tools: list[str] = [] if body.get("tool_choice") == "none" else [tool["name"] for tool in tools]
        self.messages: list[Message] = []
        calls: dict[str, Call] = {}
        parts = [compact(tools)]
        for message in body["messages"]:
            content = message.get("content") or ""
            text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
            self.messages.append(Message(message["role"], text, calls.get(message.get("tool_call_id"))))
            parts.append(f"<{message['role']}>{text}")
            for made in message.get("tool_calls") or []:
                call = calls[made["id"]] = Call(made["function"]["name"], json.loads(made["function"]["arguments"]))
                parts.append(f"<call>{call.name}{compact(call.arguments)}")
        self.prompt = "\n".join(parts)
        """All that the model sees, and so all that is billed."""

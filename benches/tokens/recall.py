"""How the scripted model finds a fact. It has no memory: everything here depends on the request alone."""

import re
from collections.abc import Iterator

from request import Call, Request

HANDLE = re.compile(
    r"res_[0-9a-f]{32}"  # depute
    r"|/[\w/.-]+/tool-output/[\w/.-]*\w"  # pydantic-ai-harness
    r"|/(?:large_tool_results|conversation_history)/[\w.-]*\w"  # deepagents
)


def visible_fact(request: Request, key: str) -> str | None:
    found = re.search(rf"The code of {key} is [0-9a-f]{{12}}\.", request.prompt)
    return found[0] if found else None


def search(request: Request, handle: str, pattern: str) -> Call:
    if "read_result" in request.tools:
        return Call("read_result", {"handle": handle, "pattern": pattern})
    if "grep_tool_result" in request.tools:
        return Call("grep_tool_result", {"handle": handle, "pattern": pattern})
    return Call("grep", {"path": handle, "pattern": pattern, "output_mode": "content"})


def lookups(request: Request, key: str) -> Iterator[Call]:
    """Yields the calls that could find the key's fact, likeliest first."""
    newest_first = request.messages[::-1]
    # The result of a call that named the key: the page itself, a child's answer, or an earlier search.
    for message in newest_first:
        if message.answers and key in str(message.answers.arguments):
            yield from (search(request, handle, key) for handle in HANDLE.findall(message.text))
    # A handle that came in a task, or with a summary.
    for message in newest_first:
        if message.role != "tool":
            yield from (search(request, handle, key) for handle in HANDLE.findall(message.text))
    if "search_conversation_history" in request.tools:
        yield Call("search_conversation_history", {"query": key})


def next_lookup(request: Request, keys: list[str]) -> Call | None:
    """Returns a call that is still worth making for a fact that the request lacks."""
    made = [message.answers for message in request.messages if message.answers]
    missing = (key for key in keys if not visible_fact(request, key))
    return next((call for key in missing for call in lookups(request, key) if call not in made), None)

"""Hooks, middleware and approvers. An exception in one denies what it was asked about."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from depute import _core
from depute._bridge import Scope, ask
from depute._caller import Caller
from depute._errors import Veto
from depute._functions import Functions, as_async
from depute._json import Time, decode
from depute._messages import Message, Task, ToolCall, as_task
from depute._model import Reply, Request
from depute._report import Output


class Hook:
    """Override the methods that you need. Each may change its last argument in place, or raise `Veto`."""

    async def before_request(self, caller: Caller, request: Request) -> None:
        """Runs before the budget is asked. A veto ends the session as an error."""

    async def before_reply(self, caller: Caller, request: Request, reply: Reply) -> None:
        """Runs before the session or a watcher sees the reply, so with it no text is streamed early."""

    async def before_call(self, caller: Caller, call: ToolCall) -> None:
        """Runs before a call is checked and made."""

    async def before_result(self, caller: Caller, call: ToolCall, result: Message) -> None:
        """Runs before the model reads a call's result."""


def hook_spec(hook: Hook, functions: Functions) -> dict[str, int]:
    """The methods that `hook` overrides. Each answers with what it has changed, if anything."""

    async def before_request(call: _core.Call, scope: Scope) -> object:
        request = Request(call)
        system = request.system
        await as_async(hook.before_request)(Caller(call, scope), request)
        is_changed = "messages" in vars(request) and request.messages != request._messages()
        return request.system if request.system != system else None, request.messages if is_changed else None

    async def before_reply(call: _core.Call, scope: Scope) -> object:
        turn = json.loads(call.json)["turn"]
        reply, original = (Reply(turn["text"], [ToolCall._of(it) for it in turn["calls"]]) for _ in range(2))
        await as_async(hook.before_reply)(Caller(call, scope), Request(call), reply)
        return None if reply == original else (reply.text, reply.calls)

    async def before_call(call: _core.Call, scope: Scope) -> object:
        made, original = (ToolCall._of(json.loads(call.json)) for _ in range(2))
        await as_async(hook.before_call)(Caller(call, scope), made)
        return None if made == original else made

    async def before_result(call: _core.Call, scope: Scope) -> object:
        made, returned = json.loads(call.json)
        result = Message._of(returned)
        await as_async(hook.before_result)(Caller(call, scope), ToolCall._of(made), result)
        return result.content, result.is_error

    methods = {it.__name__: it for it in (before_request, before_reply, before_call, before_result)}
    return {
        name: functions.add(f"{type(hook).__name__}.{name}", method)
        for name, method in methods.items()
        if getattr(getattr(hook, name), "__func__", None) is not getattr(Hook, name)
    }


class CallNext(Protocol):
    """The rest of the middleware, and then the checks and the child.

    Attributes:
        posture: The posture that is to get the task.
        caller: The session that delegates.
    """

    posture: str
    caller: Caller

    async def __call__(self, task: str | Task, *, despite_writes: bool = False) -> Output:
        """Makes one attempt, or raises `RefusedError`. After one that may have written, it needs `despite_writes`."""


Middleware = Callable[[Task, CallNext], Awaitable[Output]]


@dataclass
class _Next:
    posture: str
    caller: Caller
    _call: _core.Call
    _outputs: list[Output]

    async def __call__(self, task: str | Task, *, despite_writes: bool = False) -> Output:
        attempt = {"task": as_task(task), "despite_writes": despite_writes}
        self._outputs.append(decode(Output, await ask(self._call.ask, attempt)))
        return self._outputs[-1]


def middleware_spec(middleware: Middleware, functions: Functions) -> int:
    async def answer(call: _core.Call, scope: Scope) -> object:
        posture, task = json.loads(call.json)
        outputs: list[Output] = []
        output = await middleware(Task(**task), _Next(posture, Caller(call, scope), call, outputs))
        if output not in outputs:
            raise TypeError("a middleware must return what `call_next` gave it; to change a result, use a Hook")
        return output.session

    return functions.add("a middleware", answer)


class Verdict:
    """What an approver can return besides `True` and `False`. See `Approval.defer` and `Approval.edit`."""

    def __init__(self, verdict: object) -> None:
        self._verdict = verdict


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A call of a tool that is not read-only. `is_edit` says that its arguments are no longer the model's."""

    caller: Caller
    tool: str
    arguments: dict[str, Any]
    is_edit: bool

    def defer(self, expiry: Time | None = None) -> Verdict:
        """Puts the call into the journal's inbox. With no answer after `expiry`, it counts as denied."""
        return Verdict({"defer": expiry})

    def edit(self, arguments: dict[str, Any]) -> Verdict:
        """Gives the call other arguments. They pass every check again, so the approver is asked about them too."""
        return Verdict({"edit": arguments})


Approver = Callable[[Approval], Awaitable[bool | Verdict] | bool | Verdict]


def approver_spec(approver: Approver, functions: Functions) -> int:
    async def answer(call: _core.Call, scope: Scope) -> object:
        tool, arguments, is_edit = json.loads(call.json)
        approval = Approval(caller=Caller(call, scope), tool=tool, arguments=arguments, is_edit=is_edit)
        decision = await as_async(approver)(approval)
        if isinstance(decision, Verdict):
            return decision._verdict
        if decision is not True:
            raise Veto("the approver denied it")
        return "approve"

    return functions.add("the approver", answer)

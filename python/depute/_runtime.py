"""The runtime, on which runs start."""

import asyncio
import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, cast, overload
from uuid import UUID
from weakref import WeakSet

from depute import _core
from depute._bridge import Bridge, Function, Scope, outlast
from depute._budget import Account, Budget
from depute._functions import Functions, as_async
from depute._hooks import Approver, Hook, Middleware, approver_spec, hook_spec, middleware_spec
from depute._journal import Journal, StoredRun
from depute._json import StrPath, Time, decode, encode, schema_of
from depute._map import Input, Map, MapItems
from depute._messages import Delegation, Message, Task, as_task
from depute._model import Model, Provider, model_spec
from depute._posture import ClosingAnswer, Posture
from depute._report import Report
from depute._run import Run
from depute._started import Launch
from depute._tools import McpServers, Tool, Workspace

T = TypeVar("T")


class _Shared(TypedDict, total=False):
    data: Any
    account: Account | str
    cache_scope: str


class _New(_Shared, total=False):
    budget: Budget
    id: str | UUID
    labels: Mapping[str, str]
    note: Any
    capabilities: Sequence[str]
    for_workers: Any


class _Conversation(_New, total=False):
    history: Sequence[Message]
    after: str


class Runtime:
    """Models, tools and postures, which any number of runs share, on any event loop.

    It connects to its journal, its servers and its pools at its first use. So it can be made before a fork, as long as
    the parent has used none. As a context manager, it connects on entry and calls `aclose` on exit, as often as you like.

    Args:
        model: Serves each posture that names no role.
        roles: Other models, by the names that postures give as their `model_role`.
        tools: A bare function counts as a tool that writes.
        postures: Postures, and folders of posture files.
        schemas: The types that posture files name as their `output_schema`.
        middleware: Async functions of a `Task` and a `CallNext`, around every delegation. The first is outermost.
        approver: Decides on each call of a tool that is not read-only. With none, such calls are made.
        on_finish: Gets one report for each run that started, however it ended.
        allow: Rules for calls that need no approval.
        deny: Rules for calls that never run.
        instructions: Text for the end of every system prompt.
        pause_on: What a run waits for in the journal, rather than go on without. `question` adds the tool ask_user.
        nats: The URL of the server through which postures with a `pool` run.
        max_concurrency: The most model requests at a time.
        compaction: Whether sessions are kept under `working_size`. With `None`, one is compacted only when it is full.
        patience: How long to wait out an outage of a provider that has answered before.
        grace: How long a write may take to finish once its run is cancelled.
    """

    def __init__(
        self,
        model: str | Provider | Model | None = None,
        *,
        roles: Mapping[str, str | Provider | Model] | None = None,
        tools: Iterable[Callable[..., Any] | Workspace | McpServers] = (),
        postures: Iterable[Posture | StrPath] = (),
        schemas: Mapping[str, Any] | None = None,
        hooks: Iterable[Hook] = (),
        middleware: Iterable[Middleware] = (),
        approver: Approver | None = None,
        on_finish: Callable[[Report[Any]], object] | None = None,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        instructions: str | None = None,
        journal: Journal | StrPath | None = None,
        pause_on: Sequence[Literal["approval", "question", "budget", "outage"]] = (),
        item_expiry: Time | None = None,
        nats: str | None = None,
        default_budget: Budget | None = None,
        max_depth: int | None = None,
        max_concurrency: int | None = None,
        max_runs: int | None = None,
        max_output_tokens: int | None = None,
        compaction: bool | None = True,
        working_size: int | None = None,
        closing_answer: ClosingAnswer = "early",
        retries: int | None = None,
        patience: Time = timedelta(minutes=5),
        grace: Time = timedelta(seconds=5),
        cache: bool = True,
        strict: bool = False,
    ) -> None:
        self.journal = journal if journal is None or isinstance(journal, Journal) else Journal(journal)
        functions = self._functions = Functions()
        self._grace = grace.total_seconds() if isinstance(grace, timedelta) else grace
        self._is_open = self._is_closed = False
        self._scopes: WeakSet[Scope] = WeakSet()
        tools, postures = list(tools), [postures] if isinstance(postures, str | os.PathLike) else list(postures)
        own = (it if isinstance(it, Tool) else Tool(it) for it in tools if not isinstance(it, Workspace | McpServers))

        async def finish(call: _core.Call, _: Scope) -> None:
            assert on_finish is not None
            await as_async(on_finish)(decode(Report, call.json))

        setup = {
            "model": None if model is None else model_spec(model, functions),
            "roles": {role: model_spec(it, functions) for role, it in (roles or {}).items()},
            "functions": [it._spec(functions) for it in own],
            "workspaces": [it for it in tools if isinstance(it, Workspace)],
            "servers": [it for it in tools if isinstance(it, McpServers)],
            "postures": [it for it in postures if isinstance(it, Posture)],
            "folders": [Path(it).absolute() for it in postures if not isinstance(it, Posture)],
            "schemas": {name: schema_of(kind) for name, kind in (schemas or {}).items()},
            "hooks": [hook_spec(it, functions) for it in hooks],
            "middleware": [middleware_spec(it, functions) for it in middleware],
            "approver": None if approver is None else approver_spec(approver, functions),
            "on_finish": None if on_finish is None else functions.add("on_finish", finish),
            "allow": allow,
            "deny": deny,
            "instructions": instructions,
            "pause_on": pause_on,
            "item_expiry": item_expiry,
            "nats": nats,
            "default_budget": default_budget,
            "max_depth": max_depth,
            "max_concurrency": max_concurrency,
            "max_runs": max_runs,
            "max_output_tokens": max_output_tokens,
            "compaction": compaction,
            "working_size": working_size,
            "closing_answer": closing_answer,
            "retries": retries,
            "patience": patience,
            "grace": grace,
            "cache": cache,
            "strict": strict,
        }
        self._build = functools.partial(_core.Runtime, encode(setup), self.journal._core if self.journal else None)
        self._core = self._build()
        self._output_types = {it.name: it.output_type for it in postures if isinstance(it, Posture)}

    @overload
    async def run(self, posture: str, task: str | Task, **options: Unpack[_Conversation]) -> Report[Any]: ...
    @overload
    async def run(
        self, posture: str, task: str | Task, *, output_type: type[T], **options: Unpack[_Conversation]
    ) -> Report[T]: ...
    async def run(
        self, posture: str, task: str | Task, *, output_type: Any = None, **options: Unpack[_Conversation]
    ) -> Report[Any]:
        """Runs a tree of agents with `posture` at its root. To cancel the task that waits cancels the tree.

        Args:
            output_type: The root must answer in JSON of this type, which `Report.answer` then gives.
            budget: Limits the whole tree. By default that is 2,000,000 tokens, 100 children and an hour.
            data: What tools and hooks get as `Caller.data`. It is not stored.
            account: An `Account` that also pays, or the name of one in the journal.
            id: A UUID or any name. If the journal has it, nothing new starts, and that run's report is given.
            labels: To find, bill and delete the run by.
            note: JSON that the journal keeps with the run.
            capabilities: The only tools and postures that the tree may use.
            history: The messages before the task.
            after: A run in the journal whose conversation this one goes on from.
            cache_scope: Runs that name the same scope may reuse each other's results. Others never do.
            for_workers: JSON that is `Caller.data` on a pool's workers.
        """
        return await self._start(posture, task, output_type, options, has_events=False)

    @overload
    def run_sync(self, posture: str, task: str | Task, **options: Unpack[_Conversation]) -> Report[Any]: ...
    @overload
    def run_sync(
        self, posture: str, task: str | Task, *, output_type: type[T], **options: Unpack[_Conversation]
    ) -> Report[T]: ...
    def run_sync(
        self, posture: str, task: str | Task, *, output_type: Any = None, **options: Unpack[_Conversation]
    ) -> Report[Any]:
        """As `run`, on an event loop of its own. Ctrl-C cancels the tree."""
        if asyncio._get_running_loop() is not None:
            raise RuntimeError("run_sync would block this thread's event loop; use `await runtime.run(…)`")
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(self.run(posture, task, output_type=output_type, **options))

    @overload
    def start(self, posture: str, task: str | Task, **options: Unpack[_Conversation]) -> Run[Any]: ...
    @overload
    def start(
        self, posture: str, task: str | Task, *, output_type: type[T], **options: Unpack[_Conversation]
    ) -> Run[T]: ...
    def start(
        self, posture: str, task: str | Task, *, output_type: Any = None, **options: Unpack[_Conversation]
    ) -> Run[Any]:
        """As `run`, but returns at once, with a `Run` to watch and steer."""
        return self._start(posture, task, output_type, options, has_events=True)

    def resume(
        self,
        run: str,
        *,
        budget: Budget | None = None,
        settled: Mapping[str, str | None] | None = None,
        output_type: type[T] | None = None,
        **options: Unpack[_Shared],
    ) -> Run[T]:
        """Goes on with a run of the journal that was interrupted or is waiting.

        Args:
            budget: New totals for its limits, with what it has spent.
            settled: For the key of a write that was cut off, its result if it happened, or `None` if it is to run.
            output_type: The `output_type` that it was started with, if any. Its posture's own needs no repeating.
        """
        stored = {"raise": budget, "settled": settled or {}}
        return self._run(_core.run_id(run), {"resume": run}, output_type, options, _Shared, stored, has_events=True)

    def map(
        self,
        posture: str,
        items: MapItems,
        *,
        output_type: type[T] | None = None,
        concurrency: int | None = None,
        retry_failed: bool = False,
        reduce: Delegation | None = None,
        **options: Unpack[_New],
    ) -> Map[T]:
        """Gives each of `items` to a child of `posture`, under one budget, and reads them only as it needs them.

        With a journal, a map that is started again under its `id`, with the same items, goes on where it was.

        Args:
            items: Tasks, pairs of a key and a task, or a dict of those. A bare task's key is its text.
            budget: Limits the whole map, which by default has no limit. Each item has a run's defaults.
            concurrency: The most items that are at work or unread.
            retry_failed: When it is started again, runs the items that failed once more.
            reduce: A last step, which can read all the results, and whose answer is the report's.
        """
        source, functions = Input(posture, items), Functions(self._functions)
        spec = {
            "function": functions.add("the map's input", functools.partial(source.next)),
            "posture": posture,
            "total": len(items) if isinstance(items, Sized) else None,
            "concurrency": concurrency,
            "retry_failed": retry_failed,
            "reduce": reduce,
        }
        id, kind = _run_id(options), cast(Any, output_type)
        account, plain = _split(options, _New, {"id": id, "output_schema": schema_of(kind)})
        launch = self._launch(id, functools.partial(self._core.map, account), kind, functions, options)
        launch.arguments = (launch.scope.number, plain, spec)
        return Map(launch, source, self._output_types.get(reduce.posture) if reduce else None)

    async def take_over(self, *, data: Callable[[StoredRun], Any] | None = None) -> None:
        """Resumes each run of the journal that has lost its owner or has had its answer, until this is cancelled.

        Run it as a task on every replica. The reports go to `on_finish`.

        Args:
            data: Gives such a run its `Caller.data`, which by default is its `note`. To leave the run, raise `Veto`.
        """
        bridge = Bridge.current()
        choose = as_async(data or (lambda stored: stored.note))
        scope = self._adopting(bridge, lambda call: choose(decode(StoredRun, call.json)))
        await bridge.begin(self._core.ask, {"take_over": {"scope": scope.number, "function": 0}})

    async def work(self, pool: str, *, max_jobs: int | None = None, data: Callable[[Any], Any] | None = None) -> None:
        """Runs the children that other machines send to `pool`. Once cancelled, it lets those that it has end.

        Args:
            data: Turns a run's `for_workers` into `Caller.data`. To refuse the job, raise `Veto`.
        """
        bridge = Bridge.current()
        choose = as_async(data or (lambda note: note))
        scope = self._adopting(bridge, lambda call: choose(json.loads(call.json)))
        spec = {"scope": scope.number, "function": 0, "pool": pool, "max_jobs": max_jobs}
        await outlast(bridge.begin(self._core.ask, {"work": spec}), lambda: self._core.drain(scope.number))

    async def aclose(self, grace: Time = 0) -> None:
        """Starts no more runs, gives those in progress `grace` to end, suspends the rest, and stops its MCP servers."""
        bridge, self._is_closed = Bridge.current(), True
        await bridge.begin(self._core.ask, {"close": {"grace": grace}})
        await asyncio.gather(*(scope.close(self._grace) for scope in bridge.scopes.values() if scope in self._scopes))

    async def __aenter__(self) -> Self:
        if self._is_closed:
            self._core, self._is_open, self._is_closed = self._build(), False, False
        await Bridge.current().begin(self._core.ask, "open")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _start(self, posture: str, task: str | Task, kind: Any, options: _Conversation, has_events: bool) -> Run[Any]:
        id, earlier = _run_id(options), options.get("after")
        more: dict[str, Any] = {"id": id, "output_schema": schema_of(kind)}
        origin = {"run": (posture, as_task(task))}
        if earlier is not None:
            origin, more["posture"] = {"continue": (earlier, as_task(task))}, posture
        return self._run(id, origin, kind, options, _Conversation, more, has_events)

    def _run(
        self, id: str, origin: object, kind: Any, options: _Shared, known: type, more: dict[str, Any], has_events: bool
    ) -> Run[Any]:
        account, plain = _split(options, known, more)
        launch = self._launch(id, functools.partial(self._core.start, account), kind, self._functions, options)
        launch.arguments = {"scope": launch.scope.number, "origin": origin, "options": plain, "has_events": has_events}
        return Run(launch)

    def _launch(self, id: str, start: Any, kind: Any, functions: Sequence[Function], options: _Shared) -> Launch:
        bridge, opened = Bridge.current(), None
        if not self._is_open:
            opened = bridge.begin(self._core.ask, "open")
            opened.add_done_callback(self._note_opening)
        scope = Scope(bridge, functions, options.get("data"))
        self._scopes.add(scope)
        types = self._output_types
        return Launch(id, bridge, scope, opened, start, None, lambda posture: kind or types.get(posture), self._grace)

    def _note_opening(self, opened: "asyncio.Future[None]") -> None:
        self._is_open |= not opened.cancelled() and opened.exception() is None

    def _adopting(self, bridge: Bridge, data_for: Callable[[_core.Call], Any]) -> Scope:
        """A scope whose one function makes the scope of a run that Python did not start."""

        async def prepare(call: _core.Call, _: Scope) -> int:
            scope = Scope(bridge, self._functions, await data_for(call))
            self._scopes.add(scope)
            return scope.number

        return Scope(bridge, [prepare])


def _split(options: _Shared, known: type, more: dict[str, Any]) -> tuple[_core.Account | None, dict[str, Any]]:
    """The account in memory, if there is one, and the options that go as JSON."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {', '.join(sorted(unknown))}")
    plain = more | {name: value for name, value in options.items() if value is not None and name != "data"}
    account = plain.pop("account", None)
    if isinstance(account, Account):
        return account._core, plain
    return None, {**plain, "stored_account": account}


def _run_id(options: _New) -> str:
    given = options.get("id")
    return _core.run_id(None if given is None else str(given))

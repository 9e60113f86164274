"""Connects one event loop to the extension, whose threads never run Python.

Python starts operations there, and gets their results as futures. The extension asks for calls of Python functions,
and each runs here as a task, which is cancelled when the extension no longer wants its result.
"""

import asyncio
import contextlib
import contextvars
import itertools
import logging
import sys
import weakref
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from depute import _core
from depute._errors import ModelError, Pending, RefusedError, Veto
from depute._json import encode

T = TypeVar("T")
Function = Callable[[_core.Call, "Scope"], Awaitable[object]]
"""One of the user's functions, with what turns a call into its arguments and its result into JSON."""
Start = Callable[[_core.Port, int, bytes], _core.Operation]

log = logging.getLogger("depute")

# A loop keeps its bridge through the reader, so the bridge goes when the loop closes.
_bridges: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[Bridge]]" = weakref.WeakKeyDictionary()
_numbers = itertools.count()


class Scope:
    """What the Python functions of one run share: its data, and the context variables of whoever started it."""

    def __init__(self, bridge: "Bridge", functions: Sequence[Function], data: Any = None) -> None:
        self.number = next(_numbers)
        self.functions = functions
        self.data = data
        self.context = contextvars.copy_context()
        self.tasks: set[asyncio.Task[None]] = set()
        self._bridge = bridge
        bridge.scopes[self.number] = self

    async def close(self, grace: float) -> None:
        """Waits for its tasks, which the run has cancelled, so that their `finally` blocks have run."""
        if self.tasks:
            _, stuck = await asyncio.wait(self.tasks, timeout=max(grace, 1))
            if stuck:
                log.warning("%d calls have not stopped, although their run has ended", len(stuck))
        self._bridge.scopes.pop(self.number, None)


class Bridge:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.scopes: dict[int, Scope] = {}
        self.background: set[asyncio.Task[Any]] = set()
        self._loop = loop
        self._port = _core.Port()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._calls: dict[int, asyncio.Task[None]] = {}
        contextvars.Context().run(loop.add_reader, self._port.fileno(), self._read)

    @staticmethod
    def current() -> "Bridge":
        loop = asyncio.get_running_loop()
        known = _bridges.get(loop)
        bridge = known() if known else None
        if bridge is None:
            bridge = Bridge(loop)
            _bridges[loop] = weakref.ref(bridge)
        return bridge

    def spawn(self, work: Any) -> "asyncio.Task[Any]":
        """A task that goes on even if nobody keeps it."""
        task = self._loop.create_task(work)
        self.background.add(task)
        task.add_done_callback(self.background.discard)
        return task

    def begin(self, start: Start, arguments: object) -> "asyncio.Future[Any]":
        """Starts an operation, which stops if its future is cancelled."""
        number = next(_numbers)
        operation = [start(self._port, number, encode(arguments))]
        future = self._waiting[number] = self._loop.create_future()

        def forget(_: object) -> None:
            operation.clear()
            self._waiting.pop(number, None)

        future.add_done_callback(forget)
        return future

    def _read(self) -> None:
        for kind, number, value in self._port.take():
            if kind == "call":
                self._call(number, value)
            elif kind == "done":
                future = self._waiting.get(number)
                if future is not None and not future.done():
                    (future.set_exception if isinstance(value, BaseException) else future.set_result)(value)
            elif kind == "cancel":
                # A second cancel would cut its `finally` block short.
                if (task := self._calls.get(number)) and not task.cancelling():
                    task.cancel()
            elif kind == "release":
                self.scopes.pop(number, None)
            else:
                log.log(number, "%s", value)

    def _call(self, number: int, call: _core.Call) -> None:
        scope = self.scopes.get(call.scope)
        if scope is None:
            return
        task = self._calls[number] = self._loop.create_task(_answer(call, scope), context=scope.context.copy())
        scope.tasks.add(task)

        def forget(_: object) -> None:
            scope.tasks.discard(task)
            del self._calls[number]
            call.raised("lost", "its Python task was cancelled")

        task.add_done_callback(forget)


async def _answer(call: _core.Call, scope: Scope) -> None:
    function = scope.functions[call.function]
    try:
        call.returned(encode(await function(call, scope)))
    except Veto as veto:
        call.raised("veto", _words(veto))
    except Pending as pending:
        call.raised("pending", _words(pending))
    except ModelError as error:
        call.raised(error.kind, _words(error))
    except RefusedError as error:
        call.raised("refused", _words(error))
    # A library that calls `sys.exit` must not end the loop of every other run.
    except (Exception, SystemExit) as error:
        log.exception("%s raised", function.__name__)
        call.raised("error", f"{type(error).__name__}: {_words(error)}")


def _words(error: BaseException) -> str:
    return str(error).encode(errors="replace").decode()


def ask(start: Start, arguments: object) -> "asyncio.Future[Any]":
    return Bridge.current().begin(start, arguments)


async def outlast(future: "asyncio.Future[T]", stop: Callable[[], object]) -> T:
    """Awaits `future`. If the waiting task is cancelled, this calls `stop`, and still waits before it raises."""
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop()
        # Under anyio, as in FastAPI, a task with no shield is cancelled again at each turn of the loop.
        anyio = sys.modules.get("anyio")
        with anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext():
            while not future.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([future])
        if not future.cancelled():
            future.exception()
        raise

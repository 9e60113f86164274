"""What a run and a map share: they start, can be stopped, and end with a report once their Python tasks have ended."""

import asyncio
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from depute import _core
from depute._bridge import Bridge, Scope, Start, outlast
from depute._json import Time, decode, encode
from depute._report import Report, with_output_type

T = TypeVar("T")


@dataclass
class Launch:
    """All that is needed to start one."""

    id: str
    bridge: Bridge
    scope: Scope
    opened: "asyncio.Future[None] | None"
    """If the runtime has yet to open, the operation that opens it. Unlike a start, that can be cut at any point."""
    start: Start
    arguments: object
    output_type: Callable[[str], Any]
    """The type of an answer from the posture of this name."""
    grace: float


class Started(Generic[T]):
    _finished: "asyncio.Future[None] | None" = None
    """If there is one, the report is not asked for until it is done."""

    def __init__(self, launch: Launch) -> None:
        self.id = launch.id
        self._launch = launch
        self._core: _core.Run | _core.Map | None = None
        self._stops: list[object] = []
        self._is_entered = False
        self._reader = asyncio.Lock()
        self._has_started = asyncio.Event()
        self._report: asyncio.Task[Report[T]] = launch.bridge.spawn(self._drive())
        self._report.add_done_callback(lambda _: self._has_started.set())

    def cancel(self) -> None:
        """Stops the whole tree for good. A write in progress gets its grace period. Await it for the report."""
        self._stop("cancel")

    def suspend(self) -> None:
        """Stops the tree, and leaves it in the journal to go on later. With no journal, this cancels it."""
        self._stop("suspend")

    def drain(self, limit: Time) -> None:
        """Starts nothing new, and suspends it once what is in flight has finished, or after `limit`."""
        self._stop({"drain": limit})

    def __await__(self) -> Generator[Any, None, Report[T]]:
        """Gives the report. To cancel the task that waits stops the tree, and that task waits until it has stopped."""
        self._finish()
        return outlast(self._report, self._abandon).__await__()

    def __aiter__(self) -> Self:
        if not self._is_entered:
            raise RuntimeError("iterate inside `async with`, which stops the work if the loop is left early")
        return self

    async def __aenter__(self) -> Self:
        self._is_entered = True
        try:
            await self._started()
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._report.done():
            self._abandon()
            self._finish()
            await outlast(asyncio.ensure_future(asyncio.wait([self._report])), lambda: None)

    def _abandon(self) -> None:
        """Stops it, since whoever started it has gone."""
        self.cancel()
        if (opened := self._launch.opened) is not None:
            opened.cancel()

    def _finish(self) -> None:
        """Notes that nothing more will be read of it but the report."""

    def _stop(self, how: object) -> None:
        if self._core is None:
            self._stops.append(how)
        else:
            self._core.stop(encode(how))

    async def _started(self) -> "_core.Run | _core.Map":
        await self._has_started.wait()
        if self._core is None:
            self._report.result()
        assert self._core is not None
        return self._core

    async def _ask(self, method: object) -> Any:
        return await self._launch.bridge.begin((await self._started()).ask, method)

    async def _drive(self) -> Report[T]:
        """If the loop shuts down it cancels this task, which then stops the tree before it ends."""
        launch, is_cancelled = self._launch, False

        async def wait(future: "asyncio.Future[Any]") -> Any:
            nonlocal is_cancelled
            try:
                return await outlast(future, self._abandon)
            except asyncio.CancelledError:
                is_cancelled = True
                return future.result()

        try:
            if launch.opened is not None:
                await launch.opened
            core = self._core = await wait(launch.bridge.begin(launch.start, launch.arguments))
            self._has_started.set()
            for how in self._stops:
                self._stop(how)
            if (finished := self._finished) is not None:
                await wait(finished)
            report: Report[T] = decode(Report, await wait(launch.bridge.begin(core.ask, "report")))
        finally:
            await launch.scope.close(launch.grace)
        if is_cancelled:
            raise asyncio.CancelledError
        return with_output_type(report, launch.output_type(report.output.posture))

"""A map: many delegations from an iterable, under one budget."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from depute import _core
from depute._bridge import Scope
from depute._errors import Veto
from depute._json import adapter
from depute._messages import Delegation, Task, as_task
from depute._report import Output, Report, Usage, Write, answer_of, with_output_type
from depute._started import Launch, Started

T = TypeVar("T")

MapInput = str | Task | tuple[str, str | Task]
MapItems = Iterable[MapInput] | AsyncIterable[MapInput] | Mapping[str, str | Task]


@dataclass(frozen=True, kw_only=True)
class MapResult(Generic[T]):
    """How one item ended. Its `index` is its place in the input."""

    index: int
    key: str
    output: Output
    usage: Usage
    writes: list[Write] = field(default_factory=list)

    @property
    def answer(self) -> T:
        """As `Report.answer`."""
        answer: T = answer_of(self.output, vars(self).get("_output_type"))
        return answer


class Input:
    """Reads the items in one task, a few ahead, and gives the extension one each time that it asks."""

    def __init__(self, posture: str, items: MapItems) -> None:
        if isinstance(items, str):
            raise TypeError("a map takes many tasks, and not one string")
        self.failure: Exception | None = None
        self._posture = posture
        self._items = items.items() if isinstance(items, Mapping) else items
        self._ready: asyncio.Queue[tuple[str, Delegation] | None] = asyncio.Queue(8)

    async def read(self) -> None:
        try:
            if isinstance(self._items, AsyncIterable):
                async for item in self._items:
                    await self._put(item)
            else:
                for item in self._items:
                    await self._put(item)
        except Exception as error:  # noqa: BLE001 - the map raises it
            self.failure = error
        finally:
            if isinstance(self._items, AsyncGenerator):
                await self._items.aclose()
        await self._ready.put(None)

    async def _put(self, item: MapInput) -> None:
        key, task = item if isinstance(item, tuple) else (as_task(item).text, item)
        await self._ready.put((str(key), Delegation(self._posture, task)))

    async def next(self, _call: _core.Call, _scope: Scope) -> tuple[str, Delegation] | None:
        item = await self._ready.get()
        if item is None and self.failure is not None:
            raise Veto(repr(self.failure))
        return item


class Map(Started[T]):
    """A map in progress. `async for` gives its results as they finish, and `await` its report.

    To await it passes over the results that have not been read. If the input raises, the map stops and raises that.
    To leave its `async with` block early, or to cancel the task that awaits it, suspends it.
    """

    def __init__(self, launch: Launch, items: Input, report_type: Any) -> None:
        self._report_type = report_type
        self._finished = asyncio.get_running_loop().create_future()
        self._input = items
        self._reading: asyncio.Future[str] | None = None
        super().__init__(launch)

    async def __anext__(self) -> MapResult[T]:
        async with self._reader:
            core = await self._started()
            # It is kept, so that a reader who times out loses no result.
            self._reading = self._reading or self._launch.bridge.begin(core.ask, "next")
            result: MapResult[T] | None = adapter(MapResult | None).validate_json(await asyncio.shield(self._reading))
            self._reading = None
        if result is None:
            await self
            raise StopAsyncIteration
        return with_output_type(result, self._launch.output_type(result.output.posture))

    def acknowledge(self, result: MapResult[T]) -> None:
        """Says that `result` is safe with you, so that a map that goes on under this id does not give it again."""
        assert isinstance(self._core, _core.Map)
        self._core.acknowledge(result.index)

    def _abandon(self) -> None:
        self.suspend()
        self._finish()
        super()._abandon()

    def _finish(self) -> None:
        if self._finished is not None and not self._finished.done():
            self._finished.set_result(None)

    async def _drive(self) -> Report[Any]:
        reading = asyncio.create_task(self._input.read())
        try:
            return with_output_type(await super()._drive(), self._report_type)
        finally:
            reading.cancel()
            await asyncio.wait([reading])
            if self._input.failure is not None:
                raise self._input.failure

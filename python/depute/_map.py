"""A map: many delegations from an iterable, under one budget."""

import asyncio
from collections.abc import AsyncIterable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from depute import _core
from depute._bridge import Scope
from depute._errors import Veto
from depute._json import adapter
from depute._messages import Delegation, Task, as_task
from depute._report import Output, Report, Usage, Write, answer_of, with_output_type
from depute._started import Launch, Started

T = TypeVar("T")

MapInput = str | Task | tuple[str, str | Task]


@dataclass(frozen=True)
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
    """Gives the extension one item each time that it asks."""

    def __init__(self, posture: str, items: Iterable[MapInput] | AsyncIterable[MapInput]) -> None:
        if isinstance(items, str):
            raise TypeError("a map takes many tasks, and not one string")
        self.failure: Exception | None = None
        self._posture = posture
        self._items = aiter(items) if isinstance(items, AsyncIterable) else iter(items)

    async def next(self, _call: _core.Call, _scope: Scope) -> tuple[str, Delegation] | None:
        try:
            item = await anext(self._items) if isinstance(self._items, AsyncIterable) else next(self._items)
            key, task = item if isinstance(item, tuple) else (as_task(item).text, item)
            return str(key), Delegation(self._posture, task)
        except (StopIteration, StopAsyncIteration):
            return None
        except Exception as error:
            self.failure = error
            raise Veto(repr(error)) from error


class Map(Started[T]):
    """A map in progress. `async for` gives its results as they finish, and `await` its report.

    To await it passes over the results that have not been read. If the input raises, the map stops and raises that.
    To leave its `async with` block early, or to cancel the task that awaits it, suspends it.
    """

    def __init__(self, launch: Launch, items: Input) -> None:
        self._finished = asyncio.get_running_loop().create_future()
        self._input = items
        self._reading: asyncio.Future[str] | None = None
        super().__init__(launch)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> MapResult[T]:
        core = await self._started()
        self._reading = self._reading or self._launch.bridge.begin(core.ask, "next")
        result: MapResult[T] | None = adapter(MapResult | None).validate_json(await asyncio.shield(self._reading))
        self._reading = None
        if result is None:
            await self
            raise StopAsyncIteration
        return with_output_type(result, self._launch.output_type)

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
        try:
            return with_output_type(await super()._drive(), None)
        finally:
            if self._input.failure is not None:
                raise self._input.failure

"""A run in progress."""

import asyncio
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeVar

from depute._budget import Budget
from depute._json import decode
from depute._messages import Attachment, Delegation, Task, message_json
from depute._report import Output, Usage
from depute._started import Launch, Started

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Event:
    """One thing that happened.

    Attributes:
        type: Such as `llm.delta`, `tool.invoke` or `delegate.complete`.
        depth: That of its session. The root's is 0.
        data: The whole event, as the command line writes it. An `llm.delta` has its piece of the reply as `text`.
    """

    type: str
    time: datetime
    session: str | None
    depth: int
    data: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class LiveSession:
    """One agent of a run in progress."""

    id: str
    parent: str | None
    posture: str
    depth: int
    task: str
    activity: Literal["queued", "asking", "calling", "approval", "delegating", "ended"]
    usage: Usage


class Run(Started[T]):
    """A run in progress. `async for` gives its events, and `await` its report.

    As a context manager, it cancels the run if that has not ended when the block is left.
    """

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._events: deque[dict[str, Any]] = deque()
        self._reading: asyncio.Future[str] | None = None

    async def __anext__(self) -> Event:
        async with self._reader:
            if not self._events:
                core = await self._started()
                # It is kept, so that a reader who times out loses no event.
                self._reading = self._reading or self._launch.bridge.begin(core.ask, "events")
                self._events.extend(json.loads(await asyncio.shield(self._reading)))
                self._reading = None
        if not self._events:
            raise StopAsyncIteration
        event = self._events.popleft()
        cause, time = event["causation"], datetime.fromisoformat(event["time"])
        return Event(type=event["type"], time=time, session=cause["session_id"], depth=cause["depth"], data=event)

    async def send(
        self,
        text: str,
        *,
        attachments: Sequence[Attachment] = (),
        session: str | None = None,
        withdraw: bool = False,
    ) -> None:
        """Sends a message, which the root or that `session` reads at its next turn.

        Args:
            withdraw: Also withdraws that session's calls that have not started, or that wait for approval.
        """
        await self._ask({"send": message_json(text, attachments, session, withdraw)})

    async def sessions(self) -> list[LiveSession]:
        """What each of its agents is doing now."""
        return decode(list[LiveSession], await self._ask("sessions"))

    async def cancel_session(self, session: str) -> bool:
        """Cancels one child with all below it, and returns whether it was still at work. The rest go on."""
        return decode(bool, await self._ask({"cancel_session": session}))

    async def delegate(self, posture: str, task: str | Task, *, budget: Budget | None = None) -> Output:
        """Runs one more child of the root, under the run's budget. No model reads its output."""
        return decode(Output, await self._ask({"delegate": Delegation(posture, task, budget=budget)}))

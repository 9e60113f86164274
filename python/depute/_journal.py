"""Stored runs, and the inbox."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict, Unpack

from pydantic import PlainValidator

from depute import _core
from depute._bridge import ask
from depute._budget import Balance, Budget
from depute._errors import ConfigError
from depute._json import Money, StrPath, Time, adapter, encode, timestamp
from depute._messages import Attachment, Message, message_json
from depute._report import Item, Report, Status, Usage, Write

State = Literal["running", "interrupted", "waiting", "finished"]


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """A run in a list. Its `status` is `None` until it has ended."""

    id: str
    name: str | None
    labels: dict[str, str]
    state: State
    status: Status | None
    started: datetime
    posture: str
    task: str
    usage: Usage | None


@dataclass(frozen=True, kw_only=True)
class StoredRun:
    """All that the journal has of a run.

    Attributes:
        transcripts: The messages of each session, by its id.
        interrupted: The writes that were cut off, whose keys `Runtime.resume` takes as `settled`.
    """

    summary: RunSummary
    report: Report[Any]
    note: Any
    transcripts: dict[str, list[Annotated[Message, PlainValidator(Message._of)]]]
    interrupted: list[Write]


class _Filter(TypedDict, total=False):
    labels: Mapping[str, str]
    posture: str
    state: State
    status: Status
    since: datetime
    until: datetime
    before: str
    limit: int


def _filter_json(given: _Filter) -> dict[str, Any]:
    return {**given, "since": timestamp(given.get("since")), "until": timestamp(given.get("until"))}


class Journal:
    """Runs that outlive their process, in a SQLite file or at a `postgres://` URL. It is opened at its first use.

    Wherever it takes a run, that is the run's id, or the name that was given as its `id`.

    Args:
        lease: In PostgreSQL, how long a process may be silent before it loses its runs.
    """

    def __init__(self, location: StrPath, *, lease: Time | None = None) -> None:
        place = os.fspath(location)
        is_url = place.startswith(("postgres://", "postgresql://"))
        if "://" in place and not is_url:
            raise ConfigError("a journal is a file, or a URL that starts with postgres://")
        spec = {"place": place if is_url else os.path.abspath(place), "is_url": is_url, "lease": lease}
        self._core = _core.Journal(encode(spec))

    async def _ask(self, kind: Any, **method: Any) -> Any:
        return adapter(kind).validate_json(await ask(self._core.ask, method))

    async def runs(self, **which: Unpack[_Filter]) -> list[RunSummary]:
        """The runs that match, the newest first. For the next page, pass the last one's id as `before`."""
        runs: list[RunSummary] = await self._ask(list[RunSummary], runs=_filter_json(which))
        return runs

    async def usage(self, by: str = "posture", **which: Unpack[_Filter]) -> dict[str, Usage]:
        """The bills of the runs that match, added up by `posture`, `model`, `day` or `label:KEY`."""
        group = {"label": by.removeprefix("label:")} if by.startswith("label:") else by
        groups: dict[str, Usage] = await self._ask(dict[str, Usage], usage=(_filter_json(which), group))
        return groups

    async def read(self, run: str) -> StoredRun | None:
        stored: StoredRun | None = await self._ask(StoredRun | None, read=run)
        return stored

    async def export(self, run: str) -> str | None:
        """A whole run as one JSON document, to keep in a file and to give to `depute.testing.replay`."""
        recording: str | None = await self._ask(str | None, export=run)
        return recording

    async def cancel(self, run: str) -> bool:
        """Ends a run for good, whichever process has it. Returns whether there was one that had not ended."""
        return bool(await self._ask(bool, cancel=run))

    async def delete(self, *runs: str) -> int:
        """Deletes runs, with their attachments, and counts them. It spares one that is in progress."""
        return int(await self._ask(int, delete=runs))

    async def prune(self, older_than: Time) -> int:
        """Deletes the runs that have done nothing for so long, and counts them. It spares those that wait."""
        return int(await self._ask(int, prune=older_than))

    async def inbox(self, *, run: str | None = None, after: str | None = None, limit: int | None = None) -> list[Item]:
        """The items that have no answer, the oldest first."""
        items: list[Item] = await self._ask(list[Item], inbox={"run": run, "after": after, "limit": limit})
        return items

    async def item(self, id: str) -> Item | None:
        item: Item | None = await self._ask(Item | None, item=id)
        return item

    async def approve(self, item: str, *, by: str, arguments: Mapping[str, Any] | None = None) -> Item:
        """Allows a call, perhaps with other `arguments`. Of two answers, the later raises `InboxError`."""
        return await self._answer(item, "approve" if arguments is None else {"approve_with": arguments}, by)

    async def deny(self, item: str, *, by: str, reason: str = "") -> Item:
        """Refuses a call or a question. For a budget or an outage, has the run finish with what it has."""
        return await self._answer(item, {"deny": reason}, by)

    async def answer(self, item: str, text: str, *, by: str) -> Item:
        """Answers a question, or gives the result of a tool that raised `Pending`."""
        return await self._answer(item, {"reply": text}, by)

    async def _answer(self, id: str, decision: object, by: str) -> Item:
        item: Item = await self._ask(Item, answer=(id, decision, by))
        return item

    async def send(
        self,
        run: str,
        text: str,
        *,
        attachments: Sequence[Attachment] = (),
        session: str | None = None,
        withdraw: bool = False,
    ) -> None:
        """As `Run.send`, for a run that waits or that another process has."""
        await self._ask(None, send=(run, message_json(text, attachments, session, withdraw)))

    async def top_up(self, account: str, *, tokens: int | None = None, cost: Money | None = None) -> None:
        """Adds to a stored account, which it opens if it is new. A run names one as its `account`."""
        await self._ask(None, top_up=(account, Budget(tokens=tokens, cost=cost)))

    async def balance(self, account: str) -> Balance:
        balance: Balance = await self._ask(Balance, balance=account)
        return balance

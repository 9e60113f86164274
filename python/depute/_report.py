"""What a run gives back."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BeforeValidator

from depute._errors import NoAnswerError
from depute._json import Dollars, adapter, decode, key

T = TypeVar("T")

Status = Literal["success", "partial", "error", "timeout", "cancelled", "cache_hit"]

_Nanoseconds = Annotated[timedelta, BeforeValidator(lambda count: timedelta(microseconds=count // 1000))]
_Milliseconds = Annotated[timedelta, BeforeValidator(lambda count: timedelta(milliseconds=count))]
_Moment = Annotated[datetime, BeforeValidator(lambda count: datetime.fromtimestamp(count / 1000, UTC))]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """A bill. `cost` leaves out the `unpriced_tokens`, and `estimated_tokens` are those that no provider counted."""

    tokens: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int
    estimated_tokens: int
    overrun_tokens: int
    unpriced_tokens: int
    requests: int
    tool_calls: int
    delegations: int
    cost: Annotated[Dollars, key("cost_micros")] = Decimal(0)


@dataclass(frozen=True, kw_only=True)
class Output:
    """How one session ended. `tokens` are those of its whole subtree."""

    result: Annotated[str, key("Result")]
    status: Annotated[Status, key("Status")]
    error: Annotated[str, key("Error")]
    tokens: Annotated[int, key("TokensUsed")]
    elapsed: Annotated[_Nanoseconds, key("Elapsed")]
    session: Annotated[str, key("SubSessionID")]
    posture: Annotated[str, key("PostureName")]

    @property
    def ok(self) -> bool:
        """Whether it has an answer: its status is `success` or `cache_hit`."""
        return self.status in ("success", "cache_hit")

    def parse(self, kind: type[T]) -> T:
        """The result, which is JSON, as a `kind`. It raises pydantic's `ValidationError`."""
        return decode(kind, self.result)


@dataclass(frozen=True, kw_only=True)
class Session:
    """One agent of a run, with its own bill."""

    id: str
    parent: str | None
    posture: str
    depth: int
    task: str
    status: Status
    result: str
    error: str
    elapsed: Annotated[_Milliseconds, key("elapsed_ms")]
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class Write:
    """A call that may have changed something. Its `arguments` are JSON."""

    key: str
    session: str
    tool: str
    arguments: str
    outcome: Literal["done", "failed", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Item:
    """What a session waits for in the journal's inbox."""

    id: str
    run_id: str
    kind: Literal["approval", "question", "budget", "outage"]
    session: str
    posture: str
    created: Annotated[_Moment, key("created_ms")]
    tool: str | None = None
    arguments: Any = None
    question: str | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Problems:
    """How many children did not succeed, delegations were refused and calls were denied."""

    child: int
    refusal: int
    denial: int


@dataclass(frozen=True, kw_only=True)
class Problem:
    kind: Literal["child", "refusal", "denial"]
    name: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class MapCounts:
    """A map's items. `left` is `None` if the input does not tell its length."""

    succeeded: int
    failed: int
    left: int | None


@dataclass(frozen=True, kw_only=True)
class Report(Generic[T]):
    """All that a run did, however it ended. If it is `resumable` it has only stopped, perhaps for what is `waiting`."""

    run_id: str
    output: Output
    usage: Usage
    sessions: list[Annotated[Session, BeforeValidator(lambda session: {**session, "usage": session})]]
    writes: list[Write]
    resumable: bool
    waiting: list[Item]
    problems: Problems
    first_problems: list[Problem]
    account_ran_out: bool
    items: MapCounts | None = None

    @property
    def answer(self) -> T:
        """The result, as the run's `output_type` if it had one.

        It raises `NoAnswerError` if the run did not succeed. The model was held to the type's JSON Schema, so what
        only a validator or a format checks may still raise pydantic's `ValidationError` here.
        """
        answer: T = answer_of(self.output, vars(self).get("_output_type"))
        return answer


def answer_of(output: Output, output_type: Any) -> Any:
    if not output.ok:
        raise NoAnswerError(f"there is no answer, since the status is {output.status}: {output.error}")
    return output.result if output_type in (None, str) else adapter(output_type).validate_json(output.result)


def with_output_type(holder: T, output_type: Any) -> T:
    """It is no field, so that the `holder` can still be turned into JSON."""
    vars(holder)["_output_type"] = output_type
    return holder

"""Limits, prices and accounts."""

from dataclasses import dataclass
from typing import Any

from depute import _core
from depute._json import Dollars, Money, Time, decode, dollars, encode


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on a run or a child, with all below it. What is `None` has its default.

    Args:
        cost: US dollars. Each model that could serve needs a price.
        turns: Requests of each one session.
    """

    tokens: int | None = None
    cost: Money | None = None
    tool_calls: int | None = None
    delegations: int | None = None
    turns: int | None = None
    timeout: Time | None = None

    def _to_json(self) -> dict[str, Any]:
        return {**vars(self), "cost": dollars(self.cost)}


@dataclass(frozen=True, kw_only=True)
class Price:
    """US dollars for a million tokens."""

    input: Money
    output: Money
    cache_read: Money | None = None
    cache_write: Money | None = None

    def _to_json(self) -> dict[str, Any]:
        return {kind: float(rate) for kind, rate in vars(self).items() if rate is not None}


@dataclass(frozen=True)
class Balance:
    """What an account has left, has spent, and holds for requests in flight. `None` means no limit."""

    tokens_left: int | None
    tokens_spent: int
    tokens_held: int
    cost_left: Dollars | None
    cost_spent: Dollars
    cost_held: Dollars


class Account:
    """An allowance in memory that many runs share. For one that outlives the process, see `Journal.top_up`."""

    def __init__(self, *, tokens: int | None = None, cost: Money | None = None) -> None:
        self._core = _core.Account(encode(Budget(tokens=tokens, cost=cost)))

    def top_up(self, *, tokens: int | None = None, cost: Money | None = None) -> None:
        self._core.top_up(encode(Budget(tokens=tokens, cost=cost)))

    @property
    def balance(self) -> Balance:
        return decode(Balance, self._core.balance())

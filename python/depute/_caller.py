"""The session on whose behalf one of your functions runs."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from depute import _core
from depute._bridge import Scope, ask
from depute._budget import Budget
from depute._json import Money, decode, encode
from depute._messages import Attachment, Delegation, Task
from depute._report import Output


class Hold:
    """Budget that a tool has set aside. What is not settled is charged in full."""

    def __init__(self, core: _core.Hold) -> None:
        self._core = core

    def settle(self, *, tokens: int = 0, cost: Money = 0) -> None:
        """Charges what was really spent, and frees the rest. Only the first call counts."""
        self._core.settle(encode(Budget(tokens=tokens, cost=cost)))


class Caller:
    """A tool gets it through a parameter of this type, which the model does not see.

    Attributes:
        data: What the run was given as `data`.
    """

    def __init__(self, call: _core.Call, scope: Scope) -> None:
        self._core = call.caller()
        self.run_id, self.session, self.depth, self.posture = self._core.place()
        self.data: Any = scope.data

    def __repr__(self) -> str:
        return f"<Caller {self.posture} {self.session} of run {self.run_id}>"

    @property
    def idempotency_key(self) -> str | None:
        """In a tool, a key for this call that is the same after a crash."""
        return self._core.idempotency_key()

    @property
    def item_id(self) -> str | None:
        """In a tool, the id that the inbox's item will have if the tool raises `Pending`."""
        return self._core.item_id()

    @property
    def is_stopping(self) -> bool:
        """A thread cannot be cancelled, so a plain function that takes long should look at this."""
        return self._core.is_stopping()

    def progress(self, message: str) -> None:
        """Tells watchers how far the tool has got. The model does not read it."""
        self._core.progress(message)

    def attach(self, attachment: Attachment) -> str:
        """Returns the text that stands for `attachment` in the tool's result."""
        return self._core.attach(encode(attachment))

    async def delegate(self, posture: str, task: str | Task, *, budget: Budget | None = None) -> Output:
        """Runs a child of this session, under its budget and authority. It raises `RefusedError` if none may start."""
        return decode(Output, await ask(self._core.delegate, Delegation(posture, task, budget=budget)))

    @contextlib.asynccontextmanager
    async def hold(self, *, tokens: int = 0, cost: Money = 0) -> AsyncIterator[Hold]:
        """Sets aside the most that the tool is about to spend. It raises `RefusedError` if the budget lacks that."""
        hold = Hold(await ask(self._core.hold, Budget(tokens=tokens, cost=cost)))
        try:
            yield hold
        finally:
            hold.settle(tokens=tokens, cost=cost)

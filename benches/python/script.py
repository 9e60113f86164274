"""What every contestant's model says, and its tool."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

Contestant = Callable[[str, int | None], Awaitable[str]]
"""Runs the lead on a task, under a limit on tokens, and gives its answer."""


@dataclass
class Script:
    children: int
    delay: float
    """Of each of a clerk's two requests."""
    clerk_tokens: int = 10
    billed: int = 0
    calls: int = 0

    async def track(self, order_id: int) -> str:
        """Says where an order is."""
        self.calls += 1
        return f"Order {order_id} left on Monday."

    def tasks(self) -> list[str]:
        return [f"order {number}" for number in range(self.children)]

    async def bill(self, is_clerk: bool, most: int = 1 << 30) -> int:
        """Waits as a model would, and gives the tokens of its output. Its input counts as one more."""
        if is_clerk and self.delay:
            await asyncio.sleep(self.delay)
        tokens = min(self.clerk_tokens if is_clerk else 10, most)
        self.billed += tokens + 1
        return tokens

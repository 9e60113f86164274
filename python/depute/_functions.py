"""Calls a function of the user's, whether it is plain or async."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from depute._bridge import Function, outlast

# The loop's default executor has a handful of threads, for which siblings would queue. These start as they are needed.
_threads = ThreadPoolExecutor(256, "depute-function")


def as_async(function: Callable[..., Any], max_concurrency: int | None = None) -> Callable[..., Awaitable[Any]]:
    """A plain function runs in a thread. One that is left to finish after a timeout still counts for `max_concurrency`."""
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        return function
    permit = threading.Semaphore(max_concurrency) if max_concurrency else contextlib.nullcontext()

    async def in_thread(*arguments: Any, **keywords: Any) -> Any:
        # Whoever takes it first decides whether the function starts. One that has started cannot be stopped.
        start, context = threading.Lock(), contextvars.copy_context()

        def run() -> Any:
            try:
                with permit:
                    return context.run(function, *arguments, **keywords) if start.acquire(blocking=False) else None
            except StopIteration as error:
                raise RuntimeError("the function raised StopIteration, which a future cannot carry") from error

        future = asyncio.get_running_loop().run_in_executor(_threads, run)
        return await resolved(await outlast(future, lambda: start.acquire(blocking=False) and future.cancel()))

    return in_thread


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class Functions(list[Function]):
    """The functions that the extension may call, which it knows by their places."""

    def add(self, name: str, function: Function) -> int:
        function.__name__ = name
        self.append(function)
        return len(self) - 1

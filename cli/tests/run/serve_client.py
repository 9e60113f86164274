"""Drives `depute mcp`, whose command line is the arguments, with the reference client in both of its lifecycles."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def delegate(client, task, on_progress=None):
    result = await client.call_tool(
        "delegate", {"posture": "reader", "task": task}, progress_callback=on_progress
    )
    return result.is_error, json.loads(result.content[0].text)


async def check(mode):
    server = StdioServerParameters(
        command=sys.argv[1], args=sys.argv[2:], env={"HOME": os.environ["HOME"]}
    )
    async with Client(server, mode=mode) as client:
        [tool] = (await client.list_tools()).tools
        assert (tool.name, tool.input_schema["required"]) == (
            "delegate",
            ["posture", "task"],
        ), tool

        messages = asyncio.Queue()

        async def on_progress(_progress, _total, message):
            messages.put_nowait(message)

        # The server sends one request at a time, so the later calls end only if this one is cancelled.
        stuck = asyncio.create_task(delegate(client, "hang", on_progress))
        assert await messages.get() == "reader started"
        stuck.cancel()

        for is_error, output in await asyncio.gather(
            *(delegate(client, f"job {n}") for n in range(3))
        ):
            assert (is_error, output["Status"], output["Result"]) == (
                False,
                "success",
                "done",
            ), output

        is_error, output = await delegate(client, "one too many")
        assert is_error and "no delegations left" in output["Error"], output


for lifecycle in ("legacy", "auto"):
    asyncio.run(asyncio.wait_for(check(lifecycle), 60))

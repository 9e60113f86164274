"""A lead that delegates to workers, and a script for each."""

import asyncio
import subprocess
import sys
import textwrap

import depute
from depute import Posture, ToolCall
from depute.testing import ScriptedModel

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c6360000002000001e221bc330000000049454e44ae426082"
)


def calling(*calls, children=1):
    """The lead starts workers. Each makes `calls`, and each session then answers with what it got."""

    def script(request):
        if request.turn > 0:
            return " | ".join(request.results)
        if request.posture == "lead":
            return [ToolCall.delegate("worker", f"task {i}") for i in range(children)]
        return list(calls) or "done"

    return ScriptedModel(script)


def team(model, pool=None, **options):
    postures = [
        Posture("lead", delegates=["worker"], max_output_tokens=4000),
        Posture("worker", inherit_tools=True, max_output_tokens=500, pool=pool),
    ]
    return depute.Runtime(model, postures=postures, **options)


async def result_of(call, **options):
    """What a worker reads after it has made `call`."""
    return (await team(calling(call), **options).run("worker", "go")).answer


async def until(condition):
    async with asyncio.timeout(60):
        while not (value := await condition()):
            await asyncio.sleep(0.02)
    return value


def program(code, **options):
    prelude = f"import sys; sys.path.insert(0, {sys.modules[__name__].__file__.rsplit('/', 1)[0]!r})\n"
    prelude += "from cast import *\n"
    return subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )

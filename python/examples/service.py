"""A support desk: it streams its answers, bills each tenant, and waits for a manager before it refunds.

    pip install ./python fastapi uvicorn
    uvicorn --app-dir python/examples service:app

    curl -N localhost:8000/chats -H 'x-tenant: acme' --json '{"text": "Refund order 7"}'
    # Stop the server here, if you like, and start it again.
    curl localhost:8000/approvals -H 'x-tenant: acme'
    curl -X POST localhost:8000/approvals/ITEM -H 'x-tenant: acme'
    curl localhost:8000/chats/RUN -H 'x-tenant: acme'

It needs no key, since a script stands in for the model unless DESK_MODEL names one, such as `openai:NAME`.
A real service would take the tenant from its authentication, and not from a bare header.
"""

import asyncio
import contextlib
import json
import os
import re
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

import depute
from depute.testing import ScriptedModel

ALLOWANCES = {"acme": 1_000_000, "globex": 1_000_000}


@depute.tool
async def refund(order_id: int, caller: depute.Caller) -> str:
    """Refunds an order."""
    return f"Refunded order {order_id} of {caller.data}."


def script(request: depute.Request) -> str | depute.ToolCall:
    order = re.search(r"refund order (\d+)", request.task, re.IGNORECASE)
    if request.results:
        result = request.results[0]
        return result if request.posture == "clerk" else json.loads(result)["Result"]
    if order is None:
        return "I can refund an order for you."
    if request.posture == "support":
        return depute.ToolCall.delegate("clerk", request.task)
    return depute.ToolCall("refund", {"order_id": int(order[1])})


journal = depute.Journal(os.environ.get("DESK_JOURNAL", "desk.db"))
runtime = depute.Runtime(
    os.environ.get("DESK_MODEL") or ScriptedModel(script),
    tools=[refund],
    postures=[
        depute.Posture("clerk", description="Refunds orders.", allowed_tools=["refund"]),
        depute.Posture("support", system="You help customers.", allowed_tools=[], delegates=["clerk"]),
    ],
    journal=journal,
    pause_on=["approval"],
)


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with runtime:
        for tenant, tokens in ALLOWANCES.items():
            try:
                await journal.balance(tenant)
            except depute.JournalError:
                await journal.top_up(tenant, tokens=tokens)
        # It goes on with each run that has had its approval, or that a crash cut off.
        taking_over = asyncio.create_task(runtime.take_over(data=lambda run: run.summary.labels["tenant"]))
        yield
    await taking_over


app = FastAPI(lifespan=lifespan)


def known_tenant(x_tenant: Annotated[str, Header()]) -> str:
    if x_tenant not in ALLOWANCES:
        raise HTTPException(403, "unknown tenant")
    return x_tenant


Tenant = Annotated[str, Depends(known_tenant)]


class Question(BaseModel):
    text: str = Field(pattern=r"\S")


def ending(report: depute.Report[str]) -> dict[str, object]:
    status = "waiting" if report.resumable else report.output.status
    return {"run": report.run_id, "status": status, "answer": report.output.result, "tokens": report.usage.tokens}


@app.post("/chats")
async def chat(question: Question, tenant: Tenant) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        # If the client goes away, leaving this block cancels the whole tree.
        async with runtime.start(
            "support", question.text, data=tenant, account=tenant, labels={"tenant": tenant}
        ) as run:
            async for event in run:
                if event.type == "llm.delta" and event.depth == 0:
                    yield f"data: {json.dumps({'text': event.data['text']})}\n\n"
            yield f"data: {json.dumps(ending(await run))}\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream")


async def own_run(run: str, tenant: str) -> depute.StoredRun:
    stored = await journal.read(run)
    if stored is None or stored.summary.labels.get("tenant") != tenant:
        raise HTTPException(404, "there is no such run")
    return stored


@app.get("/chats/{run}")
async def outcome(run: str, tenant: Tenant) -> dict[str, object]:
    return ending((await own_run(run, tenant)).report)


@app.get("/approvals")
async def approvals(tenant: Tenant) -> list[dict[str, object]]:
    runs = await journal.runs(labels={"tenant": tenant}, state="waiting")
    items = [item for run in runs for item in await journal.inbox(run=run.id)]
    return [{"id": item.id, "tool": item.tool, "arguments": item.arguments} for item in items]


@app.post("/approvals/{id}")
async def approve(id: str, tenant: Tenant) -> None:
    if all(item["id"] != id for item in await approvals(tenant)):
        raise HTTPException(404, "nothing waits under that id")
    try:
        await journal.approve(id, by=f"a manager of {tenant}")
    except depute.InboxError as error:
        raise HTTPException(409, str(error)) from error

import depute

from script import Contestant, Script


def build(script: Script) -> Contestant:
    class Scripted(depute.Model):
        async def complete(self, request: depute.Request) -> depute.Reply:
            is_clerk = request.posture == "clerk"
            reply = depute.Reply(input_tokens=1, output_tokens=await script.bill(is_clerk, request.max_output_tokens))
            if request.turn > 0:
                reply.text = "".join(request.results[:1])
            elif is_clerk:
                reply.calls = [depute.ToolCall("track", {"order_id": 7})]
            else:
                reply.calls = [depute.ToolCall.delegate("clerk", task) for task in script.tasks()]
            return reply

    runtime = depute.Runtime(
        Scripted(),
        tools=[depute.tool(script.track, read_only=True)],
        postures=[
            depute.Posture("clerk", allowed_tools=["track"], max_output_tokens=1000),
            depute.Posture("lead", allowed_tools=[], delegates=["clerk"], max_output_tokens=1000),
        ],
        max_concurrency=100_000,
        # The peers keep every result in the lead's history too.
        compaction=False,
    )

    async def run(task: str, limit: int | None) -> str:
        budget = depute.Budget(tokens=limit or 10**9, delegations=script.children)
        return (await runtime.run("lead", task, budget=budget)).output.result

    return run

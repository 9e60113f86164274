"""The scripted model. It remembers how many pages it has fetched and delegated, and never a fact or a handle."""

import re

from jobs import CHILD_PROMPT, Job, prose
from recall import HANDLE, next_lookup, visible_fact
from request import Call, Request

SUMMARY_BYTES = 2_000
CHAT_REPLY_BYTES = 600
MAX_LOOKUPS = 1_000
# What depute says in the user's name after a summary.
GO_ON = "Go on with the task."


def delegate(request: Request, task: str) -> Call:
    if "delegate" in request.tools:
        return Call("delegate", {"posture": "reader", "task": task})
    if "delegate_task" in request.tools:
        return Call("delegate_task", {"agent_name": "reader", "task": task})
    return Call("task", {"subagent_type": "reader", "description": task})


class Script:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.fetched = self.delegated = self.summaries = self.lookups = 0

    def reply(self, request: Request) -> str | Call:
        last = request.messages[-1]
        if not request.tools and last.role == "user" and not last.text.startswith("Remember this:"):
            self.summaries += 1
            return prose(f"summary {self.summaries}", SUMMARY_BYTES)
        said = next(it.text for it in reversed(request.messages) if it.role == "user" and it.text != GO_ON)
        is_child = CHILD_PROMPT in request.messages[0].text
        if self.job.name == "chat":
            answer = self.report(request, re.findall(r"What is the code of (\w+)\?", said))
            return answer if isinstance(answer, Call) else answer + prose(said, CHAT_REPLY_BYTES)
        if self.job.name == "research":
            if is_child and self.fetched < self.job.steps:
                return self.fetch(request)
            if not self.delegated:
                self.delegated += 1
                return delegate(request, said)
        elif is_child:
            return self.report(request, re.findall(r"Find the code of (\w+)", said))
        elif self.delegated < self.fetched:
            self.delegated += 1
            result = next(message.text for message in reversed(request.messages) if message.role == "tool")
            handle = HANDLE.search(result)
            task = f"Find the code of {self.job.key(self.delegated)} in {handle[0] if handle else result}"
            return delegate(request, task)
        elif self.fetched < self.job.steps:
            return self.fetch(request)
        return self.report(request, self.job.asked)

    def fetch(self, request: Request) -> Call:
        self.fetched += 1
        tool = next(name for name in request.tools if name.endswith("fetch"))
        return Call(tool, {"name": self.job.key(self.fetched)})

    def report(self, request: Request, keys: list[str]) -> str | Call:
        # Without a limit, a contestant that drops what was just looked up would be asked for it for ever.
        if self.lookups < MAX_LOOKUPS and (call := next_lookup(request, keys)):
            self.lookups += 1
            return call
        return "".join(f"{visible_fact(request, key) or f'I could not find {key}.'}\n" for key in keys)

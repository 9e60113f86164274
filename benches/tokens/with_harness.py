"""Runs a job on pydantic-ai-harness."""

from pathlib import Path
from typing import Any

from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import CompactionThreshold, LocalWorkspace
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits
from pydantic_ai_harness import ConversationSearch, StepPersistence, SubAgent, SubAgents, ToolOutputLimits
from pydantic_ai_harness.compaction import ClearToolResults, SummarizingCompaction, TieredCompaction
from pydantic_ai_harness.conversation_search import SnapshotHistorySource
from pydantic_ai_harness.step_persistence import InMemoryStepStore

from jobs import CHILD, CHILD_PROMPT, FETCH, LEAD_PROMPT, Job


def compaction() -> list[Any]:
    # The tiers and the target have no defaults. These are those of the example in TieredCompaction's docstring.
    tiers = [ClearToolResults(), SummarizingCompaction()]
    return [CompactionThreshold(), TieredCompaction(tiers=tiers, target_fraction=0.5)]


def run(job: Job, url: str, window: int, folder: Path) -> list[str]:
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key="none")
    model = OpenAIChatModel("scripted", provider=provider, profile={"context_window": window})
    fetch = [Tool(job.page, name="fetch", description=FETCH)]
    unlimited = UsageLimits(request_limit=None)

    capabilities = compaction()
    if job.name == "chat":
        # Without these two, a turn that has been summarised cannot be looked up.
        store = InMemoryStepStore()
        search = ConversationSearch(SnapshotHistorySource(store), scope="conversation")
        capabilities += [StepPersistence(store=store), search]
    else:
        reader = Agent(
            model,
            name="reader",
            description=CHILD,
            instructions=CHILD_PROMPT,
            tools=fetch if job.name == "research" else [],
            capabilities=[ToolOutputLimits(), *compaction()],
        )
        # The reader inherits the workspace, so it can open the lead's handles.
        children = SubAgents(agents=[SubAgent(reader, usage_limits=unlimited)])
        capabilities += [LocalWorkspace(str(folder)), ToolOutputLimits(), children]
    lead = Agent(
        model, instructions=LEAD_PROMPT, tools=fetch if job.name == "search" else [], capabilities=capabilities
    )

    answers, history = [], None
    for message in job.messages():
        result = lead.run_sync(message, message_history=history, conversation_id="bench", usage_limits=unlimited)
        answers.append(result.output)
        # Carrying `result.conversation` instead would have the whole history summarised again in each turn.
        history = result.all_messages()
    return answers

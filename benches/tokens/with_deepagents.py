"""Runs a job on deepagents, whose context management is on unless it is replaced."""

from deepagents import SubAgent, create_deep_agent
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import SecretStr

from jobs import CHILD, CHILD_PROMPT, FETCH, LEAD_PROMPT, Job


def run(job: Job, url: str, window: int) -> list[str]:
    key = SecretStr("none")
    model = ChatOpenAI(model="scripted", base_url=f"{url}/v1", api_key=key, profile={"max_input_tokens": window})
    fetch = [StructuredTool.from_function(job.page, name="fetch", description=FETCH)]
    reader = SubAgent(
        name="reader", description=CHILD, system_prompt=CHILD_PROMPT, tools=fetch if job.name == "research" else []
    )
    lead = create_deep_agent(
        model,
        tools=fetch if job.name == "search" else [],
        system_prompt=LEAD_PROMPT,
        subagents=[] if job.name == "chat" else [reader],
        checkpointer=InMemorySaver() if job.name == "chat" else None,
    )
    config: RunnableConfig = {"configurable": {"thread_id": "bench"}}
    return [lead.invoke({"messages": [HumanMessage(text)]}, config)["messages"][-1].text for text in job.messages()]

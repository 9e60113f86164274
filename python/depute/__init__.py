"""Lets an LLM agent hand work to supervised child agents, under a hard budget.

Only the names here and in `depute.testing` are for users.
"""

from depute._budget import Account, Balance, Budget, Price
from depute._caller import Caller, Hold
from depute._errors import (
    ConfigError,
    DeputeError,
    InboxError,
    JournalError,
    ModelError,
    NoAnswerError,
    OverloadedError,
    Pending,
    RefusedError,
    StartError,
    Veto,
)
from depute._hooks import Approval, CallNext, Hook, Verdict
from depute._journal import Journal, RunSummary, StoredRun
from depute._map import Map, MapResult
from depute._messages import Attachment, Delegation, Message, Task, ToolCall
from depute._model import Model, Provider, Reply, Request, ToolSpec
from depute._posture import Posture
from depute._report import Item, MapCounts, Output, Problem, Problems, Report, Session, Status, Usage, Write
from depute._run import Event, LiveSession, Run
from depute._runtime import Runtime
from depute._tools import McpServers, Tool, Workspace, tool

__all__ = [
    "Account", "Approval", "Attachment", "Balance", "Budget", "CallNext", "Caller", "ConfigError",
    "Delegation", "DeputeError", "Event", "Hold", "Hook", "InboxError", "Item", "Journal", "JournalError",
    "LiveSession", "Map", "MapCounts", "MapResult", "McpServers", "Message", "Model", "ModelError", "NoAnswerError",
    "Output", "OverloadedError", "Pending", "Posture", "Price", "Problem", "Problems", "Provider", "RefusedError",
    "Reply", "Report", "Request", "Run", "RunSummary", "Runtime", "Session", "StartError", "Status", "StoredRun",
    "Task", "Tool", "ToolCall", "ToolSpec", "Usage", "Verdict", "Veto", "Workspace", "Write", "tool",
]  # fmt: skip

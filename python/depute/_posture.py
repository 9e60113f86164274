"""A posture: what one kind of agent is told, and what it may do."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from depute._budget import Budget
from depute._json import schema_of

ClosingAnswer = Literal["off", "on", "early"]


@dataclass(frozen=True)
class Posture:
    """What one kind of agent is told, and what it may do. What is `None` is left to the runtime.

    Args:
        description: What a parent reads when it chooses a child.
        allowed_tools: The tools that it may call, or rules such as `write_file(docs/**)`. Without it, a child holds
            none and a root all. With `inherit_tools`, a child holds its parent's.
        grant_tools: The tools that it may hand down without calling them.
        delegates: The postures that it may delegate to.
        examples: Pairs of a task and its answer.
        output_type: Its answer must be JSON of this type.
        model_role: The key in the runtime's `roles` of its model.
        pool: It runs on a worker of this pool.
    """

    name: str
    _: KW_ONLY
    system: str | None = None
    description: str | None = None
    allowed_tools: Sequence[str] | None = None
    inherit_tools: bool = False
    grant_tools: Sequence[str] | None = None
    denied_tools: Sequence[str] | None = None
    delegates: Sequence[str] | None = None
    read_only: bool | None = None
    examples: Sequence[tuple[str, str]] = ()
    output_type: Any = None
    model_role: str | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    stop: Sequence[str] | None = None
    extra_body: Mapping[str, Any] | None = None
    context_window: int | None = None
    compaction: bool | None = None
    working_size: int | None = None
    closing_answer: ClosingAnswer | None = None
    default_budget: Budget | None = None
    max_budget: Budget | None = None
    background_children: bool | None = None
    message_children: bool | None = None
    pool: str | None = None
    cache: bool | None = None

    def _to_json(self) -> dict[str, Any]:
        return {**vars(self), "output_type": None, "output_schema": schema_of(self.output_type)}

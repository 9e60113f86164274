"""Counts tokens and dollars as a provider with an ideal prompt cache would."""

from bisect import bisect_left
from dataclasses import dataclass, field

from request import Json

# Dollars for a million tokens.
INPUT, CACHED, OUTPUT = 2.0, 0.2, 8.0


def tokens(text: bytes) -> int:
    return -(-len(text) // 4)


def shared_bytes(a: bytes, b: bytes) -> int:
    return bisect_left(range(min(len(a), len(b))), True, key=lambda last: a[: last + 1] != b[: last + 1])


@dataclass
class Bill:
    requests: int = 0
    refused: int = 0
    input: int = 0
    cached: int = 0
    output: int = 0
    prompts: list[bytes] = field(default_factory=list)
    """Earlier prompts, sorted, so that the one that shares most with a new prompt is its neighbour."""

    @property
    def total(self) -> int:
        return self.input + self.output

    @property
    def dollars(self) -> float:
        return ((self.input - self.cached) * INPUT + self.cached * CACHED + self.output * OUTPUT) / 1e6

    def charge(self, prompt: bytes, reply: bytes) -> Json:
        """Adds one request, and returns its `usage`."""
        at = bisect_left(self.prompts, prompt)
        cached = max((shared_bytes(prompt, other) for other in self.prompts[max(at - 1, 0) : at + 1]), default=0) // 4
        # A prompt that the new one extends can never be a better match, so it is dropped to save memory.
        extends = at > 0 and prompt.startswith(self.prompts[at - 1])
        self.prompts[at - extends : at] = [prompt]
        self.requests += 1
        self.input += tokens(prompt)
        self.cached += cached
        self.output += tokens(reply)
        return {
            "prompt_tokens": tokens(prompt),
            "completion_tokens": tokens(reply),
            "total_tokens": tokens(prompt) + tokens(reply),
            "prompt_tokens_details": {"cached_tokens": cached},
        }

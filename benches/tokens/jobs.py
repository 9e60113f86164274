"""The three jobs: their prompts, the text that they fetch, and the facts buried in it."""

import hashlib
import random
from dataclasses import dataclass

WINDOW = 128_000
FETCH = "Fetches a page by its name."
CHILD = "Reads pages and reports what they say."
LEAD_PROMPT = "You are the lead. Have the reader do the reading."
CHILD_PROMPT = "You are the reader. Report only what you have read."
WORDS = ["the", "river", "of", "a", "town", "was", "built", "in", "stone", "and", "its", "market", "grew", "by", "year"]


def prose(seed: str, size: int) -> str:
    """Returns `size` bytes of lines that differ for each seed."""
    choices = random.Random(seed).choices
    return "\n".join(" ".join(choices(WORDS, k=18)) for _ in range(size // 60 + 1))[:size]


def fact(key: str) -> str:
    return f"The code of {key} is {hashlib.sha256(key.encode()).hexdigest()[:12]}."


def document(key: str, size: int) -> str:
    """Buries the key's fact in the middle, where no preview of the start or the end shows it."""
    return f"{prose(key, size // 2)}\n{fact(key)}\n{prose(key + '+', size // 2)}"


@dataclass(frozen=True)
class Job:
    name: str
    steps: int

    def key(self, step: int) -> str:
        return f"{'note' if self.name == 'chat' else 'page'}{step:04}"

    @property
    def asked(self) -> list[str]:
        """The keys whose facts the answers must hold."""
        steps = range(1, self.steps + 1) if self.name == "search" else (2, 5, 11, 17, 23)
        return [self.key(step) for step in steps]

    def page(self, name: str) -> str:
        return document(name, 200_000 if self.name == "search" else 20_000)

    def messages(self) -> list[str]:
        """What the user says, one message a run."""
        pages = f"{self.key(1)} to {self.key(self.steps)}"
        if self.name == "research":
            return [f"Fetch {pages}, then report the codes of {', '.join(self.asked)}."]
        if self.name == "search":
            return [f"Fetch {pages}, have the reader find the code in each, and report them all."]
        questions = [""] * (self.steps - len(self.asked)) + [f"\nWhat is the code of {key}?" for key in self.asked]
        return [f"Remember this:\n{document(self.key(n), 2_400)}{question}" for n, question in enumerate(questions, 1)]

    def score(self, answers: list[str]) -> int:
        return sum(any(fact(key) in answer for answer in answers) for key in self.asked)


JOBS = {job.name: job for job in (Job("research", 150), Job("chat", 200), Job("search", 50))}

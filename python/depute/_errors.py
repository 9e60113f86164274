"""The exceptions that depute raises, and those that your functions raise to tell it something."""

from typing import Literal


class DeputeError(Exception):
    """The base of what depute raises. A run that has started raises nothing: it ends with a report."""


class ConfigError(DeputeError, ValueError):
    """A setting, a posture, a tool or an argument is wrong."""


class StartError(DeputeError):
    """The run could not start, and has spent nothing."""


class OverloadedError(StartError):
    """The runtime has `max_runs` runs already."""


class NoAnswerError(DeputeError, ValueError):
    """An answer was asked of a run or an item that did not succeed."""


class RefusedError(DeputeError):
    """A delegation or a hold was refused."""


class JournalError(DeputeError):
    """The journal cannot be opened, read or written."""


class InboxError(DeputeError):
    """An answer or a message came too late, or does not suit its item."""


class Veto(Exception):
    """Raise it in a hook, a middleware or an approver to deny, with a reason that the model reads.

    In a tool it says that the call did nothing. No traceback is logged for it.
    """


class Pending(Exception):
    """Raise it in a tool whose result will come later, as the answer to `Caller.item_id` in the inbox."""


class ModelError(Exception):
    """Raise it in `Model.complete` to say why there is no reply.

    Args:
        kind: Nothing is charged unless it is `interrupted`, which means that the reply broke off. All but `rejected`
            are tried again, and for `context_full` the session is compacted first.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["rejected", "rate_limited", "unavailable", "context_full", "interrupted"] = "rejected",
    ) -> None:
        super().__init__(message)
        self.kind = kind

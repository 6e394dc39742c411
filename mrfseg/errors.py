"""What can go wrong, and what is merely doubtful."""

from typing import NamedTuple


class MrfsegError(ValueError):
    """A failure that the user can act on. The message gives the cause and the remedy."""


class InputError(MrfsegError):
    """An input cannot be segmented, or its result cannot be written."""


class UsageError(MrfsegError):
    """The options cannot work, whatever the input."""


class Flag(NamedTuple):
    """A doubt about a result: a stable code for scripts and a sentence for people."""

    code: str
    message: str

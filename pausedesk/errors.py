"""Errors that a person can act on. Each carries the command line's exit status and the API's code."""

import logging
import shlex
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Literal, Self

from pydantic import ValidationError


class Option:
    """An option that a sentence names, with any values. The commands have a flag for it, and a page a control."""

    def __init__(self, name: str, *values: str) -> None:
        self.name, self.values = name, values

    def __str__(self) -> str:
        return " ".join(f"--{self.name} {shlex.quote(value)}" for value in self.values) or f"--{self.name}"


class Sentence(str):
    """Text that keeps its times and options as fields, so that a page can draw them for its reader.

    As a string it has times in UTC, and options as flags. To extend one, make it a part of another: an f-string or `+`
    gives plain text.
    """

    parts: list[str | datetime | Option]

    def __new__(cls, *given: str | datetime | Option) -> Self:
        parts = [part for each in given for part in (each.parts if isinstance(each, Sentence) else [each])]
        words = (f"{p.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if isinstance(p, datetime) else str(p) for p in parts)
        sentence = super().__new__(cls, "".join(words))
        sentence.parts = parts
        return sentence

    def __str__(self) -> str:
        """So that `str(error)` has the fields of the error's sentence."""
        return self

    def edited(self, change: Callable[[str], str]) -> "Sentence":
        """With the text between the fields changed."""
        runs = groupby(self.parts, lambda part: isinstance(part, str))
        edited = (change("".join(map(str, run))) if is_text else Sentence(*run) for is_text, run in runs)
        return Sentence(*edited)


class DeskError(Exception):
    """Something failed. The message says what, and how to fix it where that is known."""

    exit_status = 1
    code = "failed"


class Unavailable(DeskError):
    """A database cannot be used just now. Recorded work stays recorded and is tried again."""

    code = "unavailable"


class ShuttingDown(Unavailable):
    """This process takes no more runs. Another finishes what it has left."""


class Unreadable(DeskError):
    """A stored row cannot be decoded."""

    code = "unreadable"


class BadInput(DeskError):
    """The request, file or setting is wrong, and nothing was changed."""

    exit_status = 2
    code = "bad_input"


class Ambiguous(BadInput):
    """More than one source could be meant."""

    def __init__(self, what: str, sources: Sequence[str] = ()) -> None:
        super().__init__(
            f"{what}: {', '.join(sources)}. Name one as `source`, or with --source in a command" if sources else what
        )
        self.sources = sources


class Refused(DeskError):
    """The request was understood and turned down."""

    exit_status = 3
    code = "refused"


class NotFound(Refused):
    """There is no such thing, or this person may not know of it."""

    code = "not_found"


class Erased(NotFound):
    """The thread's text is gone for good."""

    code = "erased"


class Unauthenticated(Refused):
    """Nothing says who is asking."""

    code = "unauthenticated"


class NotAllowed(Refused):
    """This person may not do that."""

    code = "not_allowed"


class Stale(Refused):
    """The thread has moved on since the person saw it."""

    code = "stale"


class MayBeRunning(Refused):
    """The application may be running the thread this moment."""

    code = "may_be_running"


class Taken(Refused):
    """This decision, or another of its thread, is out with another caller."""

    code = "taken"


class OutOfOrder(Refused):
    """Another report of the thread came in between."""

    code = "out_of_order"


class ThreadConflict(Refused):
    """The desk has another thread under this id."""

    code = "thread_conflict"


class KeyReused(Refused):
    """An idempotency key came again with another request."""

    code = "key_reused"


class AlreadyDecided(Refused):
    """Another decision won the race."""

    code = "already_decided"


@dataclass(frozen=True)
class Finding:
    """Something that is wrong, or may go wrong, and how to fix it."""

    level: Literal["problem", "warning", "advice"]
    what: str
    fix: str


def explain(error: ValidationError) -> str:
    """Name each bad key and what is wrong with it, on one line."""
    problems = (
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")) for problem in error.errors()
    )
    return "; ".join(f"{key}: {message}" if key else message for key, message in problems)


def described(error: BaseException) -> str:
    """For logs and status lines. An unexpected error's own text could quote a value that is masked, or later erased."""
    return (isinstance(error, DeskError | OSError) and str(error)) or type(error).__name__


def log_failure(what: str, error: BaseException) -> None:
    frames = [] if isinstance(error, DeskError) else traceback.format_tb(error.__traceback__)
    logging.getLogger("pausedesk").error("%s", f"{what}: {described(error)}\n{''.join(frames)}".rstrip())

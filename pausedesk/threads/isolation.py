"""Keeps one odd thread from stopping the work on all others. An outage is no fault of a thread, and is raised."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from pausedesk.models.data import cut, digest
from pausedesk.models.threads import Thread
from pausedesk.store.checkpoints.pauses import give_up
from pausedesk.store.failures import is_caused_by_data

T = TypeVar("T")

ALIAS = "unusable id "
"""Starts the name under which a thread is listed if the desk database cannot hold its id."""


def apart(
    thread_ids: Sequence[str], work: Callable[[Sequence[str]], list[T]], instead: Callable[[str], list[T]]
) -> list[T]:
    """Do the work on a batch. If that fails, do it on each half, and call `instead` for a thread that fails alone."""
    try:
        return work(thread_ids)
    except Exception as error:
        if not (thread_ids and is_caused_by_data(error)):
            raise
        if len(thread_ids) == 1:
            log_unreadable(thread_ids[0], error)
            return instead(thread_ids[0])
    half = len(thread_ids) // 2
    return apart(thread_ids[:half], work, instead) + apart(thread_ids[half:], work, instead)


@contextmanager
def isolated(thread: Thread) -> Iterator[None]:
    """If the block fails, the thread is named in the log and becomes unreadable."""
    try:
        yield
    except Exception as error:
        if not is_caused_by_data(error):
            raise
        log_unreadable(thread.id, error)
        give_up(thread, f"something in it made the desk fail ({type(error).__name__})")


def stand_in(thread_id: str, read: Thread | None = None) -> Thread:
    """An unreadable thread. Of what was read, it keeps only what any database can hold."""
    head = read.head if read and re.fullmatch("[0-9a-f-]{36}", read.head) else ""
    thread = Thread(
        id=thread_id, status="failed", pauses=[], head=head, first=head, metadata={}, values={}, channels=frozenset()
    )
    thread.lacks_start = read is None or read.lacks_start
    if read:
        thread.owner, thread.team, thread.shown = read.owner, read.team, read.shown
        thread.source, thread.salt = read.source, read.salt
    give_up(thread, "its id or one of its values made the desk fail. Once it is mended, run `pausedesk reindex`")
    return thread


def as_listed(thread: Thread, pause_id: str | None) -> Thread:
    """A thread can be read well and yet not fit the index. The listed pause is then that of its stand-in."""
    if pause_id is None or thread.pause(pause_id):
        return thread
    return odd if (odd := stand_in(thread.id, thread)).pause(pause_id) else thread


def alias_of(thread_id: str) -> str:
    return f"{ALIAS}{cut(ascii(thread_id), 100)} {digest(thread_id)}"


def log_unreadable(thread_id: str, error: Exception) -> None:
    # The error's own text could quote a masked value.
    logging.getLogger("pausedesk").error("The thread %r cannot be read: %s", thread_id, type(error).__name__)
    logging.getLogger("pausedesk").debug("Why", exc_info=error)

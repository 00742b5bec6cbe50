"""`Connection`: the object that knows how to read one source's threads, and how a decision gets to them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from starlette.requests import Request

from pausedesk.applying.applier import Applier
from pausedesk.applying.outcomes import Outcomes
from pausedesk.applying.resumer import Resumer
from pausedesk.applying.steps import Progress, Steps
from pausedesk.connections.feed import Feed
from pausedesk.errors import Finding
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.registry import Registry
from pausedesk.models.people import Person
from pausedesk.models.threads import Pause, Thread
from pausedesk.rules.access import Access
from pausedesk.sections import SourceSettings
from pausedesk.store.checkpoints.marks import MarkPlace
from pausedesk.store.room import Engine
from pausedesk.threads.backend import Backend
from pausedesk.threads.indexer import Indexer
from pausedesk.threads.tables import Tables


class Pool(Protocol):
    """Processes in which graphs can be run apart from the desk."""

    def warm_up(self, source: str, idle_kept: int) -> None: ...

    def step(self, source: str, thread_id: str, limit: timedelta) -> Progress: ...

    def drain(self) -> None: ...


class OwnThreads(Protocol):
    """The threads that the desk itself keeps for a source, and so has to delete and encrypt."""

    @property
    def are_all(self) -> bool:
        """Whether the source has no others."""

    @property
    def are_copies(self) -> bool:
        """Whether the application has them too."""

    @property
    def size(self) -> int:
        """How many bytes `scrub` rewrites."""

    def has(self, thread: Thread) -> bool: ...

    def delete(self, thread_id: str, is_due: Callable[[], bool]) -> bool:
        """`is_due` is asked while the thread is held. False if another holds it."""

    def scrub(self) -> None:
        """Leave nothing of deleted threads in any file but the desk database."""

    def encrypt(self) -> None: ...


Admit = Callable[[Request], tuple[Person, Feed | None]]
"""Gives the holder of a request's token, and the feed of that token's source, or of the desk's only one."""


@dataclass(frozen=True, kw_only=True)
class Opening:
    """What a connection is made from."""

    settings: SourceSettings
    tables: Tables
    stack: ExitStack
    """Closes what the connection opens."""
    built_in: Collection[Attached] = ()
    given: Collection[Attached] = ()
    """Graphs that the program itself hands over. They and those of the settings replace built-in ones."""
    pool: Pool | None = None
    in_runner: bool = False


@dataclass(frozen=True, kw_only=True)
class Parts:
    """The desk's own parts for one source, with which its connection carries decisions."""

    access: Access
    indexer: Indexer
    outcomes: Outcomes
    follow_settings: Callable[[], object]
    other_desk: Callable[[], str | None]
    """Why this desk may not act on the source, if another has it."""
    decide_new: Callable[[Thread], bool]
    """Has the rules decide a pause that arises in the open transaction. False if they leave it to people."""


class Connection(ABC):
    """A new kind gives `backend`, `registry`, `examine` and `carry`. What has a default here is optional."""

    backend: Backend
    registry: Registry
    for_application = False
    """Whether the application takes each decision, so that the desk must never carry it out."""
    no_launches: str | None = None
    no_reruns: str | None = "Only a desk that runs its graphs itself can re-run a thread"
    no_graphs = "No graph is loaded. Attach one with --graph NAME=path/to/file.py:attr."
    """These say why, to people. None means that the connection can."""
    opens = "The store opens. Graphs loaded: {graphs}"
    """What `doctor` says."""
    mark: MarkPlace | None = None
    """Where, in the source itself, a desk leaves word that it decides for it."""
    own: OwnThreads | None = None
    """Set if the desk keeps threads of its own for this source."""
    least_poll = timedelta()
    engines: Collection[Engine] = ()
    """Those of its databases that limit how many connections there can be."""

    def __init__(self, opening: Opening) -> None:
        self.opening, self.settings, self.tables = opening, opening.settings, opening.tables
        self.quiet_for = self.settings.stuck_after
        """For how long a node that has left no row may still be running."""

    @property
    def graphs(self) -> Collection[str]:
        """The names of the graphs whose recorded work the desk does."""
        return ()

    @abstractmethod
    def examine(self, thread: Thread) -> None:
        """Fill in the thread's graph and, for each pause, whether a breakpoint holds it and what stands in its way."""

    def warning(self, thread: Thread, pause: Pause) -> Finding | None:
        """What may go wrong on resuming a pause, though nothing stands in its way."""
        return None

    @abstractmethod
    def carry(self, parts: Parts) -> tuple[Applier, Feed]:
        """The two ways by which a decision reaches the source: the desk applies it, or the application takes it."""

    def steps(self, resumer: Resumer, parts: Parts) -> Steps:
        """For a kind that can hold a thread and run it."""
        reader = parts.indexer.reader
        return Steps(resumer, reader, self.tables, parts.outcomes, parts.follow_settings, parts.other_desk)

"""The last stage of a desk: the services that people use, each of which checks their access."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from pausedesk.applying.background import Background
from pausedesk.bootstrap.core import Core, open_core
from pausedesk.bootstrap.desk import Desk, RefundDesk
from pausedesk.channels.notices import Notices
from pausedesk.channels.webhooks import Webhooks
from pausedesk.connections.attached.runners import Runners
from pausedesk.connections.hand_off.reports import Reports
from pausedesk.connections.hand_off.resumer import NO_LAUNCHES
from pausedesk.desk.automatic import AutomaticRules
from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.bulk import Bulk
from pausedesk.desk.deadlines import Deadlines
from pausedesk.desk.doctor import Doctor
from pausedesk.desk.feed import Feed
from pausedesk.desk.inbox import Inbox
from pausedesk.desk.launcher import Launcher, LaunchRecorder
from pausedesk.desk.monitor import Monitor
from pausedesk.desk.open_pauses import OpenPauses
from pausedesk.desk.queue import Queue
from pausedesk.desk.reruns import Reruns
from pausedesk.desk.results import Results
from pausedesk.desk.voting import Voting
from pausedesk.graphs.registry import Attached
from pausedesk.history.audit import Audit
from pausedesk.history.consequences import Consequences
from pausedesk.history.directory import ThreadDirectory
from pausedesk.history.insights import Insights
from pausedesk.history.record import Record
from pausedesk.history.replay import Replays
from pausedesk.history.suggestions import Suggestions
from pausedesk.history.thread import History
from pausedesk.people.permits import Permits
from pausedesk.people.sessions import Sessions
from pausedesk.people.staffing import Staffing
from pausedesk.people.tokens import Tokens
from pausedesk.plugin import Chore
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.chores import finish_threads
from pausedesk.refunds.imports import Imports
from pausedesk.refunds.plugin import RefundPlugin
from pausedesk.refunds.receipts import Receipts
from pausedesk.refunds.remedies import Remedies
from pausedesk.refunds.samples import Samples
from pausedesk.refunds.saved_layouts import SavedLayouts
from pausedesk.settings import Settings
from pausedesk.store.checkpoints.reported import ReportedRows
from pausedesk.store.desk.listing import Listing
from pausedesk.store.desk.notices import TOPICS, Outbox
from pausedesk.store.desk.sessions import SessionRows
from pausedesk.store.desk.stores import KnownStores
from pausedesk.store.room import Room
from pausedesk.threads.state import StateReader


@contextmanager
def open_desk(
    settings: Settings, graphs: Iterable[Attached] = (), *, runners: Runners | None = None, in_runner: bool = False
) -> Iterator[Desk]:
    """Makes the home and the desk database if they are new, but only once the checkpoint store has opened.

    With `runners`, graphs run in those processes, and otherwise in this one.
    """
    with ExitStack() as stack:
        yield _Services(open_core(settings, graphs, stack, runners=runners, in_runner=in_runner)).desk()


def runners_for(settings: Settings, *, fork_first: bool = False) -> Runners:
    return Runners(partial(open_desk, settings, in_runner=True), fork_first=fork_first)


class _Services:
    """Its attributes are the services that more than one part of the desk needs."""

    def __init__(self, core: Core) -> None:
        settings, tables, rulebook, mask = core.settings, core.tables, core.rulebook, core.mask
        database, name, decisions, trail = tables.database, tables.store_name, tables.decisions, tables.trail
        self.core, self.recorded = core, threading.Event()
        self.access = access = core.access
        self.permits = Permits(access, trail, mask)
        self.listing = Listing(database, core.index, name)
        live, self.custody = core.home.live, core.custody
        self.pauses = OpenPauses(
            database, core.index, core.reader, decisions, self.permits, rulebook, mask, live, self.custody
        )
        decided_elsewhere = partial(KnownStores(database).decided_elsewhere, name)
        self.box = BallotBox(
            decisions, trail, core.index, tables.suspensions, rulebook, mask, decided_elsewhere, settings.hands_off
        )
        self.results = Results(access, decisions, tables.launches, tables.attempts, core.reader, rulebook, mask)
        self.voting = Voting(
            access, self.pauses, rulebook, self.box, decisions, tables.keys, core.resumer, self.results, self.recorded
        )
        self.automatic = AutomaticRules(
            access,
            self.permits,
            self.listing,
            core.index,
            self.pauses,
            rulebook,
            self.box,
            tables.suspensions,
            core.resumer,
            trail,
            self.recorded,
        )
        self.recorder = LaunchRecorder(core.registry, core.owners, core.reader, tables.launches, trail, mask)
        self.audit = Audit(access, trail, core.reader.masks, [plugin.describe for plugin in core.plugins])
        topics = [*TOPICS, *(topic for plugin in core.plugins for topic in plugin.topics)]
        outbox = partial(Outbox, database, core.index, name, topics)
        self.notices = Notices(
            settings.notify, access, settings.url, outbox, database, core.indexer, core.resumer.graphs
        )
        self.webhooks = Webhooks(settings.webhooks, tables.events)

    def desk(self) -> Desk:
        core, access, permits, pauses, recorded = self.core, self.access, self.permits, self.pauses, self.recorded
        settings, tables, rulebook, mask, reader = core.settings, core.tables, core.rulebook, core.mask, core.reader
        database, name, trail, registry = tables.database, tables.store_name, tables.trail, core.registry
        decisions, launches, attempts, takes = tables.decisions, tables.launches, tables.attempts, tables.takes
        states, tokens = StateReader(core.source, registry), Tokens(settings, access, permits, database, trail)
        history = History(
            access, core.source, reader, states, decisions, launches, attempts, trail, mask, registry.task_names
        )
        record = Record(access, database, name, core.plugins, reader, history)
        staffing = Staffing(settings, access, tokens, rulebook, with_tiers=bool(core.refunds))
        no_launches = NO_LAUNCHES if settings.hands_off else None
        runs_graphs = bool(core.store) and not settings.hands_off
        reported = ReportedRows(core.store, core.locks) if core.store and core.locks and settings.hands_off else None
        return Desk(
            settings=settings,
            store_name=name,
            access=access,
            registry=registry,
            inbox=Inbox(access, self.listing, pauses, states, rulebook, core.resumer, mask),
            voting=self.voting,
            bulk=Bulk(access, pauses, self.voting, rulebook, decisions, self.results),
            queue=Queue(access, pauses, rulebook, decisions, tables.comments, tables.keys, trail, reader),
            results=self.results,
            launcher=Launcher(
                access, permits, registry, self.recorder, database, launches, reader, recorded, no_launches
            ),
            reruns=Reruns(permits, registry, reader, database, launches, trail, recorded, runs_graphs),
            feed=Feed(
                access,
                database,
                reader,
                decisions,
                takes,
                attempts,
                core.follower,
                trail,
                core.custody,
                settings.hands_off,
            ),
            reports=Reports(
                access,
                reported,
                reader,
                core.indexer,
                decisions,
                takes,
                core.follower,
                trail,
                settings.team_key,
                settings.owns_store,
            ),
            threads=ThreadDirectory(access, database, core.index, rulebook, reader),
            history=history,
            consequences=Consequences(access, database, name, reader, states),
            record=record,
            replays=Replays(record, rulebook, mask, settings.url),
            suggestions=Suggestions(record, rulebook),
            automatic=self.automatic,
            audit=self.audit,
            insights=Insights(access, database, core.index, name),
            doctor=Doctor(
                access,
                registry,
                core.source,
                core.resumer,
                core.index,
                pauses,
                self.webhooks,
                self.notices,
                staffing,
                mask,
            ),
            tokens=tokens,
            sessions=Sessions(settings, access, permits, SessionRows(database), trail),
            notices=self.notices,
            webhooks=self.webhooks,
            monitor=Monitor(access, database, name, core.source),
            custody=self.custody,
            live=core.home.live,
            indexer=core.indexer,
            applier=core.applier,
            background=self._background(),
            _refunds=self._refund_desk(core.refunds) if core.refunds else None,
        )

    def _background(self) -> Background:
        core, settings, tables = self.core, self.core.settings, self.core.tables
        database, name = tables.database, tables.store_name
        chores = {
            "automatic rules": Chore(1, self.automatic.enforce),
            "deadlines": Chore(
                5, Deadlines(self.listing, self.pauses, core.rulebook, self.box, tables.decisions, tables.trail).enforce
            ),
            "held decisions": Chore(30, core.applier.recheck_postponed),
            **{title: chore for plugin in core.plugins for title, chore in plugin.chores.items()},
            "notifications": Chore(2, self.notices.deliver),
            **({"hand-off": Chore(1, core.follower.follow_all)} if settings.hands_off else {}),
            **self.webhooks.chores,
        }
        if core.refunds:
            chores["finished refunds"] = Chore(5, partial(finish_threads, database, core.index, name, self.voting))
        least_poll = 0 if core.store else settings.server.poll.total_seconds()
        engines = [each.engine for each in (database, core.store) if each and each.is_postgres]
        room = Room(engines) if engines else None
        duties = {"settings": Chore(1, core.home.live.beat), "other desk": Chore(5, self.custody.keep)}
        return Background(
            core.indexer, core.applier, chores, self.recorded, room, duties, core.home.live.running, least_poll
        )

    def _refund_desk(self, refunds: RefundPlugin) -> RefundDesk:
        access, permits, recorder, recorded = self.access, self.permits, self.recorder, self.recorded
        tables, mask, ledger, provider = self.core.tables, self.core.mask, refunds.ledger, refunds.provider
        book = RefundBook(access, tables.database, ledger, lambda: refunds.provider, mask, self.core.reader.masks)
        return RefundDesk(
            book=book,
            imports=Imports(access, permits, tables.database, ledger, tables.trail, recorder, mask, recorded),
            layouts=SavedLayouts(permits, tables.database, tables.trail),
            samples=Samples(access, permits, tables.database, ledger, provider, recorder, recorded),
            remedies=Remedies(
                permits, tables.database, ledger, refunds.payer, book, recorder, tables.launches, recorded
            ),
            receipts=Receipts(book, ledger, self.audit),
            provider_name=provider.name,
            is_live=provider.live,
        )

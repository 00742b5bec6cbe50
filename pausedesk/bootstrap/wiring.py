"""Wires a whole desk together."""

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial

from anyio.from_thread import start_blocking_portal

from pausedesk.applying.applier import Applier
from pausedesk.applying.background import Background
from pausedesk.applying.hand_off.follower import Follower
from pausedesk.applying.hand_off.resumer import NO_LAUNCHES, HandOffResumer
from pausedesk.applying.outcomes import Outcomes
from pausedesk.applying.resumer import Resumer
from pausedesk.applying.runners import Runners, abandon
from pausedesk.applying.steps import Steps
from pausedesk.bootstrap.access import access_for
from pausedesk.bootstrap.desk import Desk, RefundDesk
from pausedesk.bootstrap.graphs import load_graphs
from pausedesk.bootstrap.server import connect
from pausedesk.bootstrap.stores import name_of, open_database, open_store
from pausedesk.desk.automatic import AutomaticRules
from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.bulk import Bulk
from pausedesk.desk.deadlines import Deadlines
from pausedesk.desk.doctor import Doctor
from pausedesk.desk.feed import Feed
from pausedesk.desk.guard import Guard
from pausedesk.desk.inbox import Inbox
from pausedesk.desk.launcher import Launcher, LaunchRecorder
from pausedesk.desk.monitor import Monitor
from pausedesk.desk.notices import Notices
from pausedesk.desk.open_pauses import OpenPauses, escalations
from pausedesk.desk.queue import Queue
from pausedesk.desk.reports import Reports
from pausedesk.desk.reruns import Reruns
from pausedesk.desk.results import Results
from pausedesk.desk.sessions import Sessions
from pausedesk.desk.staffing import Staffing
from pausedesk.desk.tokens import Tokens
from pausedesk.desk.voting import Voting
from pausedesk.desk.webhooks import Webhooks
from pausedesk.graphs.chat import chat_model
from pausedesk.graphs.demos.code_change import attach_code_change
from pausedesk.graphs.demos.editorial import attach_editorial
from pausedesk.graphs.demos.sticker import attach_sticker
from pausedesk.graphs.registry import Attached, Registry
from pausedesk.graphs.resumer import LocalResumer
from pausedesk.graphs.runner import Runner
from pausedesk.history.audit import Audit
from pausedesk.history.directory import ThreadDirectory
from pausedesk.history.insights import Insights
from pausedesk.history.record import Record
from pausedesk.history.replay import Replays
from pausedesk.history.suggestions import Suggestions
from pausedesk.history.thread import History
from pausedesk.models.data import digest
from pausedesk.plugin import Chore, Plugin, Rulebook
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.chores import finish_threads
from pausedesk.refunds.imports import Imports
from pausedesk.refunds.plugin import RefundPlugin
from pausedesk.refunds.receipts import Receipts
from pausedesk.refunds.remedies import Remedies
from pausedesk.refunds.samples import Samples
from pausedesk.rules.masking import Mask
from pausedesk.settings import TIME_LIMIT, Settings
from pausedesk.store.checkpoints.decode import KEY_VARIABLE
from pausedesk.store.checkpoints.locks import locks_for
from pausedesk.store.checkpoints.reported import ReportedRows
from pausedesk.store.checkpoints.source import StoreSource
from pausedesk.store.desk.attempts import Attempts
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.decisions import Decisions
from pausedesk.store.desk.events import Events
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.launches import Launches
from pausedesk.store.desk.listing import Listing
from pausedesk.store.desk.notices import TOPICS, Outbox
from pausedesk.store.desk.owners import Owners
from pausedesk.store.desk.sessions import SessionRows
from pausedesk.store.desk.suspensions import Suspensions
from pausedesk.store.desk.takes import Takes
from pausedesk.threads.indexer import Indexer
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.run_records import RunRecords
from pausedesk.threads.secrets import Secrets
from pausedesk.threads.source import ThreadSource
from pausedesk.threads.state import StateReader

# Raise this when a release changes what the index holds, so that it is read again.
INDEX_FORMAT = 5
DEMOS = (attach_editorial, attach_code_change, attach_sticker)


@contextmanager
def open_desk(
    settings: Settings, graphs: Iterable[Attached] = (), *, runners: Runners | None = None, in_runner: bool = False
) -> Iterator[Desk]:
    """Makes the home and the desk database if they are new, but only once the checkpoint store has opened.

    With `runners`, graphs run in those processes, and otherwise in this one.
    """
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        settings.check_server()
        # Graphs load before the store opens, because langgraph.json can name the file that holds its key.
        attached, problems = ([], {}) if settings.server.url else load_graphs(settings, stack, portal)
        store = None if settings.server.url else stack.enter_context(closing(open_store(settings)))
        database, name = stack.enter_context(closing(open_database(settings, store))), name_of(store, settings)
        events = Events(database, name, {endpoint.target: endpoint.events for endpoint in settings.webhooks})
        trail, decisions = AuditTrail(database, name), Decisions(database, name, events)
        launches, takes = Launches(database, name), Takes(database, name)

        model = chat_model(settings.model) if settings.model and settings.has_refunds else None
        refunds = RefundPlugin(settings, database, trail, name, model) if settings.has_refunds else None
        plugins: list[Plugin] = [refunds] if refunds else []
        demos = [replace(attach(), rerun=True) for attach in DEMOS] if settings.has_demos else []
        registry = Registry(
            [*(graph for plugin in plugins for graph in plugin.graphs), *demos, *attached, *graphs], problems
        )
        # A user's graph replaces a built-in one of the same name, and the plug-in has no say in it.
        owners: dict[str | None, Plugin] = {
            g.name: p for p in plugins for g in p.graphs if registry.graphs[g.name] is g
        }
        rulebook, mask = (
            Rulebook(settings.policy, owners, lambda voter: settings.person(voter).roles),
            Mask(settings.mask),
        )
        access = access_for(settings)

        source: ThreadSource
        resumer: Resumer
        if store is None:
            registry, source, resumer = connect(settings.server, database, name, stack)
        else:
            source = StoreSource(store, only_read=settings.hands_off)
            locks = stack.enter_context(closing(locks_for(store, abandon if in_runner else None)))
            resumer = (
                HandOffResumer(registry, takes) if settings.hands_off else LocalResumer(registry, locks, Runner(portal))
            )
        # A server says whether a thread is running, so there is nothing to wait for.
        records = RunRecords(decisions, launches, settings.stuck_after if store else timedelta())
        attempts, thread_owners = Attempts(database), Owners(database, name)
        reader = ThreadReader(
            source,
            resumer.examine,
            records,
            registry.task_names,
            settings.owner_key,
            settings.team_key,
            thread_owners,
            Secrets(mask, source, decisions, launches, trail),
            partial(escalations, rulebook, decisions),
        )
        states, index = StateReader(source, registry), Index(database, name, _signature(settings, registry))
        indexer = stack.enter_context(
            closing(Indexer(database, index, source, reader, records, decisions, rulebook, mask, events, thread_owners))
        )
        outcomes = Outcomes(indexer, decisions, launches, attempts, trail, mask)
        limits: dict[str | None, timedelta] = {
            key: graph.time_limit for key, graph in settings.graphs.items() if graph.time_limit != TIME_LIMIT
        }
        follower = Follower(
            database,
            index,
            indexer,
            reader,
            decisions,
            takes,
            outcomes,
            trail,
            settings.stuck_after,
            settings.owns_store,
        )
        steps = Steps(resumer, reader, decisions, launches, attempts, outcomes)
        applier = Applier(
            steps, resumer, launches, runners if store else None, limits, follower if settings.hands_off else None
        )

        guard, listing, recorded = Guard(access, trail, mask), Listing(database, index, name), threading.Event()
        suspensions = Suspensions(database, name)
        pauses, box = (
            OpenPauses(database, index, reader, decisions, guard, rulebook, mask),
            BallotBox(decisions, trail, index, suspensions, rulebook, mask, settings.hands_off),
        )
        recorder, audit = (
            LaunchRecorder(registry, owners, reader, launches, trail, mask),
            Audit(access, trail, reader.masks, [plugin.describe for plugin in plugins]),
        )
        outbox = partial(Outbox, database, index, name, [*TOPICS, *(topic for p in plugins for topic in p.topics)])
        notices = Notices(settings.notify, access, settings.url, outbox, database, indexer, resumer.graphs)
        webhooks = Webhooks(settings.webhooks, events)
        automatic = AutomaticRules(
            access, guard, listing, index, pauses, rulebook, box, suspensions, resumer, trail, recorded
        )
        has_automatic_rules = any(rule.automatic for rule in settings.policy.rules)
        chores = {
            **({"automatic rules": Chore(1, automatic.enforce)} if has_automatic_rules else {}),
            "deadlines": Chore(5, Deadlines(listing, pauses, rulebook, box, trail).enforce),
            "held decisions": Chore(30, applier.recheck_postponed),
            **{title: chore for plugin in plugins for title, chore in plugin.chores.items()},
            "notifications": Chore(2, notices.deliver),
            **({"hand-off": Chore(1, follower.follow_all)} if settings.hands_off else {}),
            **webhooks.chores,
        }
        # Every worker on one server can do any of its work, so they all share one queue.
        queue_graphs, least_poll = (list(resumer.graphs), 0) if store else ([], settings.server.poll.total_seconds())
        results = Results(access, decisions, launches, attempts, reader, rulebook, mask)
        voting, refund_desk = Voting(access, pauses, rulebook, box, decisions, resumer, results, recorded), None
        if refunds:
            chores["finished refunds"] = Chore(5, partial(finish_threads, database, index, name, voting))
            book = RefundBook(access, database, refunds.ledger, lambda: refunds.provider, mask, reader.masks)
            refund_desk = RefundDesk(
                book=book,
                imports=Imports(access, guard, database, refunds.ledger, trail, recorder, mask, recorded),
                samples=Samples(access, guard, database, refunds.ledger, refunds.provider, recorder, recorded),
                remedies=Remedies(
                    guard, database, refunds.ledger, refunds.provider, book, recorder, launches, recorded
                ),
                receipts=Receipts(book, refunds.ledger, audit),
                provider_name=refunds.provider.name,
                is_live=refunds.provider.live,
            )
        tokens = Tokens(access, guard, database, trail)
        staffing = Staffing(settings, access, tokens, rulebook, with_tiers=bool(refunds))
        history = History(
            access, source, reader, states, decisions, launches, attempts, trail, mask, registry.task_names
        )
        record = Record(access, database, name, plugins, reader, history)
        yield Desk(
            settings=settings,
            store_name=name,
            access=access,
            registry=registry,
            inbox=Inbox(access, listing, pauses, states, rulebook, resumer, mask),
            voting=voting,
            bulk=Bulk(access, pauses, voting, rulebook, decisions, results),
            queue=Queue(access, pauses, rulebook, decisions, trail, reader, settings.policy.claims_last),
            results=results,
            launcher=Launcher(
                access,
                guard,
                registry,
                recorder,
                database,
                launches,
                reader,
                recorded,
                NO_LAUNCHES if settings.hands_off else None,
            ),
            reruns=Reruns(
                guard, registry, reader, database, launches, trail, recorded, bool(store) and not settings.hands_off
            ),
            feed=Feed(access, database, reader, decisions, takes, attempts, follower, trail, settings.hands_off),
            reports=Reports(
                access,
                ReportedRows(store, locks) if store and settings.hands_off else None,
                reader,
                indexer,
                decisions,
                takes,
                follower,
                trail,
                settings.team_key,
                settings.owns_store,
            ),
            threads=ThreadDirectory(access, database, index, rulebook, reader),
            history=history,
            record=record,
            replays=Replays(record, rulebook, mask, settings.url),
            suggestions=Suggestions(record, rulebook, mask),
            automatic=automatic,
            audit=audit,
            insights=Insights(access, database, index, name),
            doctor=Doctor(access, registry, source, resumer, index, pauses, webhooks, notices, staffing, mask),
            tokens=tokens,
            sessions=Sessions(settings, access, guard, SessionRows(database), trail),
            notices=notices,
            webhooks=webhooks,
            monitor=Monitor(access, database, name, source),
            indexer=indexer,
            applier=applier,
            background=Background(indexer, applier, chores, recorded, database, name, queue_graphs, least_poll),
            _refunds=refund_desk,
        )


def runners_for(settings: Settings, *, fork_first: bool = False) -> Runners:
    return Runners(partial(open_desk, settings, in_runner=True), fork_first=fork_first)


def _signature(settings: Settings, registry: Registry) -> str:
    """Covers everything but the store itself that the index's rows depend on."""
    key = hashlib.sha256(os.environ.get(KEY_VARIABLE, "").encode()).hexdigest()
    reading = [settings.owner_key, settings.team_key, sorted(settings.mask), key, settings.resume]
    # Indexing a pause is what tells a webhook of it, so a process that lacks an endpoint must not share the view.
    reading += sorted(endpoint.target for endpoint in settings.webhooks if "pause.opened" in endpoint.events)
    return digest([INDEX_FORMAT, registry.signature, settings.policy.digest, reading])

"""Wires one source: its connection, what reads and indexes its threads, and the services that people use on them."""

import hashlib
import os
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from pausedesk.applying.outcomes import Outcomes
from pausedesk.bootstrap.keys import use_key
from pausedesk.bootstrap.records import Records
from pausedesk.bootstrap.refunds import RefundServices
from pausedesk.channels.notices import Notices
from pausedesk.channels.webhooks import Webhooks
from pausedesk.connections.interface import Connection, Opening, Parts
from pausedesk.connections.kinds import connect
from pausedesk.desk.automatic import AutomaticRules
from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.custody import Custody, Mark
from pausedesk.desk.deadlines import Deadlines
from pausedesk.desk.doctor import Doctor
from pausedesk.desk.launcher import Launcher, LaunchRecorder
from pausedesk.desk.open_pauses import OpenPauses, escalations
from pausedesk.desk.queue import Queue
from pausedesk.desk.reruns import Reruns
from pausedesk.desk.results import Results
from pausedesk.desk.reviews import Reviews
from pausedesk.desk.sources import Source
from pausedesk.desk.voting import Voting
from pausedesk.errors import Finding
from pausedesk.graphs.chat import chat_model
from pausedesk.graphs.demos.code_change import attach_code_change
from pausedesk.graphs.demos.editorial import attach_editorial
from pausedesk.graphs.demos.sticker import attach_sticker
from pausedesk.history.consequences import Consequences
from pausedesk.history.eraser import Eraser
from pausedesk.history.retention import Retention
from pausedesk.history.thread import ThreadHistory
from pausedesk.models.data import digest
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.people.permits import Permits
from pausedesk.people.staffing import Staffing
from pausedesk.plugin import Chore, Plugin
from pausedesk.refunds.chores import finish_threads
from pausedesk.refunds.plugin import RefundPlugin
from pausedesk.sections import SourceSettings
from pausedesk.store.checkpoints import marks
from pausedesk.store.cipher import KEY_VARIABLE
from pausedesk.store.desk.encrypting import once
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.listing import Listing
from pausedesk.store.desk.notices import TOPICS, Topics
from pausedesk.store.refunds.erasing import LedgerErasing
from pausedesk.threads.indexer import Indexer
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.run_records import RunRecords
from pausedesk.threads.secrets import Secrets
from pausedesk.threads.state import StateReader
from pausedesk.threads.tables import Tables

# Raise this when a release changes what the index holds, so that it is read again.
INDEX_FORMAT = 11
DEMOS = (attach_editorial, attach_code_change, attach_sticker)


def open_source(desk: Records, own: SourceSettings, stack: ExitStack) -> Source:
    """The stack closes what this opens."""
    settings, database, access, rulebook = desk.settings, desk.database, desk.access, desk.rulebook
    tables = Tables(settings, database, store := desk.known[own.name].name, own.name)

    is_default, refunds = own.name == DEFAULT_SOURCE, None
    if is_default and settings.has_refunds:
        model = chat_model(settings.model) if settings.model else None
        refunds = RefundPlugin(settings, database, tables.trail, store, model)
    plugins: list[Plugin] = [refunds] if refunds else []
    demos = [replace(attach(), rerun=True) for attach in DEMOS] if is_default and settings.has_demos else []
    opening = Opening(
        settings=own,
        tables=tables,
        stack=stack,
        built_in=[*(graph for plugin in plugins for graph in plugin.graphs), *demos],
        given=desk.graphs if is_default else (),
        pool=desk.pool,
        in_runner=desk.in_runner,
    )
    connection = connect(opening)
    # Loading its graphs may have brought the key.
    use_key(database, desk.sites.values())
    if connection.own:
        once(database, f"store {store}", connection.own.encrypt)
    registry = connection.registry
    # A user's graph replaces a built-in one of the same name, and the plug-in has no say in it.
    owners: dict[str | None, Plugin] = {g.name: p for p in plugins for g in p.graphs if registry.graphs[g.name] is g}

    indexer = _indexer(desk, connection)
    stack.callback(indexer.close)
    reader, index, custody = indexer.reader, indexer.index, _custody(desk, connection, indexer.index)
    shelf = desk.shelves.by_source[own.name]
    permits, recorded = Permits(access, tables.trail, desk.mask), threading.Event()
    listing, states = Listing(shelf), StateReader(connection.backend, registry)
    pauses = OpenPauses(tables, index, reader, permits, rulebook, desk.live, custody)
    box = BallotBox(tables, index, rulebook, connection.for_application)
    voting = Voting(access, pauses, rulebook, box, tables, connection, recorded)
    automatic = AutomaticRules(listing, pauses, rulebook, box, tables, connection, recorded)
    parts = Parts(
        access=access,
        indexer=indexer,
        outcomes=Outcomes(indexer, tables),
        follow_settings=desk.live.follow,
        other_desk=custody.objection,
        decide_new=automatic.decide_new,
    )
    applier, feed = connection.carry(parts)
    recorder = LaunchRecorder(registry, owners, reader, tables)
    topics = Topics(tables.outbox, index, [*TOPICS, *(topic for each in plugins for topic in each.topics)])
    notices = Notices(settings.notify, settings.url, topics, indexer, connection.graphs)
    webhooks = Webhooks(tables.events)
    staffing = Staffing(settings, access, desk.tokens, rulebook, with_tiers=settings.has_refunds)
    eraser = Eraser(tables, reader, LedgerErasing(database, store), connection.own, custody.objection)
    reviews, results = Reviews(access, pauses, states, rulebook, connection), Results(access, tables, reader, rulebook)
    checks: list[Callable[[], Iterable[Finding]]] = [webhooks.check, notices.findings]
    chores = {
        "automatic rules": Chore(1, automatic.enforce),
        "deadlines": Chore(5, Deadlines(listing, pauses, rulebook, box, tables).enforce),
        "notifications": Chore(2, notices.deliver),
        "retention": Chore(0.5, Retention(eraser, indexer, topics, own.retain).step),
        **applier.chores,
        **webhooks.chores,
    }
    if settings.slack:
        from pausedesk.slack.posting import Posting

        posting = Posting(settings, settings.slack, topics, indexer, listing, connection.graphs, reviews, results)
        chores["slack"] = Chore(1, posting.deliver)
        checks.append(posting.findings)
    if refunds:
        chores |= {
            **refunds.chores,
            "finished refunds": Chore(5, partial(finish_threads, database, index, store, voting)),
        }
        desk.refund_services = RefundServices(refunds, tables, permits, recorder, desk.audit, recorded)
    shelf.index = index
    return Source(
        name=own.name,
        connection=connection,
        registry=registry,
        plugins=owners,
        pauses=pauses,
        reviews=reviews,
        voting=voting,
        queue=Queue(access, pauses, rulebook, tables),
        results=results,
        feed=feed,
        launcher=Launcher(permits, recorder, tables, recorded, connection.no_launches),
        reruns=Reruns(permits, registry, reader, tables, recorded, connection.no_reruns),
        history=ThreadHistory(access, reader, states, tables),
        consequences=Consequences(access, shelf, reader, states),
        eraser=eraser,
        automatic=automatic,
        doctor=Doctor(connection, pauses, checks, staffing),
        custody=custody,
        notices=notices,
        webhooks=webhooks,
        indexer=indexer,
        applier=applier,
        chores=chores,
        work_recorded=recorded,
    )


def _indexer(desk: Records, connection: Connection) -> Indexer:
    own, tables, backend = connection.settings, connection.tables, connection.backend
    records = RunRecords(tables, connection.quiet_for, own.stuck_after)
    index = Index(tables.database, tables.store_name, _signature(desk, connection))
    reader = ThreadReader(
        own,
        desk.known[own.name].salt,
        backend,
        connection.examine,
        records,
        connection.registry.task_names,
        tables.owners,
        Secrets(desk.mask, backend, tables, index.bookmark),
        partial(escalations, desk.rulebook, tables.decisions),
    )

    def sign() -> None:
        index.sign(_signature(desk, connection))

    desk.live.on_change.append(sign)
    # The settings may have changed since the first signature was made.
    sign()
    return Indexer(tables, index, reader, desk.rulebook)


def _custody(desk: Records, connection: Connection, index: Index) -> Custody:
    known, host = desk.known[connection.settings.name], None if desk.database.is_postgres else socket.gethostname()
    mine = Mark(desk=known.desk, host=host, database=known.database, address=known.address)
    is_in_desk = desk.sites[connection.settings.name].is_in_desk
    return Custody(mine, None if is_in_desk else marks.on_this_machine(known.address), connection, index, desk.access)


def _signature(desk: Records, connection: Connection) -> str:
    """Covers everything but the source's content that the index's rows depend on."""
    settings, own = desk.settings, connection.settings
    key = hashlib.sha256(os.environ.get(KEY_VARIABLE, "").encode()).hexdigest()
    # The same store at another address may be an older copy, so it is read anew. Under another name, other rules apply.
    reading = [own.owner_key, own.team_key, sorted(settings.mask), key, own.resume, desk.known[own.name].address]
    reading += [own.name] * (own.name != DEFAULT_SOURCE)
    reading += [entry.model_dump_json() for entry in own.questions]
    # Indexing a pause is what tells a webhook of it, so a process that lacks an endpoint must not share the view.
    reading += sorted(it.target for it in settings.webhooks if "pause.opened" in it.events and it.hears(own.name))
    return digest([INDEX_FORMAT, connection.registry.signature, settings.policy.digest, reading])

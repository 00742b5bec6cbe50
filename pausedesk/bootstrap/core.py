"""The second stage of a desk: what reads threads, indexes them and applies decisions. It checks nobody's access."""

import hashlib
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from anyio.from_thread import start_blocking_portal

from pausedesk.applying.applier import Applier
from pausedesk.applying.outcomes import Outcomes
from pausedesk.applying.resumer import Resumer
from pausedesk.applying.steps import Steps
from pausedesk.bootstrap.access import access_for
from pausedesk.bootstrap.graphs import load_graphs
from pausedesk.bootstrap.home import Home, open_home
from pausedesk.bootstrap.server import connect
from pausedesk.bootstrap.tables import Tables
from pausedesk.connections.attached.resumer import LocalResumer
from pausedesk.connections.attached.runners import Runners, abandon
from pausedesk.connections.hand_off.follower import Follower
from pausedesk.connections.hand_off.resumer import HandOffResumer
from pausedesk.desk.custody import Custody, Mark
from pausedesk.desk.open_pauses import escalations
from pausedesk.graphs.chat import chat_model
from pausedesk.graphs.demos.code_change import attach_code_change
from pausedesk.graphs.demos.editorial import attach_editorial
from pausedesk.graphs.demos.sticker import attach_sticker
from pausedesk.graphs.registry import Attached, Registry
from pausedesk.graphs.runner import Runner
from pausedesk.models.data import digest
from pausedesk.plugin import Plugin, Rulebook
from pausedesk.refunds.plugin import RefundPlugin
from pausedesk.rules.access import Access
from pausedesk.rules.masking import Mask
from pausedesk.sections import TIME_LIMIT
from pausedesk.settings import Settings
from pausedesk.store.checkpoints import marks
from pausedesk.store.checkpoints.backend import StoreBackend
from pausedesk.store.checkpoints.decode import KEY_VARIABLE
from pausedesk.store.checkpoints.locks import Locks, locks_for
from pausedesk.store.checkpoints.store import CheckpointStore
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.stores import KnownStores
from pausedesk.threads.backend import Backend
from pausedesk.threads.indexer import Indexer
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.run_records import RunRecords
from pausedesk.threads.secrets import Secrets

# Raise this when a release changes what the index holds, so that it is read again.
INDEX_FORMAT = 8
DEMOS = (attach_editorial, attach_code_change, attach_sticker)


@dataclass(frozen=True, kw_only=True)
class Core:
    home: Home
    settings: Settings
    access: Access
    custody: Custody
    store: CheckpointStore | None
    """None if the threads are on a server."""
    locks: Locks | None
    tables: Tables
    refunds: RefundPlugin | None
    plugins: list[Plugin]
    owners: dict[str | None, Plugin]
    """The plug-in of each graph that has one."""
    registry: Registry
    rulebook: Rulebook
    mask: Mask
    source: Backend
    resumer: Resumer
    reader: ThreadReader
    index: Index
    indexer: Indexer
    follower: Follower
    applier: Applier


def open_core(
    settings: Settings, graphs: Iterable[Attached], stack: ExitStack, *, runners: Runners | None, in_runner: bool
) -> Core:
    """The stack closes what this opens."""
    portal = stack.enter_context(start_blocking_portal())
    settings.check_server()
    # Graphs load before the store opens, because langgraph.json can name the file that holds its key.
    attached, problems = ([], {}) if settings.server.url else load_graphs(settings, stack, portal)
    home = open_home(settings, stack, to_run=True, only_follows=in_runner)
    settings, store, database, name = home.settings, home.store, home.database, home.known.name
    tables = Tables(settings, database, name)
    decisions, launches, trail = tables.decisions, tables.launches, tables.trail

    model = chat_model(settings.model) if settings.model and settings.has_refunds else None
    refunds = RefundPlugin(settings, database, trail, name, model) if settings.has_refunds else None
    plugins: list[Plugin] = [refunds] if refunds else []
    demos = [replace(attach(), rerun=True) for attach in DEMOS] if settings.has_demos else []
    registry = Registry([*(g for plugin in plugins for g in plugin.graphs), *demos, *attached, *graphs], problems)
    # A user's graph replaces a built-in one of the same name, and the plug-in has no say in it.
    owners: dict[str | None, Plugin] = {g.name: p for p in plugins for g in p.graphs if registry.graphs[g.name] is g}
    rulebook = Rulebook(settings.policy, owners, lambda voter: settings.person(voter).roles)
    mask = Mask(settings.mask)

    source: Backend
    resumer: Resumer
    if store is None:
        locks, (registry, source, resumer) = (
            None,
            connect(settings.server, database, name, stack, settings.any_question),
        )
    else:
        source = StoreBackend(store, only_read=settings.hands_off)
        locks = stack.enter_context(closing(locks_for(store, abandon if in_runner else None)))
        resumer = (
            HandOffResumer(registry, tables.takes, settings.any_question)
            if settings.hands_off
            else LocalResumer(registry, locks, Runner(portal))
        )
    # A server says whether a thread is running, so there is nothing to wait for.
    records = RunRecords(decisions, launches, settings.stuck_after if store else timedelta(), settings.stuck_after)
    reader = ThreadReader(
        source,
        resumer.examine,
        records,
        registry.task_names,
        settings.owner_key,
        settings.team_key,
        tables.owners,
        Secrets(mask, source, decisions, launches),
        partial(escalations, rulebook, decisions),
    )
    index = Index(database, name, _signature(home, registry))
    indexer = Indexer(database, index, source, reader, records, decisions, rulebook, mask, tables.events, tables.owners)
    stack.callback(indexer.close)

    access = access_for(settings)
    custody = _custody(home, source, index, trail, access)

    def adopt() -> None:
        access.become(access_for(settings))
        rulebook.policy, mask.keys = settings.policy, Mask(settings.mask).keys
        index.sign(_signature(home, registry))

    home.live.on_change.append(adopt)

    outcomes = Outcomes(indexer, decisions, launches, tables.attempts, trail, mask)
    follower = Follower(
        database,
        index,
        indexer,
        reader,
        decisions,
        tables.takes,
        outcomes,
        trail,
        settings.stuck_after,
        settings.owns_store,
    )
    applier = Applier(
        Steps(resumer, reader, decisions, launches, tables.attempts, outcomes, home.live.follow, custody.objection),
        resumer,
        launches,
        runners if store else None,
        {key: graph.time_limit for key, graph in settings.graphs.items() if graph.time_limit != TIME_LIMIT},
        follower if settings.hands_off else None,
    )
    return Core(
        home=home,
        access=access,
        custody=custody,
        settings=settings,
        store=store,
        locks=locks,
        tables=tables,
        refunds=refunds,
        plugins=plugins,
        owners=owners,
        registry=registry,
        rulebook=rulebook,
        mask=mask,
        source=source,
        resumer=resumer,
        reader=reader,
        index=index,
        indexer=indexer,
        follower=follower,
        applier=applier,
    )


def _custody(home: Home, source: Backend, index: Index, trail: AuditTrail, access: Access) -> Custody:
    known, host = home.known, None if home.database.is_postgres else socket.gethostname()
    return Custody(
        mine=Mark(desk=known.desk, host=host, database=known.database, address=known.address),
        on_machine=marks.on_this_machine(known.address),
        in_store=marks.in_the_store(home.store) if home.store else None,
        only_reads=home.settings.hands_off,
        stores=KnownStores(home.database),
        backend=source,
        index=index,
        trail=trail,
        access=access,
    )


def _signature(home: Home, registry: Registry) -> str:
    """Covers everything but the store's content that the index's rows depend on."""
    settings = home.settings
    key = hashlib.sha256(os.environ.get(KEY_VARIABLE, "").encode()).hexdigest()
    reading = [settings.owner_key, settings.team_key, sorted(settings.mask), key, settings.resume]
    # The same store at another address may be an older copy, so it is read anew.
    reading.append(home.known.address)
    # Indexing a pause is what tells a webhook of it, so a process that lacks an endpoint must not share the view.
    reading += sorted(endpoint.target for endpoint in settings.webhooks if "pause.opened" in endpoint.events)
    return digest([INDEX_FORMAT, registry.signature, settings.policy.digest, reading])

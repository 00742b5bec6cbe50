"""The one place that wires a desk together."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from pausedesk.access import Access
from pausedesk.applier import Applier
from pausedesk.desk import Desk
from pausedesk.desk.parts import Parts
from pausedesk.errors import BadInput
from pausedesk.graphs.built_in import built_in_graphs
from pausedesk.graphs.loading import langgraph_json_targets, load_graph
from pausedesk.graphs.refund.providers import provider_for
from pausedesk.graphs.refund.worker import RefundWorker
from pausedesk.graphs.registry import Attached, Registry
from pausedesk.indexer import Indexer
from pausedesk.masking import Mask
from pausedesk.models.data import digest
from pausedesk.settings import GraphSettings, Settings
from pausedesk.store.audit import AuditTrail
from pausedesk.store.changes import feed_for
from pausedesk.store.checkpoints import CheckpointStore, NoTables
from pausedesk.store.database import Database, parse_url
from pausedesk.store.decisions import Decisions
from pausedesk.store.decode import KEY_VARIABLE, Decoder, cipher_from_environment
from pausedesk.store.index import Index
from pausedesk.store.launches import Launches
from pausedesk.store.ledger import Ledger
from pausedesk.store.listing import Listing
from pausedesk.store.locks import create_store, locks_for
from pausedesk.store.sandbox import Sandbox
from pausedesk.survey import Survey

# Raise this when a release changes what the index holds, so that it is read again.
INDEX_FORMAT = 1


@contextmanager
def open_desk(settings: Settings, graphs: Iterable[Attached] = ()) -> Iterator[Desk]:
    """Makes the home and the desk database if they are new, but only once the checkpoint store has opened."""
    with ExitStack() as stack:
        # Before the store opens, because langgraph.json can name the file that holds its key.
        attached, problems = _load_graphs(settings, stack)
        store = stack.enter_context(closing(_open_store(settings)))
        in_home = not store.is_postgres and store.path == (settings.home / "checkpoints.sqlite").resolve()
        store_name = settings.store_name or ("home" if in_home else store.name)
        if settings.database and not store.is_postgres and parse_url(settings.database) == store.url:
            raise BadInput("The desk database must be another file than the checkpoint store")
        database = stack.enter_context(closing(Database(settings.database or _in_home(settings, "desk.sqlite"))))

        audit = AuditTrail(database, store_name)
        ledger, provider = Ledger(database, audit, store_name), provider_for(settings, Sandbox(database))
        worker = RefundWorker(ledger, provider, settings.policy)
        built_in = built_in_graphs(worker, settings.model) if settings.owns_store else []
        registry = Registry([*built_in, *attached, *graphs], problems)

        mask = Mask(settings.mask)
        decisions, launches = Decisions(database, store_name), Launches(database, store_name)
        locks = stack.enter_context(closing(locks_for(store)))
        survey = Survey(
            settings=settings, store=store, locks=locks, registry=registry, decisions=decisions, launches=launches
        )
        index = Index(database, store_name, _signature(settings, registry))
        indexer = Indexer(database, index, stack.enter_context(closing(feed_for(store))), survey, mask)
        yield Desk(
            Parts(
                settings=settings,
                access=Access(settings.policy.roles),
                mask=mask,
                database=database,
                store=store,
                store_name=store_name,
                index=index,
                listing=Listing(database, index, store_name),
                decisions=decisions,
                launches=launches,
                audit=audit,
                ledger=ledger,
                provider=provider,
                registry=registry,
                survey=survey,
                indexer=indexer,
                applier=Applier(database=database, survey=survey, indexer=indexer, audit=audit, mask=mask),
            )
        )


def _open_store(settings: Settings) -> CheckpointStore:
    location, decoder = (
        settings.checkpoints or _in_home(settings, "checkpoints.sqlite"),
        Decoder(cipher_from_environment()),
    )
    if settings.owns_store and location.startswith("postgres"):
        create_store(location)
    try:
        return CheckpointStore(location, decoder)
    except NoTables:
        if settings.checkpoints and not settings.owns_store:
            raise
    create_store(location)
    return CheckpointStore(location, decoder)


def _in_home(settings: Settings, name: str) -> str:
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"The home {settings.home} cannot be made: {error.strerror}") from None
    return str(settings.home / name)


def _load_graphs(settings: Settings, stack: ExitStack) -> tuple[list[Attached], Mapping[str, str]]:
    """Graphs that the settings name must load. Those that are only found in langgraph.json may fail."""
    named = {name: graph.target for name, graph in settings.graphs.items() if graph.target}
    found = {} if named else langgraph_json_targets()
    if unnamed := settings.graphs.keys() - named.keys() - found.keys():
        raise BadInput(f"Bad setting: graphs.{min(unnamed)} needs a target")
    attached, problems = [], {}
    for name, target in (named | found).items():
        options = settings.graphs.get(name, GraphSettings())
        try:
            graph, from_async_factory = load_graph(target, options.configurable, stack)
        except BadInput as error:
            if name in named:
                raise
            problems[name] = str(error)
            logging.getLogger(__name__).warning("%s", error)
            continue
        asynchronous = (from_async_factory or None) if options.asynchronous is None else options.asynchronous
        attached.append(
            Attached(
                name=name,
                graph=graph,
                description=target,
                context=options.context,
                configurable=options.configurable,
                threads=options.threads,
                asynchronous=asynchronous,
            )
        )
    return attached, problems


def _signature(settings: Settings, registry: Registry) -> str:
    """Covers everything but the store itself that the index's rows depend on."""
    key = hashlib.sha256(os.environ.get(KEY_VARIABLE, "").encode()).hexdigest()
    reading = [settings.owner_key, settings.team_key, sorted(settings.mask), key]
    return digest([INDEX_FORMAT, registry.signature, settings.policy.digest, reading])

"""Real processes for race and crash tests. They fork from one that has the imports done, so each starts quickly."""

import itertools
import multiprocessing
import os
import resource
import signal
import sys
from contextlib import contextmanager

from pausedesk.errors import Refused, Unavailable
from pausedesk.history import eraser
from pausedesk.store.checkpoints.own import OwnCheckpoints
from pausedesk.store.checkpoints.savers import DeskSaver
from pausedesk.store.desk import encrypting
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.requests import Requests
from pausedesk.store.refunds.sandbox import Sandbox
from tests.support.acting import ADMIN, decide, request_refund
from tests.support.asking import Agent
from tests.support.desks import open_desk

SAID_UNAVAILABLE = 75

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    ["pausedesk.bootstrap.desk", "pausedesk.store.checkpoints.postgres", "sqlalchemy.dialects.postgresql", "pytest"]
)


def race(settings, who, reply, pause_ids, barrier, results):
    """Decide each pause at the same instant as the other racers."""
    with open_desk(settings) as desk:
        for pause_id in pause_ids:
            barrier.wait()
            try:
                desk.voting.vote(who, pause_id, reply)
                results.put((pause_id, who.name, None))
            except Refused as refusal:
                results.put((pause_id, who.name, str(refusal)))
            # The loser applies too, as a second server would.
            desk.applier.apply_all()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk(pid=0, *, full=True):
    """From now on, every write of the process to a file fails."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0 if full else resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def striking(mishap, point):
    """Gives a decorator. The mishap strikes after the given one of the transactions and the decorated calls."""
    points, write = itertools.count(), Database.write

    def maybe_strike():
        if next(points) == point:
            mishap()

    def then_maybe_strike(function):
        def call(*args, **kwargs):
            result = function(*args, **kwargs)
            maybe_strike()
            return result

        return call

    @contextmanager
    def write_then_maybe_strike(database, **options):
        with write(database, **options) as connection:
            yield connection
        if not database._open.connection:
            maybe_strike()

    Database.write = write_then_maybe_strike
    return then_maybe_strike


def refund_with_mishap(settings, request_id, mishap, point):
    """Launch and approve a refund. The mishap strikes at the given one of the points where anything is stored."""
    with open_desk(settings) as desk:
        desk.indexer.catch_up = lambda: None
        then_maybe_strike = striking(mishap, point)
        Sandbox.send = then_maybe_strike(Sandbox.send)
        DeskSaver.put, DeskSaver.put_writes = then_maybe_strike(DeskSaver.put), then_maybe_strike(DeskSaver.put_writes)
        try:
            decide(desk, request_refund(desk, request_id, payment_id=request_id))
        except Unavailable:
            sys.exit(SAID_UNAVAILABLE)


def call_and_die(settings, key, point):
    """Ask, consume and act as an agent does, in the desk's process, which dies at one of its writes."""
    with open_desk(settings) as desk:
        agent = Agent(desk)
        Requests.save = striking(die, point)(Requests.save)
        request_id = agent.ask(key=key, amount=5)["id"]
        if agent.consume(request_id).is_success:
            with (settings.home.parent / "ran").open("a") as file:
                print(key, file=file)
            agent.conclude(request_id)


def erase_and_die(settings, subject, point):
    with open_desk(settings) as desk:
        then_maybe_die = striking(die, point)
        OwnCheckpoints.delete, OwnCheckpoints.scrub = (
            then_maybe_die(OwnCheckpoints.delete),
            then_maybe_die(OwnCheckpoints.scrub),
        )
        eraser.rewrite = then_maybe_die(eraser.rewrite)
        desk.erasures.erase(ADMIN, subject)


def encrypt_and_die(settings, key, point):
    os.environ["LANGGRAPH_AES_KEY"] = key
    then_maybe_die = striking(die, point)
    OwnCheckpoints.scrub, encrypting._convert = (
        then_maybe_die(OwnCheckpoints.scrub),
        then_maybe_die(encrypting._convert),
    )
    with open_desk(settings):
        pass

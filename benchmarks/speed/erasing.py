"""Erasing many threads, voting during retention, and searching an encrypted desk."""

import os
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from shutil import copyfile
from unittest.mock import patch

from benchmarks.speed.deciding import APPROVE, waiting
from benchmarks.speed.lab import DATABASES, SMALL, Lab
from benchmarks.speed.measuring import Result, in_turns, timed, until
from benchmarks.speed.stores import Store
from pausedesk.models.inbox import PauseQuery
from pausedesk.rules.access import OPERATOR
from pausedesk.store.cipher import KEY_VARIABLE
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.scrubbing import rewrite
from tests.support.desks import Desk

VOTES = 200
# As on a desk that keeps reported threads, whose checkpoints it deletes too.
_OWN_STORE = {"PAUSEDESK_RESUME": "application", "PAUSEDESK_CREATE_TABLES": "true"}


def erasing(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        few, many = (_erase(_decided(lab.new_store(kind, threads))) for threads in (SMALL // 10, SMALL))
        work = f"{kind}: erasing 10,000 threads, against ten times 1,000"
        yield Result(work, many[0], few[0] * 10, at_most=1.25, unit="s")
        yield Result("Its peak memory, against that for 1,000", many[1], few[1], at_most=1.25, unit="MB")


def retaining(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        store = lab.new_store(kind, SMALL)
        without, during = (_slowest_vote(store, retain) for retain in ("false", "1h"))
        yield Result(f"{kind}: the slowest of {VOTES} votes during retention, against without", during, without)
    file = _decided(lab.new_store("SQLite", SMALL)).home / "desk.sqlite"
    rivals = {"ours": partial(rewrite, file), "copy": partial(copyfile, file, lab.folder / "copy")}
    times = in_turns({name: partial(timed, work) for name, work in rivals.items()}, 10)
    yield Result(
        f"Rewriting a desk database of {file.stat().st_size / 1e6:.0f} MB, against copying it", *times.values()
    )


def searching(lab: Lab) -> Iterator[Result]:
    words = (f"{number:04}" for number in count(100))
    for kind in DATABASES:
        plain, sealed = (lab.new_store(kind, SMALL, all_paused=True, short=True) for _ in range(2))
        with plain.desk() as against, patch.dict(os.environ, {KEY_VARIABLE: "0" * 32}), sealed.desk() as ours:
            for desk in (ours, against):
                desk.indexer.catch_up()
            for what, work in {"searching the inbox": _search, "searching threads": _find}.items():
                rivals = {
                    desk: lambda desk=desk, work=work: timed(partial(work, desk, next(words)))
                    for desk in (ours, against)
                }
                yield Result(
                    f"{kind}, encrypted: {what} at 10,000 pauses, against plain", *in_turns(rivals, 20).values()
                )


def _search(desk: Desk, words: str) -> None:
    assert desk.inbox.page(OPERATOR, PauseQuery(search=words, limit=50)).total


def _find(desk: Desk, words: str) -> None:
    assert desk.threads.page(OPERATOR, ThreadQuery(search=words), limit=50).total


def _decided(store: Store) -> Store:
    with store.desk() as desk:
        while pauses := waiting(desk):
            for pause in pauses:
                desk.voting.vote(OPERATOR, pause.id, APPROVE)
                desk.applier.apply(pause.thread_id)
    return store


def _erase(store: Store) -> tuple[float, float]:
    """The command's seconds, less those of a dry run on one thread, and its megabytes."""
    thread_ids = [row[0] for row in store.sql("SELECT DISTINCT thread_id FROM checkpoints")]
    # The first run indexes the store.
    _, idle, whole = (_run(store, *names) for names in [["--dry-run", thread_ids[0]]] * 2 + [thread_ids])
    assert store.sql("SELECT count(*) FROM checkpoints") == [(0,)]
    return whole[0] - idle[0], whole[1]


def _run(store: Store, *arguments: str) -> tuple[float, float]:
    start = time.perf_counter()
    with store.process("erase", *arguments, env=os.environ | _OWN_STORE, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def _slowest_vote(store: Store, retain: str) -> float:
    """Another process does the retention. Ten votes come each second."""
    with patch.dict(os.environ, _OWN_STORE), store.desk() as desk:
        pauses, times = waiting(desk)[:VOTES], []
        with patch.dict(os.environ, PAUSEDESK_RETAIN=retain), store.serve():
            until(lambda: retain == "false" or desk.threads.page(OPERATOR, ThreadQuery(), limit=0).total < SMALL)
            for pause in pauses:
                times.append(timed(partial(desk.voting.vote, OPERATOR, pause.id, APPROVE)))
                time.sleep(0.1)
    return max(times)

"""Tool calls that a rule approves, through the Agent Approval Protocol."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from uuid import uuid4

import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI

from benchmarks.speed.lab import DATABASES, Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.serving import serving_folder
from benchmarks.speed.stores import started, wait_for
from pausedesk.store.connections import parse_url
from tests.support.paths import ROOT
from tests.support.postgres import free_port

CALLERS, SECONDS = 16, 15
SETTINGS = """
sources.agents.protocol = "aap"
policy.rules = [{ name = "Small", tool = "transfer", field = "args.amount", at_most = 50, automatic = true }]
"""
CALL = {"tool": "transfer", "arguments": {"account": "A-1", "amount": 5}, "timeout": "10m"}


class Agent:
    def __init__(self, port: int, token: str = "") -> None:
        self._connection, self._token, self._id = HTTPConnection("127.0.0.1", port), token, ""

    def ask(self) -> None:
        self._id = self.post("/aap/v1/requests", CALL)["id"]

    def consume(self) -> None:
        self.post(f"/aap/v1/requests/{self._id}/consume", {})

    def conclude(self) -> None:
        self.post(f"/aap/v1/requests/{self._id}/outcome", {"status": "succeeded"})

    def post(self, path: str, body: object) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {self._token}", "Idempotency-Key": uuid4().hex}
        self._connection.request(
            "POST", path, json.dumps(body).encode(), headers | {"Content-Type": "application/json"}
        )
        answer = (response := self._connection.getresponse()).read()
        assert response.status in (200, 201), answer
        return dict(json.loads(answer))


def approving(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        urls = [lab.new_database() if kind == "PostgreSQL" else str(lab.folder / f"{uuid4()}.sqlite") for _ in range(2)]
        with _desk(lab.folder / f"agents-{kind}", urls[0]) as (port, token), _bare_route(urls[1]) as bare:
            agent = Agent(port, token)
            calls = {"the request": agent.ask, "consuming it": agent.consume, "its outcome": agent.conclude}
            calls["bare"] = partial(Agent(bare).post, "/", CALL)
            times = in_turns({name: partial(timed, call) for name, call in calls.items()}, 300)
            alone, together = _rate([port], token), _rate([port] * CALLERS, token)
            with serving_folder(lab.folder / f"agents-{kind}-2", _settings(urls[0])) as second:
                spread = _rate([port, second] * (CALLERS // 2), token)
        against = times.pop("bare")
        for name, took in times.items():
            work = f"{kind}: a call that a rule approves, {name}, against a route that commits one row"
            yield Result(work, took, against, at_most=3)
        work = f"{kind}: such calls from {CALLERS} agents"
        yield Result(f"{work} on one process, against one agent", together, alone, unit="a second")
        yield Result(f"{work} on two processes, against one process", spread, together, unit="a second")


def _rate(ports: list[int], token: str) -> float:
    """With one agent for each of the ports."""
    with ThreadPoolExecutor(len(ports)) as pool:
        return sum(pool.map(_calls_a_second, [Agent(port, token) for port in ports]))


def _settings(database: str) -> str:
    return f'database = "{database}"{SETTINGS}'


def _calls_a_second(agent: Agent) -> float:
    end = time.monotonic() + SECONDS
    for done in count():
        if time.monotonic() > end:
            return done / SECONDS
        agent.ask(), agent.consume(), agent.conclude()
    return 0


@contextmanager
def _desk(folder: Path, database: str) -> Iterator[tuple[int, str]]:
    with serving_folder(folder, _settings(database)) as port:
        create = [Path(sys.executable).with_name("pausedesk"), "token", "create", "agent-1", "--role", "application"]
        yield port, subprocess.run(create, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()


@contextmanager
def _bare_route(database: str) -> Iterator[int]:
    with started([sys.executable, "-m", __name__, database, str(port := free_port())], cwd=ROOT):
        wait_for(f"http://127.0.0.1:{port}/openapi.json")
        yield port


def _serve(database: str, port: str) -> None:
    """As one would write it with FastAPI and SQLAlchemy. It syncs each commit, as the desk does."""
    engine, app = sa.create_engine(parse_url(database)), FastAPI()
    calls = sa.Table("calls", sa.MetaData(), sa.Column("id", sa.Text, primary_key=True), sa.Column("call", sa.JSON))
    if engine.dialect.name == "sqlite":
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    calls.create(engine)

    @app.post("/")
    def add(call: dict[str, object]) -> dict[str, str]:
        with engine.begin() as connection:
            connection.execute(calls.insert(), {"id": (key := uuid4().hex), "call": call})
        return {"id": key}

    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")


if __name__ == "__main__":
    _serve(*sys.argv[1:])

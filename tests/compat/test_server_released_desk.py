"""A server's desk that commit 93b3390 made is finished on `langgraph dev`, which starts from the files of that time."""

import tarfile

import httpx
import pytest

from tests.fixtures.released_desks.serving import agent_server
from tests.support.acting import ADMIN, decide, listed
from tests.support.released import FIXTURES, check_unchanged, facts_of, restore
from tests.support.servers import PROGRAMS

NAME = "released_desks/server"


def test_a_servers_desk_keeps_its_records_and_finishes_its_threads(place, make_desk):
    if not (program := PROGRAMS["agent-server"]).exists():
        pytest.skip("The Agent Server must be installed: run `make compat`")
    facts = facts_of(NAME)
    restore(place, NAME)
    with tarfile.open(FIXTURES / NAME / "threads.tar.gz") as archive:
        archive.extractall(place.folder, filter="data")
    with agent_server(program, place.folder) as url:
        check_unchanged(desk := make_desk(server={"url": url}), facts)
        desk.applier.apply(facts["threads"]["recorded"])
        decide(desk, facts["ids"]["waiting"])

        states = {name: httpx.get(f"{url}/threads/{key}/state").json() for name, key in facts["threads"].items()}
        paid = {name: state["values"]["paid"] for name, state in states.items()}
        assert paid == {"paid": 6000, "rejected": None, "recorded": 4000, "waiting": 6000}
        assert {desk.results.latest(ADMIN, pause_id).status for pause_id in facts["ids"].values()} == {"applied"}
        assert listed(desk, lanes=("waiting", "trouble", "decided")) == []
        assert desk.audit.verify(ADMIN, facts["audit_head"]).problem is None

"""Workers on PostgreSQL as it is hosted: behind a pooler, with few connections, and with a narrow role."""

from contextlib import ExitStack, contextmanager

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver

from pausedesk.graphs.attached import Attached
from tests.support import stepping
from tests.support.acting import DEVELOPER, REVIEWER_1, pauses, value
from tests.support.desks import open_desk
from tests.support.places import Place, eventually
from tests.support.postgres import NO_POSTGRES, Postgres, find_postgres
from tests.support.stepping import let_go, steps

SESSION_STATE = """SELECT name FROM pg_settings WHERE source = 'session'
    UNION ALL SELECT statement FROM pg_prepared_statements UNION ALL SELECT pg_listening_channels()
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""


@contextmanager
def approved(place, count):
    """A desk on which so many threads have a decision that waits to be applied."""
    with open_desk(place.settings(foreign=True), [Attached(name="steps", graph=stepping.graph)]) as desk:
        for thread_id in map(str, range(count)):
            desk.launcher.launch(DEVELOPER, "steps", {"answer": False}, thread_id=thread_id)
            desk.applier.apply(thread_id)
            desk.voting.vote(REVIEWER_1, pauses(desk, thread_id)[0].id, value(True))
        yield desk


@contextmanager
def worker(place, **env):
    with place.start("worker", *stepping.OPTION, foreign=True, env=env) as process:
        try:
            yield
        finally:
            let_go()
            process.terminate()
            print(said := process.communicate()[1])
    assert "Traceback" not in said


def ran(step):
    return [name for name, _ in steps()].count(step)


@pytest.mark.parametrize(("mode", "size"), [("transaction", 20), ("transaction", 3), ("session", 40)])
def test_two_workers_behind_a_pooler_run_each_node_once_and_leave_nothing_in_its_sessions(
    tmp_path, postgres, pooler, mode, size
):
    with postgres.database() as direct, pooler(mode, size) as through:
        url = through(direct)
        place = Place(tmp_path, url, url)
        # The desk makes the saver's tables and its own through the pooler.
        place.run("pending", "--demos")
        with approved(place, 8) as desk:
            place.run("pending", *stepping.OPTION)
            with worker(place), worker(place):
                eventually(lambda: ran("began") >= min(4, size - 1))
                let_go()
                eventually(lambda: ran("last") >= 8)
            assert not desk.applier.due()
        assert [ran(step) for step in ("began", "ended", "last")] == [8] * 3

        with ExitStack() as stack:
            # An open transaction keeps its session, so these are all that the pool has.
            sessions = [stack.enter_context(psycopg.connect(url)) for _ in range(size)]
            assert [row for session in sessions for row in session.execute(SESSION_STATE)] == []
            assert PostgresSaver(sessions[0]).get({"configurable": {"thread_id": "0"}})["channel_values"]["answer"]


@pytest.mark.skipif(not find_postgres(), reason=NO_POSTGRES)
def test_a_busy_worker_and_a_busy_dashboard_leave_room_on_a_server_with_25_connections(tmp_path):
    with Postgres(max_connections=25) as server, server.database() as store, server.database() as database:
        place = Place(tmp_path, store, database)
        with approved(place, 12):
            pass
        with ExitStack() as stack:
            application = [stack.enter_context(psycopg.connect(store, autocommit=True)) for _ in range(5)]
            taken = []

            def counting(check):
                query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'desk'"
                taken.append(application[0].execute(query).fetchone()[0])
                return check

            stack.enter_context(place.serve(*stepping.OPTION, foreign=True, env={"PGAPPNAME": "desk"}))
            stack.enter_context(worker(place, PGAPPNAME="desk"))
            # On a larger server, runs that have lasted this long would have made way for more.
            slow = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
                WHERE locktype = 'advisory' AND xact_start < now() - interval '7 s'"""
            eventually(lambda: counting(application[0].execute(slow).fetchone()[0] >= 2))
            assert ran("began") == 2
            let_go()
            eventually(lambda: counting(ran("last") == 12))
            assert 9 < max(taken) <= 14
        assert ran("began") == 12


def test_a_role_that_may_make_tables_and_no_schema_applies_decisions(tmp_path, postgres):
    with postgres.database() as url:
        name = url.rpartition("/")[2]
        postgres.execute(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}", name)
        place = Place(tmp_path, *[postgres.url(name, user=name)] * 2)
        let_go()
        with approved(place, 1) as desk, worker(place):
            place.run("doctor", *stepping.OPTION, foreign=True)
            eventually(lambda: not desk.applier.due())
        assert ran("last") == 1

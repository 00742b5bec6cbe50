"""With the key, no text is plain in what the desk stores, and all that it does still works."""

import itertools
import logging
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from pausedesk.errors import BadInput, Unavailable, Unreadable
from pausedesk.history.audit import Filter
from pausedesk.models.erasure import Subject
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support import planting
from tests.support.acting import ADMIN, APPROVE, REVIEWER_1, decide, listed, payouts, request_refund, waiting
from tests.support.desks import open_desk
from tests.support.foreign import config
from tests.support.places import Place
from tests.support.planting import WAYS, all_that_shows, order, plant_refunds, records_of, shop, stored
from tests.support.processes import context, encrypt_and_die
from tests.support.records import close_records
from tests.support.released import desk_sql
from tests.support.seeing import showing
from tests.support.shapes import AES_KEY

MARKER, OWNER = "zq7secret", "customer-1"
SERDE = EncryptedSerializer.from_pycryptodome_aes(key=AES_KEY.encode())
REFUNDS = [f"refund-a-{end}" for end in ("automatic", "paid", "rejected")]


@pytest.fixture
def set_key(monkeypatch):
    def use(key=AES_KEY):
        close_records()
        monkeypatch.setenv("LANGGRAPH_AES_KEY", key)

    return use


@pytest.fixture
def open_shop(place, make_desk):
    with ExitStack() as stack:
        yield lambda way, **settings: planting.open_shop(way, place, make_desk, stack, SERDE, **settings)


@pytest.mark.slow
@pytest.mark.both_databases
@pytest.mark.parametrize("way", WAYS)
def test_a_marker_in_every_field_is_shown_and_is_nowhere_plain(open_shop, place, set_key, caplog, way):
    set_key()
    caplog.set_level(logging.WARNING)
    desk = (world := open_shop(way)).desk
    thread_ids, asked = world.plant("a", MARKER, OWNER)
    world.start("waits", "approved", MARKER, OWNER)
    assert (stored(place, MARKER, own_store=way in ("own", "reports")), MARKER in caplog.text) == ({}, False)
    read = showing(MARKER, all_that_shows(desk, thread_ids[:2], asked[:1]))
    assert {"inbox", "threads", "audit", "/history a-approved", f"review {asked[0]}"} <= read.keys()
    assert desk.audit.verify(ADMIN).problem is None

    result = desk.erasures.erase(ADMIN, Subject(customer=f"{MARKER}-customer"))
    assert (len(result.erased), [each.thread_id for each in result.spared]) == (len(thread_ids), ["waits"])
    assert MARKER not in str([row for row in desk.audit.export(ADMIN, Filter()) if row["thread_id"] != "waits"])
    assert desk.audit.verify(ADMIN).problem is None


@pytest.mark.both_databases
@pytest.mark.parametrize("way", ["own", "reports"])
def test_rows_from_before_the_key_are_converted_and_read_the_same(open_shop, place, set_key, way):
    plain = open_shop(way)
    thread_ids, _ = plain.plant("a", MARKER, OWNER)
    plain.start("waits", "approved", MARKER, OWNER)
    before, head = records_of(plain.desk, thread_ids), plain.desk.audit.verify(ADMIN).head
    set_key()
    desk = (world := open_shop(way)).desk
    [item] = listed(desk, search=MARKER)
    assert (stored(place, MARKER), records_of(desk, thread_ids)) == ({}, before)
    assert desk.audit.verify(ADMIN, head).problem is None
    with pytest.raises(Unavailable, match="has been encrypted"):
        plain.desk.queue.comment(REVIEWER_1, item.id, MARKER)
    world.saver = plain.saver
    world.report("waits")
    world.decide("waits", APPROVE)
    assert (desk.history.thread(ADMIN, "waits").status, stored(place, MARKER)) == ("done", {})


@pytest.mark.both_databases
def test_every_search_and_a_rule_work_as_on_a_plain_desk(make_desk, set_key):
    set_key()
    rule = {"name": "vip", "when": [{"field": "details.refund.reason", "equals": "Très urgent"}], "approvers": 2}
    desk = make_desk(policy={"rules": [rule]})
    asked = [waiting(desk, f"R{n}", f"4{n}", reason=reason) for n, reason in enumerate(["Très urgent", "late", "late"])]
    decide(desk, asked[2])

    def found(search):
        return [
            [item.thread_id[-2:] for item in listed(desk, search=search)],
            sorted(it.thread_id[-2:] for it in desk.threads.page(ADMIN, ThreadQuery(search=search), limit=9).items),
            [it.thread_id[-2:] for it in desk.inbox.decided(ADMIN, search=search, limit=9).items],
            [it.request_id for it in desk.refunds.book.all(ADMIN, RefundQuery(search=search))],
        ]

    assert found("TRES urg") == [["R0"], ["R0"], [], ["R0"]]
    assert found("late") == [["R1"], ["R1", "R2"], ["R2"], ["R1", "R2"]]
    assert found("late urgent") == found("%") == [[], [], [], []]
    assert [item.thread_id for item in listed(desk, search="41.00")] == ["refund-R1"]
    assert [it.request_id for it in desk.refunds.book.all(ADMIN, RefundQuery(customer="customer-R1"))] == ["R1"]
    assert [item.votes_needed for item in listed(desk)] == [2, 1]


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("key", "cause"), [("", "set LANGGRAPH_AES_KEY"), ("another long key", "not its key"), ("short", "16, 24")]
)
def test_a_missing_or_wrong_key_stops_the_start_and_loses_nothing(make_desk, place, set_key, key, cause):
    set_key()
    pause_id = waiting(make_desk(), "R1", "45")
    set_key(key)
    for command in (["pending"], ["audit", "verify"], ["worker" if place.is_postgres else "serve"]):
        assert cause in place.run(*command, status=2).stderr
    set_key()
    assert decide(desk := make_desk(), pause_id).status == "applied"
    assert payouts(desk) == [("R1", 45_00)]


@pytest.mark.both_databases
def test_a_key_that_does_not_open_the_store_never_becomes_the_desks_own(open_shop, place, set_key):
    with place.app_saver(SERDE) as saver:
        shop(saver).invoke(order("approved", MARKER), config())
    set_key("another long key")
    with pytest.raises(BadInput, match="is encrypted, and LANGGRAPH_AES_KEY is not its key"):
        open_shop("attach")
    set_key()
    desk = open_shop("attach").desk
    assert decide(desk, listed(desk)[0].id).status == "applied"


@pytest.mark.parametrize("loader", ["langgraph.json", "module"])
def test_a_key_that_comes_with_the_graphs_needs_no_other_setting(place, loader):
    (place.folder / ".env").write_text(f'LANGGRAPH_AES_KEY="{AES_KEY}"')
    loads = "import dotenv; dotenv.load_dotenv('.env')\n" * (loader == "module")
    finds = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n"
    (place.folder / "app.py").write_text(f"{loads}{finds}from tests.support.planting import shop\ngraph = shop()")
    (place.folder / "langgraph.json").write_text(
        '{"graphs": {"shop": "app.py:graph"}%s}' % (', "env": ".env"' * (not loads))
    )
    with place.app_saver(SERDE) as saver:
        shop(saver).invoke(order("approved", MARKER), config())
    [item] = place.json("pending", foreign=True)
    place.run("decide", item["id"], "--approve", "--as", "reviewer-1", foreign=True)
    assert MARKER in place.run("audit", "export", foreign=True).stdout
    assert stored(place, MARKER) == {}


@pytest.mark.slow
def test_a_conversion_that_is_killed_at_any_point_is_finished_by_the_next_start(place, set_key):
    with open_desk(place.settings()) as desk:
        plant_refunds(desk, "a", MARKER, OWNER)
        desk.indexer.catch_up()
        before = records_of(desk, REFUNDS)
    set_key()
    for point in itertools.count():
        shutil.copytree(place.folder / "home", (copy := Place(place.folder / str(point))).folder / "home")
        victim = context.Process(target=encrypt_and_die, args=(copy.settings(), AES_KEY, point))
        victim.start()
        victim.join()
        with open_desk(copy.settings()) as desk:
            desk.indexer.catch_up()
            assert (stored(copy, MARKER), records_of(desk, REFUNDS)) == ({}, before), point
        if victim.exitcode != -signal.SIGKILL:
            break
    assert (victim.exitcode, point > 15) == (0, True)


def test_a_changed_value_is_noticed_and_never_given_to_a_graph(make_desk, place, set_key):
    set_key()
    pause_id = waiting(desk := make_desk(), "R1", "45")
    desk.indexer.catch_up()
    desk.voting.vote(REVIEWER_1, pause_id, APPROVE)
    desk_sql(place, """UPDATE desk_decisions SET answer = '{"approved": true}'""")
    desk_sql(place, "UPDATE desk_audit_contents SET detail = 'AAAA' || substr(detail, 5) WHERE seq = 2")
    with pytest.raises(Unreadable, match="damaged"):
        desk.applier.apply("refund-R1")
    assert (payouts(desk), desk.audit.verify(ADMIN).problem) == ([], "entry 2 was edited or moved")


@pytest.mark.both_databases
def test_a_plain_store_that_an_application_shares_is_not_converted(place, make_desk, set_key):
    with place.app_saver() as saver:
        shop(saver).invoke(order("answered", MARKER), config())
        waiting(make_desk(foreign=True, demos=True), "R1", "45")
        set_key()
        request_refund(make_desk(foreign=True, demos=True), "R2", "45", "R1")
        assert len({saved.config["configurable"]["thread_id"] for saved in saver.list(None)}) == 3

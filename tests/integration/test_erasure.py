"""After an erasure a thread's text is nowhere, what was decided stays, and nothing else changes."""

import itertools
import json
import logging
import signal
import sqlite3
from contextlib import ExitStack, closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from pausedesk.dashboard.refunds.receipt import document
from pausedesk.errors import (
    AlreadyDecided,
    Ambiguous,
    BadInput,
    Erased,
    NotAllowed,
    NotFound,
    Refused,
    Stale,
)
from pausedesk.history.audit import Filter
from pausedesk.models.data import ERASED
from pausedesk.models.erasure import Subject
from pausedesk.models.refunds import Payment
from pausedesk.rules.policy import Policy
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.refunds.tables import refunds
from pausedesk_client import DeskError
from tests.support import planting
from tests.support.acting import (
    ADMIN,
    APPROVE,
    DEVELOPER,
    REVIEWER_1,
    add_payment,
    decide,
    listed,
    pauses,
    payouts,
    person,
    request_refund,
    value,
)
from tests.support.calling import Api, as_person, refusal
from tests.support.foreign import config
from tests.support.handing import client_of
from tests.support.planting import WAYS, all_that_shows, order, plant_refunds, records_of, shop, stored
from tests.support.processes import context, erase_and_die
from tests.support.records import records
from tests.support.seeing import showing

GONE, STAYS = "zq7gone", "zq7stays"
SUBJECTS = {"owner": Subject(owner=f"{GONE}-OWNER"), "customer": Subject(customer=f"{GONE}-customer")}
HOOK = {"url": "http://127.0.0.1:1/hook", "secret": "whsec_" + "A" * 32}


@pytest.fixture
def open_shop(place, make_desk):
    with ExitStack() as stack:
        yield lambda way, **settings: planting.open_shop(way, place, make_desk, stack, **settings)


def erase(desk, *thread_ids, **options):
    return desk.erasures.erase(ADMIN, Subject(thread_ids=thread_ids), **options)


def names(places):
    return sorted(place.thread_id for place in places)


@pytest.mark.slow
@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("way", "by"), [*zip(WAYS, ("customer", "owner", "thread", "customer"), strict=True), ("own", "owner")]
)
def test_a_marker_in_every_field_is_gone_from_everywhere_and_other_threads_are_unchanged(
    open_shop, place, caplog, way, by
):
    caplog.set_level(logging.WARNING)
    desk = (world := open_shop(way, webhooks=[HOOK])).desk
    (theirs, asked), (others, _) = world.plant("a", GONE), world.plant("b", STAYS)
    is_own, subject = way in ("own", "reports"), SUBJECTS.get(by) or Subject(thread_ids=tuple(theirs))
    before, head, queued = records_of(desk, others), desk.audit.verify(ADMIN).head, desk.webhooks.backlogs()[1].size
    in_app = None if is_own else [saved.checkpoint for saved in world.saver.list(None)]
    counted = desk.erasures.erase(ADMIN, subject, dry_run=True)
    assert stored(place, GONE, own_store=is_own)

    result = desk.erasures.erase(ADMIN, subject, confirmed=counted.mark)
    assert (names(result.erased), result.spared) == (sorted(theirs), [])
    assert (result.counts, names(result.still_in_source)) == (counted.counts, [] if way == "own" else sorted(theirs))
    assert stored(place, GONE, own_store=is_own) == {}
    assert desk.webhooks.backlogs()[1].size == queued / 2

    desk.indexer.rebuild()
    for thread_id in theirs:
        world.report(thread_id)
    read = all_that_shows(desk, theirs, asked)
    assert (showing(GONE, read), GONE in caplog.text) == ({}, False)
    assert all("erased" in read[f"thread {key} {{}}"] for key in theirs)
    assert all("erased" in read[f"review {key}"] for key in asked)
    desk.eraser.finish()
    assert stored(place, GONE, own_store=is_own) == {}
    assert records_of(desk, others) == before
    assert in_app is None or in_app == [saved.checkpoint for saved in world.saver.list(None)]
    verified = desk.audit.verify(ADMIN, head)
    assert (verified.problem, verified.unproven, verified.erased) == (None, 0, result.counts["audit_entries"])


def test_who_decided_when_and_how_stays_and_a_replay_does_not_judge_it(open_shop):
    desk = (world := open_shop("own")).desk
    theirs, asked = world.plant("a", GONE)

    def kept():
        decided = (desk.results.latest(ADMIN, key) for key in asked)
        return [(it.summary, it.decided_at, it.status, it.tier, it.policy | {"barred": None}) for it in decided]

    before, cases = kept(), len(list(desk.record.cases(ADMIN, Period(), unasked=True)))
    erase(desk, *theirs)
    assert kept() == before
    misses, summary = desk.replays.replay(ADMIN, Policy(), Period())
    assert (list(misses), summary.cases, summary.unjudged) == ([], cases, cases)
    for row in desk.record.data_set(ADMIN, Period()):
        assert [row[key] for key in ("question", "state", "answer", "reason")] == [ERASED] * 4
        assert row["decided_by"] == ["reviewer-1"]
    said = [row["summary"] for row in desk.audit.export(ADMIN, Filter(thread_id="a-approved"))]
    assert "Voted to approve. Its content is erased" in said
    assert said[-1] == f"Erased by its id. Entries that lost their content: {len(said) - 1}"
    receipt = document(desk.refunds.receipts.receipt(ADMIN, "a-paid"))
    assert all(text in receipt for text in ("£45.00", "Vote of reviewer-1", "Approvers needed", ERASED))


@pytest.mark.both_databases
def test_an_erased_refund_is_not_paid_again_and_its_customer_does_not_come_back(desk):
    plant_refunds(desk, "a", GONE)
    add_payment(desk, "unrefunded", customer=f"{GONE}-customer")
    request_refund(desk, "too-much", "9000", "a", reason=GONE)
    paid, result = payouts(desk), desk.erasures.erase(ADMIN, SUBJECTS["customer"])
    assert (result.counts["refunds"], result.counts["payments"]) == (4, 2)
    for name, amount in (("a-automatic", "10"), ("a-paid", "45"), ("a-rejected", "46"), ("too-much", "9000")):
        assert request_refund_again(desk, name, amount) == ERASED
    with pytest.raises(BadInput, match="different amount"):
        request_refund(desk, "a-paid", "5", "a")
    with pytest.raises(Refused, match="is taken"):
        desk.launcher.launch(DEVELOPER, "refund", refund("new", "5"), thread_id="refund-a-paid")
    payment = Payment(payment_id="a", customer_id=f"{GONE}-customer", amount=5000_00, currency="GBP")
    assert records(desk).ledger.payments.add([payment]) == [False]
    assert (payouts(desk), records(desk).ledger.payment("a").customer_id) == (paid, ERASED)
    assert records(desk).ledger.balance_of("a", "").left == 4945_00
    # Erased customers are not one customer.
    [question] = pauses(desk, "refund-later") if request_refund(desk, "later", "45", "unrefunded") else ()
    assert question.value["details"]["refund"]["history"]["payments"] == 1


def refund(name, amount):
    return {"request_id": name, "payment_id": "a", "amount": amount, "currency": "GBP", "reason": GONE}


def request_refund_again(desk, name, amount):
    launch = desk.launcher.launch(DEVELOPER, "refund", refund(name, amount))
    desk.applier.apply(launch.thread_id)
    return launch.input


def test_a_payment_keeps_its_customer_while_another_of_its_refunds_is_whole(desk):
    plant_refunds(desk, "a", GONE)
    assert erase(desk, "refund-a-paid", "refund-a-rejected").counts["payments"] == 0
    assert records(desk).ledger.payment("a").customer_id == f"{GONE}-customer"
    assert erase(desk, "refund-a-automatic").counts["payments"] == 1


@pytest.mark.journey
@pytest.mark.both_databases
def test_what_waits_runs_or_has_an_open_refund_is_named_and_left_whole(open_shop):
    desk = (world := open_shop("own")).desk
    for thread_id, kind in (("waits", "approved"), ("decided", "approved"), ("fails", "given-up"), ("done", "unasked")):
        world.start(thread_id, kind, GONE)
    world.decide("fails", value("go"))
    desk.voting.vote(REVIEWER_1, pauses(desk, "decided")[0].id, APPROVE)
    owner = person(f"{GONE}-owner", "developer")
    desk.launcher.launch(owner, "shop", order("unasked", GONE), thread_id="queued")
    add_payment(desk)
    request_refund(desk, amount="10", who=owner)
    records(desk).database.change(refunds.update().values(payment_status="pending"))
    left = ["waits", "decided", "fails", "refund-R1"]
    before, result = records_of(desk, left), desk.erasures.erase(ADMIN, SUBJECTS["owner"])
    assert names(result.erased) == ["done"]
    assert {each.thread_id: each.why.partition(".")[0] for each in result.spared} == {
        "waits": "it waits for a decision",
        "decided": "a decision or a launch of it has not ended",
        "queued": "a decision or a launch of it has not ended",
        "fails": "it has failed",
        "refund-R1": "its refund R1 is pending",
    }
    assert records_of(desk, left) == before
    assert decide(desk, pauses(desk, "waits")[0].id).status == "applied"


def test_a_thread_that_pauses_while_it_is_being_erased_is_left_in_every_view(open_shop, make_desk, monkeypatch):
    desk = (world := open_shop("attach")).desk
    world.start("t", "unasked", GONE)
    server, reader = make_desk(foreign=True, mask=["other"]), type(desk.pauses.reader)
    server.indexer.catch_up()
    read = reader.threads

    def read_and_then_pause(*arguments):
        monkeypatch.undo()
        found = read(*arguments)
        shop(world.saver).invoke(order("answered", GONE), config("t"))
        server.indexer.catch_up()
        return found

    monkeypatch.setattr(reader, "threads", read_and_then_pause)
    assert names(erase(desk, "t").spared) == [item.thread_id for item in listed(server)] == ["t"]


@pytest.mark.parametrize("way", ["attach", "reports"])
def test_an_erased_thread_stays_hidden_until_it_pauses_again(open_shop, place, way):
    desk = (world := open_shop(way)).desk
    world.start("t", "answered", GONE)
    pause_id = world.decide("t", value(GONE))
    erase(desk, "t")
    with pytest.raises(AlreadyDecided):
        desk.voting.vote(REVIEWER_1, pause_id, value(1))
    world.start("t", "unasked", GONE)
    with pytest.raises(Erased, match="was erased at"):
        desk.history.story(ADMIN, "t")
    desk.eraser.finish()
    assert (desk.threads.page(ADMIN, ThreadQuery(), limit=9).items, stored(place, GONE)) == ([], {})

    world.start("t", "answered", STAYS)
    assert [item.value for item in listed(desk)] == [{"is this": f"{STAYS}-iban"}]
    world.decide("t", value("yes"))
    assert desk.history.story(ADMIN, "t").status == "done"
    assert erase(desk, "t").counts["decisions"] == 1
    assert (stored(place, GONE), stored(place, STAYS)) == ({}, {})


def test_a_new_thread_can_have_the_id_of_one_that_is_erased_and_gone(open_shop):
    desk = (world := open_shop("own")).desk
    world.start("t", "unasked", GONE)
    erase(desk, "t")
    world.start("t", "unasked", STAYS)
    assert desk.history.thread(ADMIN, "t").values["iban"] == f"{STAYS}-iban"


def test_the_desk_gives_no_input_to_an_erased_thread_that_the_application_still_has(open_shop):
    desk = (world := open_shop("attach")).desk
    world.start("t", "unasked", GONE)
    erase(desk, "t")
    with pytest.raises(Refused, match="is taken"):
        desk.launcher.launch(DEVELOPER, "shop", order("answered", STAYS), thread_id="t")


def test_a_re_run_goes_with_its_original(open_shop, place):
    desk = (world := open_shop("own")).desk
    world.start("t", "unasked", GONE)
    first = next(desk.history.checkpoints(ADMIN, "t"))["checkpoint_id"]
    copy = desk.reruns.rerun(DEVELOPER, "t", first, {}).thread_id
    desk.applier.apply(copy)
    assert names(desk.erasures.erase(ADMIN, SUBJECTS["owner"]).erased) == ["t", copy]
    assert stored(place, GONE) == {}


@pytest.mark.both_databases
def test_in_a_shared_store_only_the_threads_that_the_desk_began_are_deleted(place, make_desk):
    desk = make_desk(foreign=True, demos=True)
    with place.app_saver() as saver:
        shop(saver).invoke(order("unasked", GONE), config("theirs"))
        plant_refunds(desk, "a", GONE)
        result = desk.erasures.erase(ADMIN, SUBJECTS["customer"])
        assert names(result.still_in_source) == ["theirs"]
        assert {saved.config["configurable"]["thread_id"] for saved in saver.list(None)} == {"theirs"}


@pytest.mark.parametrize("by", SUBJECTS)
@pytest.mark.parametrize("way", ["attach", "reports"])
def test_a_thread_that_the_application_has_deleted_is_erased_from_its_records(open_shop, place, way, by):
    desk = (world := open_shop(way)).desk
    world.start("t", "answered", GONE)
    desk.queue.comment(person(f"{GONE}-owner", "developer"), listed(desk)[0].id, GONE)
    world.start("untouched", "answered", GONE)
    for thread_id in ("t", "untouched"):
        world.saver.delete_thread(thread_id)
        world.report(thread_id)
    assert listed(desk) == []
    desk.indexer.rebuild()
    result = desk.erasures.erase(ADMIN, SUBJECTS[by])
    assert ("t" in names(result.erased), result.still_in_source, stored(place, GONE)) == (True, [], {})
    assert erase(desk, "t").figures == {}


@pytest.mark.parametrize(
    ("state", "metadata"),
    [
        ({"customer_id": {"customerId": "K7"}}, {}),
        ({"customer_id": {"name": "A", "Email": "K7"}}, {}),
        ({"customer_id": "other"}, {"Customer_ID": "K7"}),
    ],
)
def test_a_customer_is_found_in_an_object_and_in_the_runs_metadata(open_shop, state, metadata):
    desk = (world := open_shop("attach")).desk
    shop(world.saver).invoke(order("unasked", GONE) | state, config() | {"metadata": metadata})
    assert names(desk.erasures.erase(ADMIN, Subject(customer="K7")).erased) == ["t"]


def test_what_belongs_to_no_thread_goes_too(desk, place):
    for marker in (GONE, STAYS):
        add_payment(desk, marker[3:], customer=f"{marker}-customer")
        desk.refunds.remedies.void(ADMIN, marker[3:], f"{marker} asked")
        with pytest.raises(BadInput):
            desk.launcher.launch(person(f"{marker}-owner", "developer"), "refund", {marker: 1})
    counts = [desk.erasures.erase(ADMIN, subject).figures for subject in SUBJECTS.values()]
    assert (counts, stored(place, GONE), desk.audit.verify(ADMIN).problem) == ([{"audit entries": 1}] * 2, {}, None)
    assert str(list(desk.audit.export(ADMIN, Filter()))).count(f"{STAYS} asked") == 2


@pytest.mark.both_databases
def test_reporting_a_deleted_thread_takes_it_out_of_the_inbox_and_a_taker_never_does(open_shop):
    desk = (world := open_shop("reports")).desk
    for thread_id in ("deleted", "elsewhere"):
        world.start(thread_id, "answered", GONE)
    desk.voting.vote(REVIEWER_1, pauses(desk, "elsewhere")[0].id, value(1))
    for thread_id in ("deleted", "elsewhere"):
        world.saver.delete_thread(thread_id)
    with pytest.raises(DeskError, match="has no thread"):
        world.client.next_decision(thread_id="elsewhere", timeout=1)
    world.report("deleted")
    world.report("deleted")
    assert [item.thread_id for item in listed(desk, lanes=("waiting", "decided"))] == ["elsewhere"]
    with pytest.raises(DeskError, match="has no thread 'mistyped'"):
        world.report("mistyped")


def test_a_saver_that_lacks_a_thread_does_not_take_it_from_a_store_that_the_desk_reads(open_shop):
    desk = (world := open_shop("hand-off")).desk
    world.start("t", "answered", GONE)
    with client_of(desk) as other, pytest.raises(DeskError, match="has no thread"):
        other.report(InMemorySaver(), "t")
    shop(world.saver).invoke(Command(resume=1), config("t"))
    world.saver.delete_thread("t")
    world.client.report(world.saver, "t")
    assert listed(desk) == []


@pytest.mark.slow
@pytest.mark.both_databases
def test_an_erasure_that_is_killed_after_any_write_is_finished_by_running_it_again(desk, place):
    plant_refunds(desk, "b", STAYS)
    others = [f"refund-b-{end}" for end in ("automatic", "paid", "rejected")]
    before = records_of(desk, others)
    for point in itertools.count():
        plant_refunds(desk, f"a{point}", GONE)
        desk.indexer.catch_up()
        victim = context.Process(target=erase_and_die, args=(desk.settings, SUBJECTS["owner"], point))
        victim.start()
        victim.join()
        assert desk.audit.verify(ADMIN).problem is None, point
        if victim.exitcode == -signal.SIGKILL:
            desk.erasures.erase(ADMIN, SUBJECTS["owner"])
        assert (stored(place, GONE), records_of(desk, others)) == ({}, before), point
        if victim.exitcode != -signal.SIGKILL:
            break
    assert (victim.exitcode, point > 4, len(payouts(desk))) == (0, True, 2 * (point + 2))


def test_rows_that_sqlite_has_moved_leave_no_copy_behind(open_shop, place):
    desk = (world := open_shop("attach")).desk
    for number in range(300):
        marker = (GONE, STAYS)[number % 2]
        shop(world.saver).invoke(order("unasked", marker + "x" * (number * 7 % 90)), config(f"t{number * 37 % 300}"))
        desk.indexer.catch_up()
    erase(desk, *(f"t{number * 37 % 300}" for number in range(0, 300, 2)))
    assert (stored(place, GONE), list(stored(place, STAYS))) == ({}, ["desk.sqlite"])


def test_a_reader_that_keeps_the_log_from_being_emptied_is_named(desk, place, monkeypatch):
    plant_refunds(desk, "a", GONE)
    monkeypatch.setattr("pausedesk.store.scrubbing.BUSY_SECONDS", 0.2)
    with closing(sqlite3.connect(place.folder / "home/desk.sqlite")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM desk_votes").fetchall()
        result = desk.erasures.erase(ADMIN, SUBJECTS["owner"])
    assert (result.counts["threads"], "keeps reading desk.sqlite" in result.spared[0].sentence) == (3, True)
    desk.erasures.erase(ADMIN, SUBJECTS["owner"])
    assert stored(place, GONE) == {}


def test_a_confirmation_holds_only_for_what_was_counted(open_shop):
    desk = (world := open_shop("attach")).desk
    world.start("one", "unasked", GONE)
    counted = desk.erasures.erase(ADMIN, SUBJECTS["owner"], dry_run=True)
    world.start("two", "unasked", GONE)
    with pytest.raises(Stale, match="nothing was erased"):
        desk.erasures.erase(ADMIN, SUBJECTS["owner"], confirmed=counted.mark)
    assert desk.threads.page(ADMIN, ThreadQuery(), limit=0).total == 2


def test_sources_are_searched_together_and_one_that_is_down_or_left_out_is_named(place, make_desk):
    files = {name: str(place.folder / f"{name}.sqlite") for name in ("one", "two", "old")}
    for name, file in files.items():
        with SqliteSaver.from_conn_string(file) as saver:
            for thread_id in ("42", name):
                shop(saver).invoke(order("unasked", GONE), config(thread_id, user_id=f"{GONE}-owner"))
    tables = {name: {"checkpoints": file} for name, file in files.items()}
    everything = make_desk(sources=tables)
    for name in files:
        everything.sources[name].indexer.catch_up()
    desk = make_desk(sources={"one": tables["one"], "two": tables["two"]})
    with pytest.raises(Ambiguous, match="one, two"):
        erase(desk, "one", "42")
    assert erase(desk, "two").erased == [("two", "two")]
    (place.folder / "two.sqlite").unlink()
    result = desk.erasures.erase(ADMIN, SUBJECTS["owner"])
    assert result.erased == [("one", "42"), ("one", "one")]
    assert [(each.thread_id, each.why[:13]) for each in result.spared] == [
        ("42", "its store is "),
        ("old", "its store is "),
        (None, "it cannot be "),
    ]


@pytest.mark.parametrize(
    ("subject", "error"),
    [
        (Subject(), BadInput),
        (Subject(owner=" "), BadInput),
        (Subject(owner="a", customer="b"), BadInput),
        (Subject(thread_ids=("refund-a-paid",), owner=""), BadInput),
        (Subject(customer=ERASED), BadInput),
        (Subject(owner="a", source="nowhere"), BadInput),
        (Subject(thread_ids=("refund-a-paid", "mistyped")), NotFound),
    ],
)
def test_bad_input_erases_nothing(desk, subject, error):
    plant_refunds(desk, "a", GONE)
    with pytest.raises(error):
        desk.erasures.erase(ADMIN, subject)
    assert desk.audit.verify(ADMIN).erased == 0


def test_another_team_does_not_learn_that_a_thread_was_erased(desk):
    add_payment(desk)
    request_refund(desk, amount="10", who=ADMIN, team="north")
    erase(desk, "refund-R1")
    with pytest.raises(Erased):
        desk.history.thread(person("reviewer-2", teams=["north"]), "refund-R1")
    with pytest.raises(NotFound, match="not found, or not yours"):
        desk.history.thread(outsider := person("reviewer-3", teams=["south"]), "refund-R1")
    assert list(desk.audit.export(outsider, Filter())) == []


def test_the_api_is_for_admins_and_its_refusals_keep_no_name(open_shop, place):
    desk = (world := open_shop("attach")).desk
    world.start("done", "unasked", GONE)
    api, body = Api(desk), {"owner": f"{GONE}-owner"}
    with pytest.raises(NotAllowed):
        desk.erasures.erase(REVIEWER_1, SUBJECTS["owner"])
    assert refusal(api.post("/erasures", body, as_person("developer"))) == (403, "not_allowed")
    assert refusal(api.post("/erasures", body | {"dry_run": "no"}, as_person("admin"))) == (400, "bad_input")
    counted = api.post("/erasures", body | {"dry_run": True}, as_person("admin")).json()
    assert counted["erased"] == [{"source": "default", "thread_id": "done", "still_in_source": True}]
    assert api.post("/erasures", body, as_person("admin")).json() == counted | {"dry_run": False}
    assert refusal(api.get("/history", as_person("admin"), thread_id="done")) == (404, "erased")
    assert stored(place, GONE) == {}


def test_the_command_counts_erases_and_names_what_it_leaves(desk, place):
    plant_refunds(desk, "a", GONE)
    request_refund(desk, "open", "45", "a")
    counted = place.run("erase", "--customer", f"{GONE}-customer", "--dry-run", status=3)
    assert counted.stdout.split() == ["refund-a-automatic", "refund-a-paid", "refund-a-rejected"]
    assert counted.stderr.startswith("Would erase threads: 3, decisions: 2, votes: 2, launches: 3, audit entries: ")
    assert counted.stderr.endswith("Not erased: 'refund-open' in default, since it waits for a decision.\n")
    assert "takes one owner" in place.run("erase", "--owner", "a", "--owner", "b", status=2).stderr
    done = json.loads(place.run("erase", *counted.stdout.split(), "--json").stdout)
    assert (done["counts"]["refunds"], done["not_erased"]) == (3, [])
    assert "Erased: " in place.run("audit", "verify").stderr
    assert place.run("erase", "--owner", "nobody").stderr.startswith("Erased nothing.\nThe desk keeps nothing of")
    assert "was erased" in place.run("history", "refund-a-paid", status=3).stderr

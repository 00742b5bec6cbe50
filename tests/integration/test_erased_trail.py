"""The audit chain after an erasure, with entries of this release and of earlier ones."""

import json
import sqlite3
from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from pausedesk.history.audit import Filter
from pausedesk.models.data import canonical
from pausedesk.models.erasure import Subject
from pausedesk.store.desk import chain
from pausedesk.store.desk.tables import audit
from tests.integration.test_evidence import tamper
from tests.support import released
from tests.support.acting import ADMIN
from tests.support.desks import open_desk
from tests.support.planting import plant_refunds, stored
from tests.support.records import records

OLD_HEAD = released.facts_of("released_desks/refunds")["audit_head"]


def erase(desk, *thread_ids):
    return desk.erasures.erase(ADMIN, Subject(thread_ids=thread_ids))


def numbers(desk, thread_id, action=None):
    return [
        row["seq"] for row in desk.audit.export(ADMIN, Filter(thread_id=thread_id)) if action in (None, row["action"])
    ]


def rechain(desk):
    """As someone can who has changed an entry, since the chain has no secret."""
    at, head = sa.type_coerce(audit.c.at, sa.BigInteger).label("stored"), chain.GENESIS
    for row in records(desk).database.rows(sa.select(audit, at).order_by(audit.c.seq)):
        head = chain.chain_hash(head, row._asdict() | {"at": row.stored})
        tamper(desk, audit.update().filter_by(seq=row.seq).values(hash=head))


@pytest.fixture(params=["sqlite", "postgres"])
def open_old(request, place):
    released.restore(place, "released_desks/refunds")
    with ExitStack() as stack:

        def open_it():
            if request.param == "postgres":
                released.move_to_postgres(place, stack.enter_context(request.getfixturevalue("postgres").database()))
            return stack.enter_context(open_desk(place.settings()))

        yield open_it


@pytest.mark.both_databases
def test_content_that_is_missing_with_no_erasure_fails(desk):
    plant_refunds(desk, "a", "zq7")
    erase(desk, "refund-a-paid")
    [vote] = numbers(desk, "refund-a-rejected", "vote")
    tamper(desk, f"DELETE FROM desk_audit_contents WHERE seq = {vote}")
    problem = f"the content of entry {vote} is missing, and no erasure accounts for it"
    assert desk.audit.verify(ADMIN).problem == problem
    erase(desk, "refund-a-rejected")
    assert desk.audit.verify(ADMIN).problem == problem


@pytest.mark.both_databases
def test_erasing_does_not_hide_a_change_and_an_erased_verdict_cannot_be_changed(desk):
    plant_refunds(desk, "a", "zq7")
    head, [vote] = desk.audit.verify(ADMIN).head, numbers(desk, "refund-a-rejected", "vote")
    erase(desk, "refund-a-rejected")
    tamper(desk, f"UPDATE desk_audit SET kept = replace(kept, 'reject', 'approve') WHERE seq = {vote}")
    assert desk.audit.verify(ADMIN).problem == f"entry {vote} was edited or moved"
    rechain(desk)
    assert "not in the chain" in desk.audit.verify(ADMIN, head).problem

    [vote] = numbers(desk, "refund-a-paid", "vote")
    tamper(desk, f"UPDATE desk_audit_contents SET detail = replace(detail, 'zq7', 'other') WHERE seq = {vote}")
    erase(desk, "refund-a-paid")
    assert desk.audit.verify(ADMIN).problem == f"entry {vote} was edited or moved"


def test_entries_of_an_earlier_release_are_erased_and_its_head_says_what_it_no_longer_proves(open_old, place):
    desk = open_old()
    upgraded, last = desk.audit.verify(ADMIN, OLD_HEAD), numbers(desk, "refund-rejected")[-1]
    assert (upgraded.problem, upgraded.unproven) == (None, 0)
    reason = json.dumps(desk.refunds.book.one(ADMIN, "rejected").detail)[1:-1]
    assert stored(place, reason)
    erase(desk, "refund-rejected")
    assert stored(place, reason) == {}
    assert desk.audit.verify(ADMIN, upgraded.head).summary.endswith(
        f"Erased: {len(numbers(desk, 'refund-rejected')) - 1}."
    )
    assert f"it no longer proves entries 1 to {last}." in desk.audit.verify(ADMIN, OLD_HEAD).summary

    # The head from after the upgrade still proves them, and the old one proves those that follow.
    tamper(desk, f"UPDATE desk_audit SET actor = 'reviewer-3' WHERE seq = {last}")
    rechain(desk)
    assert "not in the chain" in desk.audit.verify(ADMIN, upgraded.head).problem
    tamper(desk, f"UPDATE desk_audit SET actor = 'reviewer-3' WHERE seq = {last + 1}")
    rechain(desk)
    assert desk.audit.verify(ADMIN, OLD_HEAD).problem == f"entry {last + 1} was edited or moved"


def test_neither_the_upgrade_nor_an_erasure_mends_an_old_entry_that_was_changed(open_old, place):
    with closing(sqlite3.connect(place.folder / "home/desk.sqlite")) as file, file:
        file.execute("DROP TRIGGER desk_audit_no_update")
        change = "UPDATE desk_audit SET actor = 'x' WHERE action = 'vote' AND thread_id = 'refund-paid' RETURNING seq"
        [(vote,)] = file.execute(change).fetchall()
    erase(desk := open_old(), "refund-paid")
    assert desk.audit.verify(ADMIN).problem == f"entry {vote} was edited or moved"


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_whichever_entries_are_erased_any_change_to_any_entry_is_found(are_erased, data):
    trail, head = [], chain.GENESIS
    gone = [seq for seq, is_erased in enumerate(are_erased, 1) if is_erased]
    details = [*(("vote", {"verdict": "approve", "reason": "why"}) for _ in are_erased), ("erased", {"entries": gone})]
    for seq, (action, detail) in enumerate(details, 1):
        about = {"store": "home", "thread_id": "t", "pause_id": "p", "owner": "customer-1", "team": None}
        entry = {"seq": seq, "at": seq, "actor": "a", "action": action, "detail": canonical(detail), "first_hash": None}
        head = chain.chain_hash(head, entry := chain.split(entry | about, detail))
        is_empty = seq in gone or action == "erased"
        trail.append(entry | {"hash": head} | dict.fromkeys(("salt", "owner", "detail") * is_empty))
    assert (chain.verify(trail, head).problem, chain.verify(trail, head).erased) == (None, len(gone))
    entry = data.draw(st.sampled_from(trail))
    column = data.draw(st.sampled_from([key for key in entry if entry["salt"] or key not in ("owner", "detail")]))
    entry[column] = 99 if column == "seq" else "changed"
    assert chain.verify(trail, head).problem

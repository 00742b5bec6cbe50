"""Erasing and encrypting what a desk keeps of a server's threads."""

import json

import pytest

from pausedesk.models.decisions import Reply
from pausedesk.models.erasure import Subject
from tests.support.acting import ADMIN, REVIEWER_1, decide, listed, pauses, value
from tests.support.planting import PEOPLE, all_that_shows, records_of, stored
from tests.support.seeing import showing
from tests.support.shapes import AES_KEY

GONE, STAYS = "zq7gone", "zq7stays"


def plant(app, desk, marker):
    """Threads that were answered, approved and rejected. Gives their ids, and their pauses' ids."""
    facts = {"customer": f"{marker}-customer", "title": marker, "details": {marker: marker}}
    approval = facts | {"type": "pausedesk.approval"}
    cases = [(facts, value(marker)), *((approval, Reply(action=it, reason=marker)) for it in ("approve", "reject"))]
    thread_ids, asked = [], []
    for question, reply in cases:
        thread_ids.append(app.start("any_question", {"order": json.dumps(question)}))
        asked.append(pauses(desk, thread_ids[-1])[0].id)
        desk.indexer.catch_up()
        desk.queue.comment(REVIEWER_1, asked[-1], marker)
        assert decide(desk, asked[-1], reply).status == "applied"
    return thread_ids, asked


@pytest.mark.parametrize("key", ["", AES_KEY], ids=["plain", "encrypted"])
def test_a_marker_is_gone_from_the_desk_and_the_server_keeps_its_threads(app, make_desk, place, monkeypatch, key):
    monkeypatch.setenv("LANGGRAPH_AES_KEY", key)
    desk = make_desk(server=app.settings(), people=PEOPLE)
    (theirs, asked), (others, _) = plant(app, desk, GONE), plant(app, desk, STAYS)
    app.delete(theirs[0])
    before, states = records_of(desk, others), [app.state(each) for each in theirs[1:]]
    assert bool(stored(place, GONE)) == (not key)

    result = desk.erasures.erase(ADMIN, Subject(customer=f"{GONE}-customer"))
    assert ({each.thread_id for each in result.erased}, result.spared) == (set(theirs), [])
    assert {each.thread_id for each in result.still_in_source} == set(theirs[1:])
    desk.indexer.rebuild()
    assert (showing(GONE, all_that_shows(desk, theirs, asked)), stored(place, GONE), listed(desk)) == ({}, {}, [])
    assert (records_of(desk, others), [app.state(each) for each in theirs[1:]]) == (before, states)
    assert desk.audit.verify(ADMIN).problem is None

"""Owning the store, having refunds and having demos are three facts."""

import pytest

from pausedesk.bootstrap.desk import open_desk
from pausedesk.errors import BadInput
from pausedesk.graphs.attached import Attached
from pausedesk.settings import load_settings
from tests.support.acting import ADMIN, DEVELOPER, add_payment, listed, request_refund
from tests.support.shapes import asks, chain


@pytest.mark.parametrize(
    ("settings", "graphs"),
    [
        ({}, {"refund", "support", "editorial", "code-change", "sticker"}),
        ({"refunds": False}, {"editorial", "code-change", "sticker"}),
        ({"demos": False, "refunds": True}, {"refund"}),
        ({"demos": False}, set()),
    ],
)
def test_refunds_and_demos_are_switched_apart(make_desk, settings, graphs):
    desk = make_desk(**settings)
    assert {graph.name for graph in desk.launcher.graphs(ADMIN)} == graphs
    assert ("payments" in desk.chores) == ("refund" in graphs)


def test_tables_are_made_only_in_a_store_that_the_desk_owns(tmp_path):
    store = tmp_path / "new.sqlite"
    for settings in ({}, {"demos": True, "create_tables": False}):
        with (
            pytest.raises(BadInput, match="does not exist"),
            open_desk(load_settings(checkpoints=str(store), **settings)),
        ):
            pass
    with open_desk(load_settings(checkpoints=str(store), create_tables=True)) as desk:
        assert (store.exists(), desk.sources["default"].launcher.graphs(ADMIN)) == (True, [])


@pytest.mark.parametrize("command", ["import payments payments.csv", "import refunds r.csv", "refunds", "reconcile"])
def test_the_plug_ins_commands_are_off_with_it_and_make_nothing(place, command):
    (place.folder / "payments.csv").write_text("payment_id,amount,currency\nP1,1.00,GBP\n")
    assert "refunds = true" in place.run(*command.split(), status=2, env={"PAUSEDESK_REFUNDS": "false"}).stderr
    assert not (place.folder / "home").exists()


def test_a_refund_outlives_the_plug_in_being_off(desk, make_desk):
    add_payment(desk)
    pause_id, off = request_refund(desk), make_desk(refunds=False)
    assert [item.id for item in listed(off)] == [pause_id]
    assert "not loaded" in off.reviews.review(ADMIN, pause_id).cannot_act
    assert desk.reviews.review(ADMIN, pause_id).cannot_act is None


def test_a_users_graph_is_no_refund_whatever_its_name_and_its_question_look_like(make_desk):
    details = {"refund": {"request_id": "R1", "cumulative": 5000_00}}
    question = {"type": "pausedesk.approval", "title": "Mine", "amount": 1, "currency": "GBP", "details": details}
    desk = make_desk([Attached(name="refund", graph=chain(ask=asks(question)).compile())], demos=True)
    desk.applier.apply(desk.launcher.launch(DEVELOPER, "refund", {"order": "A"}, thread_id="refund-R1").thread_id)
    review = desk.reviews.review(ADMIN, listed(desk)[0].id)
    assert (review.requirement.sources, review.facts, list(desk.refunds.book.all(ADMIN))) == ((), None, [])

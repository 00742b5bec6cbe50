"""Fixtures for a desk in this process that posts to the stand-in for Slack."""

from contextlib import ExitStack, closing, suppress
from datetime import timedelta

import pytest
from langgraph.types import interrupt

from pausedesk.channels import notices
from pausedesk.errors import DeskError
from pausedesk.graphs.attached import Attached
from pausedesk.models.data import now
from pausedesk.slack.clicks import Clicks
from pausedesk.store.desk import outbox
from tests.support.acting import DEVELOPER, pauses
from tests.support.shapes import chain
from tests.support.slack import Slack

INVOICE = {"type": "pausedesk.approval", "title": "Pay invoice 17", "amount": 1200_00, "currency": "GBP"}
PEOPLE = {f"reviewer-{number}@desk.example": {"roles": ["reviewer"]} for number in (1, 2, 3)}


def ask(desk, question, thread_id="t", who=DEVELOPER, team=None, **state):
    """A thread that asks this. Gives its pause's id."""
    desk.launcher.launch(who, "asks", {"question": question, **state}, thread_id=thread_id, team=team)
    desk.applier.apply(thread_id)
    return pauses(desk, thread_id)[0].id


def _asks(state):
    if (answer := interrupt(state["question"])) == "crash":
        raise ValueError("it crashed")
    return state | {"answer": answer}


ASKS = Attached(name="asks", graph=chain(dict, review=_asks).compile())


@pytest.fixture
def slack(request):
    with Slack(getattr(request, "param", "signed")) as stand_in:
        yield stand_in


@pytest.fixture
def open_desk(make_desk, slack):
    with ExitStack() as stack:

        def make(channels=None, *, listens=True, **settings):
            usual = {"people": PEOPLE, "demos": True, "slack": slack.settings(**channels or {})}
            desk = make_desk([ASKS], **usual | settings)
            if listens:
                desk.clicks = stack.enter_context(closing(Clicks(desk.settings, desk.settings.slack, desk.sources)))
                slack.post = lambda body, headers: _reply(desk.clicks.received(body.encode(), headers))
                if slack.mode == "socket":
                    desk.clicks.keep_connected()
            return desk

        yield make


def _reply(response):
    return response.status_code, response.body


@pytest.fixture
def post(monkeypatch, slack):
    """Runs the chore, and again once the given time has passed for the outbox alone. Gives the messages."""
    ahead = [timedelta()]
    for module in (notices, outbox):
        monkeypatch.setattr(module, "now", lambda: now() + ahead[0])

    def deliver(desk, seconds=4):
        desk.indexer.catch_up()
        for passing in (seconds, 0):
            with suppress(DeskError):
                desk.chores["slack"].run()
            ahead[0] += timedelta(seconds=passing)
        return slack.messages

    return deliver

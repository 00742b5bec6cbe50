"""Logs outlive an erasure and know no mask, so they get none of a thread's text."""

import pytest

from pausedesk.applying.loops import Activity
from pausedesk.errors import Unavailable

CARD = "4242-4242-4242"


@pytest.mark.parametrize(
    ("error", "said"),
    [(KeyError(CARD), "KeyError"), (Unavailable("It is down"), "It is down"), (OSError("No space"), "No space")],
)
def test_a_failure_is_logged_with_its_text_only_if_that_is_the_desks_or_the_systems(caplog, error, said):
    def work():
        raise error

    (activity := Activity("The indexer")).attempt(work)
    assert (activity.problem, caplog.messages[0].splitlines()[0]) == (said, f"The indexer: {said}")
    assert CARD not in caplog.text
    assert ("in work" in caplog.text) != isinstance(error, Unavailable)

"""A served desk that reviewer-1, in the browser, shares with reviewer-2."""

from contextlib import ExitStack, suppress

import httpx
from playwright.sync_api import expect

from pausedesk.errors import Refused
from pausedesk.store.desk.audit import AuditQuery
from tests.support.acting import REVIEWER_2
from tests.support.postgres import free_port
from tests.support.records import records

_VOTES = {
    "approve": {"action": "approve"},
    "reject": {"action": "reject", "reason": "Not justified"},
    "lower": {"action": "approve", "amount": "900", "reason": "Part came back"},
}
_SETTLED = """() => document.querySelector('.pd-slot:not([inert]) article')
  && (sessionStorage.getItem('pausedesk commands') ?? '[]') === '[]'
  && !document.querySelector('#pd-problem:not(:empty), [data-decides][aria-disabled]')"""


class Shared(ExitStack):
    def __init__(self, desk, place):
        super().__init__()
        self._desk, self._place, self._port = desk, place, free_port()
        self.restart()

    def restart(self):
        self.close()
        self.url = self.enter_context(self._place.serve(port=self._port))

    def colleague(self, act, pause_id):
        """Whether reviewer-2's act was taken. Votes go through the API, which has no claims."""
        if act == "claim":
            with suppress(Refused):
                return bool(self._desk.queue.claim(REVIEWER_2, pause_id))
            return False
        address, headers = f"{self.url}/api/v1/pauses/{pause_id}/votes", {"Pausedesk-Person": "reviewer-2"}
        return httpx.post(address, json=_VOTES[act], headers=headers, timeout=60).is_success

    def acts(self):
        """What reviewer-1 is recorded to have done: each act, its pause and its words."""
        query = AuditQuery(actor="reviewer-1", actions=("vote", "comment", "claim", "release"))
        return [
            (e.detail.get("verdict", e.action), e.pause_id, e.detail.get("reason") or e.detail.get("text", ""))
            for e in records(self._desk).audit.entries(query, None)
        ]


def settled(page):
    """Wait until nothing is on its way and the buttons take clicks. Gives the id of the open request."""
    page.wait_for_function(_SETTLED)
    return page.locator("article").get_attribute("data-pause")


def hears(page):
    """Wait until the open request shows that the colleague has acted."""
    expect(page.locator("article")).to_contain_text("reviewer-2")

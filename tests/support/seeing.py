"""Everything that one person can read of a desk: its pages, their exports, the API and the commands."""

import json
import re
import sys
from contextlib import ExitStack
from unittest.mock import patch

from streamlit.testing.v1 import AppTest

from pausedesk.dashboard import browser, downloads, identity, session
from pausedesk.dashboard.extension import Extension
from pausedesk.dashboard.refunds.extension import RefundExtension
from pausedesk.dashboard.workspace.view import VIEWS
from tests.support.calling import Api, as_person
from tests.support.warm import scan_for_components_once

scan_for_components_once()


class Pages:
    """Runs the dashboard's own script with no browser. A page's text includes its component's data and its exports."""

    def __init__(self, desk, name):
        self._desk, self._more = desk, []
        self.app = AppTest.from_string("from pausedesk.dashboard import shell; shell.main()", default_timeout=120)
        self.app.session_state["acting"] = name
        self._run()

    def read(self, page, **query):
        self.app._page_hash = self.app.session_state["pages"][page]._script_hash
        self.app.query_params = query
        return self._run()

    @property
    def listed(self):
        return [name for name, page in self.app.session_state["pages"].items() if page.visibility == "visible"]

    def _run(self):
        self._more.clear()
        extension = RefundExtension() if self._desk.settings.has_refunds else Extension()
        with ExitStack() as stack:
            for owner, key, stand_in in (
                (session, "process", session._Process(self._desk, extension)),
                (browser, "mount", lambda module, data, **_: self._more.append(json.dumps(data, ensure_ascii=False))),
                (browser, "pulse", dict),
                (downloads, "button", lambda title, file, content, **_: self._more.extend(content(identity.who()))),
            ):
                stack.enter_context(patch.object(owner, key, stand_in))
            # The script takes the place of this module, which child processes would then import.
            stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
            self.app.run()
        assert not self.app.exception, self.app.exception[0].stack_trace
        protos = (getattr(node, "proto", None) for node in self.app._tree)
        return "\n".join([*(str(proto) for proto in protos if "<style>" not in str(proto)[:40]), *self._more])


def lists(desk, name):
    """By place, all that the person reads without naming anything."""
    desk.indexer.catch_up()
    pages, api = Pages(desk, name), Api(desk)
    read = {page: pages.read(page) for page in pages.listed}
    read |= {view: pages.read("inbox", view=view) for view in VIEWS}
    for path in ("/api/v1/pauses", "/api/v1/decisions", "/metrics"):
        read[path] = api.client.get(path, headers=as_person(name)).text
    return read


def links(desk, name, thread_ids, pause_ids):
    """By place, all that the person reads through links to these."""
    pages, read = Pages(desk, name), {}
    client = Api(desk).client
    client.headers.update(as_person(name))
    for thread_id in thread_ids:
        history = client.get("/api/v1/history", params={"thread_id": thread_id, "limit": 200})
        read[f"/history {thread_id}"] = history.text
        read[f"/comparison {thread_id}"] = client.get("/api/v1/comparison", params={"thread_id": thread_id}).text
        steps = [item["checkpoint_id"] for item in history.json().get("items", ())]
        for at in ({}, *({"at": step} for step in steps[-2:])):
            read[f"thread {thread_id} {at}"] = pages.read("thread", id=thread_id, **at)
        if thread_id.startswith("refund-"):
            read[f"receipt {thread_id}"] = pages.read("receipt", request=thread_id.removeprefix("refund-"))
    for pause_id in pause_ids:
        read[f"review {pause_id}"] = pages.read("review", pause=pause_id)
        for path in (f"/api/v1/pauses/{pause_id}", f"/api/v1/pauses/{pause_id}/decision"):
            read[path] = client.get(path).text
    for number in range(1, len(thread_ids) + 1):
        read[f"/launches/{number}"] = client.get(f"/api/v1/launches/{number}").text
    for place, text in read.items():
        assert '"internal' not in text, place
    return read


def showing(text, read):
    """By place, the surroundings of the text wherever it shows."""
    found = {place: re.search(re.escape(text), seen, re.IGNORECASE) for place, seen in read.items()}
    return {place: at.string[max(at.start() - 80, 0) : at.end() + 40] for place, at in found.items() if at}

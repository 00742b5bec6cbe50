"""The pager of the pages that list threads, refunds and the audit trail."""

import pytest
from streamlit.testing.v1 import AppTest

from pausedesk.models.inbox import last_page


def listing():
    import streamlit as st

    from pausedesk.dashboard import session
    from pausedesk.models.inbox import Page

    def read(total, *, limit, offset):
        return Page(items=[*range(total)][offset:][:limit], total=total)

    with session.paged("page", 2, read, st.session_state.get("total", 5)) as found:
        st.text(str(found.items))


@pytest.mark.parametrize(("total", "last"), [(0, 1), (1, 1), (20, 1), (21, 2)])
def test_the_last_page_holds_the_last_item(total, last):
    assert last_page(total, 20) == last


@pytest.mark.parametrize(("linked", "shown"), [("2", "[2, 3]"), ("3", "[4]"), ("0", "[0, 1]"), ("two", "[0, 1]")])
def test_a_link_names_its_page(linked, shown):
    app = AppTest.from_function(listing, default_timeout=60)
    app.query_params["page"] = linked
    assert app.run().text[0].value == shown


def test_a_page_past_the_end_becomes_the_last_and_another_query_starts_at_the_first():
    app = AppTest.from_function(listing, default_timeout=60)
    app.session_state["page"] = 9
    assert app.run().text[0].value == "[4]"
    app.session_state["total"] = 7
    assert app.run().text[0].value == "[0, 1]"

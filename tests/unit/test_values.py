"""How values and graphs are drawn."""

import base64
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pausedesk.dashboard import values
from pausedesk.dashboard.workspace import node_map
from pausedesk.dashboard.workspace.view import View
from pausedesk.graphs.outline import Drawing
from pausedesk.models.data import plain


def in_view(html):
    """The text that shows before any fold is opened."""
    while (
        shorter := re.sub(r"(?s)<details[^>]*>(<summary>[^<]*</summary>)(?:(?!<details).)*?</details>", r"\1", html)
    ) != html:
        html = shorter
    return re.sub(r"<[^>]+>", " ", html)


def said(role, content):
    return {"role": role, "content": content}


def test_the_newest_request_is_in_view_behind_any_amount_of_tool_output_and_the_rest_is_counted():
    messages = [said("user", "old")] * 30 + [said("user", "Cancel my order")] + [said("tool", "x" * 50_000)] * 40
    drawer = values.Drawer()
    shown = in_view(html := str(drawer.draw(messages)))
    assert [
        words for words in ("Cancel my order", "28 earlier messages", "37 more messages") if words not in shown
    ] == []
    assert drawer.left_out and "Not shown" in html and len(html) < 60_000
    whole = values.Drawer(10_000_000)
    assert whole.draw(messages).count("x") >= 40 * 50_000 and not whole.left_out


@pytest.mark.parametrize("asking", ["Shall I refund 45?", "Let me explain. " * 900 + "Shall I refund 45?"])
@pytest.mark.parametrize("replies", [["Yes, go ahead"], ["Yes, go ahead", "Hello?"]])
def test_the_last_exchange_is_in_view_whatever_ran_in_between(asking, replies):
    work = [said("assistant", ""), said("tool", "looked up")] * 4
    talk = [said("user", "old"), said("assistant", asking), *work, *(said("user", reply) for reply in replies), *work]
    shown = in_view(str(values.Drawer().draw(talk)))
    assert re.search(r"(?s)Shall I refund 45\?.*Yes, go ahead", shown) and " old " not in shown


@given(st.lists(st.sampled_from(["user", "assistant", "tool", "system"]), min_size=1, max_size=80))
def test_a_conversation_has_each_message_once_and_in_order(roles):
    html = values.Drawer().draw([said(role, f"<{at}>") for at, role in enumerate(roles)])
    assert re.findall(r"&lt;(\d+)&gt;", html) == [str(at) for at in range(len(roles))]


def test_a_long_argument_hides_no_other():
    shown = in_view(str(values.excerpt({"body": "x" * 10**6, "to": "everyone", "deep": {"cc": "all"}}, 1000)))
    assert [words for words in ("to", "everyone", "deep", "all", "999,700 more characters") if words not in shown] == []


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_a_raster_image_is_shown_however_it_is_held(kind):
    Image.new("RGB", (3, 3)).save(file := io.BytesIO(), kind)
    encoded = base64.b64encode(file.getvalue()).decode()
    url = f"data:image/{kind};base64,{encoded}"
    blocks = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "image", "base64": encoded},
        {"type": "image", "source": {"type": "base64", "data": encoded}},
    ]
    assert values.excerpt([plain(file.getvalue()), url, said("user", blocks)], 9999).count(f'src="{url}"') == 5


def test_no_other_image_is_loaded():
    svg = "data:image/svg+xml;base64," + base64.b64encode(b"<svg xmlns='http://www.w3.org/2000/svg'/>").decode()
    addresses = ("https://images.example/a", "javascript:alert(1)", svg)
    html = values.excerpt(said("user", [{"type": "image_url", "image_url": url} for url in addresses]), 9999)
    assert ("<img" in html, re.findall('href="([^"]*)', html)) == (False, ["https://images.example/a"])


HOSTILE = st.sampled_from(["<x>", '"><x y="', "@@ -1 +1 @@\n+<x>", 'https://a.example/"<x>.png', "<x>" * 400])
KEYS = HOSTILE | st.sampled_from(
    ["content", "role", "type", "name", "tool_calls", "args", "text", "image_url", "source"]
)
LEAVES = HOSTILE | st.sampled_from(["user", "ai", "image", None, 0])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=5)))
def test_any_value_is_drawn_and_its_text_stays_text(value):
    assert "<x" not in values.excerpt(value, 2000)


@given(
    st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef"), st.booleans())), st.sampled_from("abcdef")
)
def test_the_waiting_node_of_any_graph_is_marked_and_inside_the_drawing(edges, waiting):
    svg = node_map._svg(Drawing(tuple("abcdef"), tuple(edges), frozenset()), waiting)
    left, top, width, height = map(float, re.search('viewBox="([^"]*)', svg)[1].split())
    [(x, y)] = re.findall(rf'class="pd-waits"><rect x="(\S+)" y="(\S+)"[^>]*></rect><text[^>]*>{waiting}<', svg)
    assert left <= float(x) <= left + width - 20 and top <= float(y) <= top + height - 20


@given(st.text())
def test_any_link_opens_a_view_that_survives_its_own_url(text):
    view = View.of(f"view={text}&page={text}&sort={text}&search={text}&{text}")
    assert View.of(view.query) == view

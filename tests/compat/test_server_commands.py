"""The commands and the dashboard on real servers, as the manual shows them."""

from contextlib import closing

import httpx
import pytest

from pausedesk.errors import Refused
from pausedesk.store.checkpoints.backend import StoreBackend
from pausedesk.store.checkpoints.decode import Decoder
from pausedesk.store.checkpoints.store import CheckpointStore
from tests.support.acting import REVIEWER_2, decide, listed
from tests.support.browsing import act_as, click, open_section, sees, sidebar
from tests.support.places import eventually
from tests.support.proxy import PASS
from tests.support.servers import Application


def reaching(app, url=None):
    env = {"PAUSEDESK_SERVER__URL": url or app.served.url}
    return {"env": env | {"PAUSEDESK_SERVER__HEADERS__X_API_KEY": app.headers["x-api-key"]}}


def test_a_thread_is_launched_listed_decided_and_traced(app, place):
    on = reaching(app)
    assert "sees no thread" in place.run("doctor", **on).stdout
    key = place.run("launch", "nested", "--input", '{"order": "A-17"}', **on).stdout.strip()
    [pause] = place.json("pending", **on)
    assert (pause["thread_id"], pause["path"], pause["state"]["risk"]) == (key, ["check", "approve"], 7)
    assert place.run("doctor", **on).stdout.endswith("Open pauses checked: 1. Problems: none.\n")
    assert "The thread is done" in place.run("decide", pause["id"], "--approve", "--as", "reviewer-1", **on).stderr
    history = place.run("history", key, **on).stdout
    assert ("check/score" in history, "Approved by reviewer-1" in history) == (True, True)


def test_votes_follow_a_server_to_another_address_and_a_second_desk_only_looks(app, proxy, make_desk, tmp_path):
    app.start("nested")
    policy = {"rules": [{"name": "Two", "approvers": 2}]}
    [item] = listed(first := make_desk(server=app.settings(), policy=policy))
    decide(first, item.id)
    with pytest.raises(Refused, match="Another desk decides"):
        decide(make_desk(server=app.settings(), home=tmp_path / "second"), item.id)
    moved = make_desk(server=app.settings(url=proxy.url), policy=policy)
    assert decide(moved, item.id, who=REVIEWER_2).decided_by == ["reviewer-1", "reviewer-2"]


def test_doctor_explains_a_refused_key_without_showing_it(app, place):
    done = place.run(
        "doctor", "--server", app.served.url, env={"PAUSEDESK_SERVER__HEADERS__X_API_KEY": "hunter2"}, status=1
    )
    assert ("refuses the desk (401" in done.stdout, "hunter2" in done.stdout + done.stderr) == (True, False)


def test_aegras_own_database_is_read_only(servers):
    with closing((app := Application(servers["aegra"])).http):
        thread_id = app.start("nested")
    with closing(CheckpointStore(servers["aegra"].database_url, Decoder(None))) as store:
        [finding], [thread] = StoreBackend(store).check(), StoreBackend(store).read([thread_id])
    assert "--server" in thread.pauses[0].obstacle
    assert (finding.level, "Aegra's own database" in finding.what, "--server" in finding.fix) == ("problem", True, True)


def test_the_dashboard_launches_reviews_draws_and_says_when_it_is_behind(app, proxy, place, new_page):
    with place.serve(**reaching(app, proxy.url)) as url:
        eventually(lambda: proxy.requests.count(("POST", "/threads/search")) > 1)
        page = new_page(url)
        act_as(page, "developer")
        open_section(page, "Launch a graph")
        sidebar(page).get_by_role("textbox", name="order").fill("A-17")
        page.keyboard.press("Enter")
        click(sidebar(page), "Launch")
        sees(sidebar(page), "Now waiting at check/approve")

        [pause] = place.json("pending", **reaching(app, proxy.url))
        proxy.rule = lambda *_: (401, f"{app.headers['x-api-key']} has expired")
        eventually(lambda: "index" in failing(url))
        behind = new_page(url)
        sees(behind, "The lists are behind")
        sees(behind, "ship?")
        assert app.identity not in behind.content()
        proxy.rule = lambda *_: PASS

        review = new_page(f"{url}/review?pause={pause['id']}")
        sees(review, "risk")
        click(review, "Yes")
        eventually(lambda: "shipped" in app.log(pause["thread_id"]))
        sees(new_page(f"{url}/graphs?name=nested"), "The server does not tell")
    assert all(app.identity not in log.read_text() for log in place.folder.glob("serve-*.log"))


def failing(url):
    return httpx.get(f"{url}/healthz").json()["failing"]

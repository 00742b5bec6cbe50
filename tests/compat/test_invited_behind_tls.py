"""Three people share one desk by invitation, in Chromium and behind Caddy."""

import json
import os
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

from pausedesk.graphs.attached import Attached
from tests.support import planner
from tests.support.acting import ADMIN, DEVELOPER
from tests.support.browsing import button, choose, click, double_click, fill, sees
from tests.support.paths import ROOT
from tests.support.places import eventually
from tests.support.postgres import free_port

# It makes a certificate of its own, touches no store of trust, and listens only on loopback.
CADDYFILE = """{
    admin off
    skip_install_trust
    auto_https disable_redirects
}
https://desk.localhost:%d {
    bind 127.0.0.1
    tls internal
    reverse_proxy 127.0.0.1:%d
}
"""


@contextmanager
def caddy(folder, public, port):
    (folder / "Caddyfile").write_text(CADDYFILE % (public, port))
    env, log = os.environ | dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(folder)), folder / "caddy.log"
    with (
        log.open("w") as output,
        subprocess.Popen([ROOT / ".tools/caddy/bin/caddy", "run"], cwd=folder, env=env, stderr=output) as process,
    ):
        try:
            eventually(lambda: "certificate obtained successfully" in log.read_text())
            yield
        finally:
            process.terminate()


def test_an_admin_invites_two_reviewers_who_press_a_plans_buttons_and_removes_one(make_desk, place, new_page):
    public, port = free_port(), free_port()
    policy = {"rules": [{"name": "plans", "graph": "planner", "approvers": 2}]}
    settings = {"invitations": True, "public_url": f"https://desk.localhost:{public}"}
    settings |= {"questions": [planner.ENTRY], "policy": policy}
    env = {
        f"PAUSEDESK_{key.upper()}": each if isinstance(each, str) else json.dumps(each)
        for key, each in settings.items()
    }
    desk = make_desk([Attached(name="planner", graph=planner.builder.compile())], **settings)
    desk.applier.apply(desk.launcher.launch(DEVELOPER, "planner", {"topic": "tea"}, thread_id="t").thread_id)

    def signed_in(link):
        page = new_page(link, ignore_https_errors=True)
        double_click(button(page, "Sign in"), gap=0)
        sees(page, "Roles")
        return page

    served = place.serve(
        "--graph=planner=tests.support.planner:builder", port=port, foreign=True, env=env | {"PYTHONPATH": str(ROOT)}
    )
    with served, caddy(place.folder, public, port):
        admin = signed_in(place.run("invite", "admin-1", "--role", "admin", env=env, foreign=True).stdout.strip())
        admin.get_by_role("link", name="People").click()
        choose(admin, "Roles", "reviewer")
        admin.keyboard.press("Escape")
        links = []
        for name in ("reviewer-1", "reviewer-2"):
            fill(admin, "Name or address", name)
            click(admin, "Make a link")
            sees(admin, f"Send this to {name}")
            expect(code := admin.locator("code")).not_to_have_text(links[0] if links else "")
            links.append(code.inner_text())
        one, two = map(signed_in, links)
        expect(one.locator("#pd-question th")).to_have_text(["thought", "steps", "title", "search", "title"])
        click(one, "Ask for changes…")
        fill(one, "Reason", "<b>Shorter</b>")
        click(one, "Ask for changes")
        click(two, "Agree with reviewer-1")
        for page in (one, two):
            eventually(
                lambda: (
                    desk.history.thread(ADMIN, "t").values.get("feedback") and desk.history.thread(ADMIN, "t").pauses
                )
            )
            page.goto(settings["public_url"])
            sees(page, "[EDIT_PLAN] <b>Shorter</b>")
            click(page, "Accept")
            sees(page, "Vote 1 of 2" if page is one else "Approved by reviewer-1 and reviewer-2")
        eventually(lambda: desk.history.thread(ADMIN, "t").values["feedback"] == "[ACCEPTED]")

        button(admin, "Remove…").last.click()
        click(admin.get_by_role("dialog"), "Remove")
        sees(two, "open a link from an admin")
        sees(new_page(links[0], ignore_https_errors=True), "works only once")

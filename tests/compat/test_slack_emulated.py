"""The desk's calls of Slack's Web API, against an independent mock that checks the manifest's scopes."""

import json
import subprocess
from contextlib import closing, suppress
from urllib.parse import urlencode

import httpx
import pytest
import yaml

from pausedesk.slack.clicks import Clicks
from pausedesk.slack.web import Web
from tests.support.acting import ADMIN
from tests.support.in_slack import ASKS, INVOICE, PEOPLE, ask, post, slack  # noqa: F401
from tests.support.paths import ROOT
from tests.support.places import eventually
from tests.support.postgres import free_port
from tests.support.slack import BOT_TOKEN, SECRET, buttons, reads, signed

SCOPES = yaml.safe_load((ROOT / "pausedesk/slack/manifest.yaml").read_text())["oauth_config"]["scopes"]["bot"]


@pytest.fixture
def emulated(tmp_path):
    """Calls a method as a member who may do more than the app."""
    users = [{"name": name, "email": f"{name}@desk.example"} for name in ("pausedesk", "reviewer-1")]
    tokens = [
        {"token": BOT_TOKEN, "user": "pausedesk", "scopes": SCOPES},
        {"token": "xoxp-member", "user": "reviewer-1", "scopes": [*SCOPES, "channels:read"]},
    ]
    seed = {"users": users, "channels": [{"name": "approvals"}], "tokens": tokens, "strict_scopes": True}
    (tmp_path / "seed.json").write_text(json.dumps({"slack": seed}))
    program = [ROOT / ".tools/node/bin/node", ROOT / ".tools/emulate/node_modules/.bin/emulate"]
    options = ["--service", "slack", "--host", "127.0.0.1", "--port", str(port := free_port()), "--seed", "seed.json"]

    def call(method, token="xoxp-member", **given):
        with suppress(httpx.ConnectError):
            return httpx.post(call.url + method, json=given, headers={"Authorization": f"Bearer {token}"}).json()

    call.url = f"http://127.0.0.1:{port}/api/"
    with subprocess.Popen([*program, "start", *options], cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: call("auth.test"))
            yield call
        finally:
            process.terminate()


def test_each_call_is_taken_with_only_the_manifests_scopes(emulated, make_desk, post, monkeypatch):  # noqa: F811
    [channel] = [each["id"] for each in emulated("conversations.list")["channels"] if each["name"] == "approvals"]
    own = {"bot_token": BOT_TOKEN, "signing_secret": SECRET, "channel": channel, "api_base": emulated.url}
    desk, succeeded, call = make_desk([ASKS], slack=own, people=PEOPLE), {}, Web.call
    monkeypatch.setattr(
        Web, "call", lambda web, name, **given: succeeded.__setitem__(name, found := call(web, name, **given)) or found
    )

    def messages():
        post(desk)
        return emulated("conversations.history", channel=channel)["messages"]

    def send(**payload):
        body = urlencode({"payload": json.dumps(payload | {"user": {"id": emulated("auth.test")["user_id"]}})})
        assert clicks.received(body.encode(), signed(body)).status_code == 200

    def click(label):
        trigger = emulated("views.generateTriggerId", BOT_TOKEN)["trigger_id"]
        send(type="block_actions", actions=[buttons(message)[label]], channel={"id": channel}, trigger_id=trigger)

    pause_id = ask(desk, INVOICE)
    [message] = messages()
    with closing(Clicks(desk.settings, desk.settings.slack, desk.sources)) as clicks:
        click("Reject…")
        view = eventually(lambda: succeeded.get("views.open"))["view"]
        send(type="view_submission", view=view | {"state": {"values": {"reason": {"reason": {"value": "No"}}}}})
        eventually(lambda: "Rejected by reviewer-1@desk.example" in reads(messages()[0]))
        click("Approve")
        eventually(lambda: "chat.postEphemeral" in succeeded)
    assert Web(desk.settings.slack).call("conversations.history", channel=channel, oldest=1.5, cursor=None)["messages"]
    assert (len(messages()), desk.results.latest(ADMIN, pause_id).reason) == (1, "No")

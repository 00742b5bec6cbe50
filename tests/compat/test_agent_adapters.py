"""The Agent Approval Protocol's own package against a served desk, in an environment that `make compat` sets up."""

import json
import os
import subprocess

import httpx
import pytest

from tests.compat.test_applications import APPLICATIONS, TOOLS, running
from tests.support.calling import as_person
from tests.support.paths import ROOT
from tests.support.places import eventually
from tests.support.postgres import free_port

PYTHON = TOOLS / "agents/bin/python"
SETTINGS = """
[sources.agents]
protocol = "aap"

[[policy.rules]]
name = "Small"
tool = "transfer"
field = "args.amount"
at_most = 50
automatic = true

[[policy.rules]]
name = "Huge"
tool = "transfer"
field = "args.amount"
above = 10000
reject = "Too much for an agent"
"""


@pytest.fixture
def token(place):
    (place.folder / "pausedesk.toml").write_text(SETTINGS)
    return place.run("token", "create", "agent-1", "--role", "application", "--source", "agents").stdout.strip()


def waiting(url, amount):
    def find():
        return next(
            (it for it in httpx.get(f"{url}/api/v1/pauses").json()["items"] if it["value"]["args"]["amount"] == amount),
            None,
        )

    return eventually(find)["id"]


def vote(url, amount, **body):
    path = f"{url}/api/v1/pauses/{waiting(url, amount)}/votes"
    httpx.post(path, json=body, headers=as_person("reviewer-1")).raise_for_status()


@pytest.mark.parametrize("adapter", ["gate", "pydantic_ai", "openai_agents"])
def test_only_approved_calls_run_and_the_model_is_told_why_the_others_did_not(place, token, adapter):
    calls = json.dumps([{"account": "A-ü", "amount": amount} for amount in (0.1, 99999, 500, 600)])
    with (
        place.serve() as url,
        running(PYTHON, APPLICATIONS / "paying_agents.py", adapter, f"{url}/aap", token, calls) as agent,
    ):
        vote(url, 500, action="approve")
        vote(url, 600, action="reject", reason="Paid yesterday")
        result = json.loads(agent.communicate()[0])
        statuses = [item["status"] for item in httpx.get(f"{url}/api/v1/decisions").json()["items"]]
    assert (result["sent"], statuses) == ([0.1, 500], ["applied"] * 4)
    assert all(map(str.endswith, result["told"], ("sent", "Too much for an agent", "sent", "Paid yesterday")))


def test_the_example_waits_through_a_restart_of_the_desk(place, token):
    command = [PYTHON, ROOT / "examples/agents/transfer.py", f"http://127.0.0.1:{(port := free_port())}/aap", "500"]
    with place.serve(port=port) as url:
        script = subprocess.Popen(
            command, env=os.environ | {"PAUSEDESK_TOKEN": token}, stdout=subprocess.PIPE, text=True
        )
        waiting(url, 500)
        place.server.kill()
    with script, place.serve(port=port):
        vote(url, 500, action="approve")
        assert script.communicate()[0] == "Sent 500\n"

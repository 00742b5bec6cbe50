"""A running desk posts to Slack and takes its clicks, in both modes."""

import json

import httpx
import pytest

from tests.support.acting import payouts, waiting
from tests.support.in_slack import PEOPLE
from tests.support.places import eventually
from tests.support.slack import MODES, Slack, reads


@pytest.mark.parametrize("mode", MODES)
def test_a_refund_is_posted_approved_in_slack_and_paid(desk, place, mode):
    with Slack(mode) as slack:
        env = {"PAUSEDESK_SLACK": json.dumps(slack.settings()), "PAUSEDESK_PEOPLE": json.dumps(PEOPLE)}
        with place.serve(env=env) as url:

            def through_a_tunnel(body, headers, path="/hooks/slack"):
                answer = httpx.post(url + path, content=body, headers=headers | {"Host": "tunnel.example"})
                return answer.status_code, answer.text

            slack.post = through_a_tunnel
            waiting(desk, "R1", "45")
            slack.click(eventually(lambda: slack.messages)[0], "Approve", "reviewer-1")
            eventually(lambda: "Applied." in reads(slack.messages[0]))
            assert through_a_tunnel("", {}, "/api/v1/launches")[0] == 403
            assert (through_a_tunnel("payload={}", {})[0] == 401) == (mode == "signed")
        assert (payouts(desk), len(slack.messages), slack.told) == ([("R1", 45_00)], 1, [])

"""An agent that calls the Agent Approval Protocol's routes in this process. tests/compat has the real adapters."""

from uuid import uuid4

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.testclient import TestClient

from pausedesk import api
from pausedesk.dashboard.gate import gate
from pausedesk.models.people import Person
from pausedesk.rules.access import OPERATOR

AAP = {"protocol": "aap"}


def agents_desk(make_desk, source="agents", *, rules=(), **settings):
    return make_desk(
        **{"sources": {source: AAP}, "checkpoints": None, "demos": None, "policy": {"rules": rules}} | settings
    )


def token_of(desk, name="agent-1", *, source=..., roles=("application",), teams=()):
    source = desk.sources.names[0] if source is ... else source
    holder = Person(name=name, roles=frozenset(roles), teams=frozenset(teams), source=source)
    return desk.tokens.create(OPERATOR, holder)[1]


class Agent:
    def __init__(self, desk, name="agent-1", **token):
        app = Starlette(routes=api.routes(desk, tuple), middleware=[Middleware(gate, desk.settings)])
        headers = {"Authorization": f"Bearer {token_of(desk, name, **token)}"}
        self.http = TestClient(app, "http://127.0.0.1:8501/aap/v1/", client=("127.0.0.1", 1), headers=headers)

    def submit(self, body=None, key=None, **options):
        return self.http.post("requests", json=body, headers={"Idempotency-Key": key or uuid4().hex}, **options)

    def ask(self, tool="transfer", *, key=None, more=None, **arguments):
        body = {"tool": tool, "arguments": arguments, "timeout": "10m"} | (more or {})
        return self.submit(body, key).raise_for_status().json()

    def read(self, request_id, **query):
        return self.http.get(f"requests/{request_id}", params=query).raise_for_status().json()

    def cancel(self, request_id):
        return self.http.delete(f"requests/{request_id}")

    def consume(self, request_id, key=None):
        return self.http.post(f"requests/{request_id}/consume", headers={"Idempotency-Key": key or uuid4().hex})

    def conclude(self, request_id, status="succeeded", **more):
        return self.http.post(f"requests/{request_id}/outcome", json={"status": status, **more})

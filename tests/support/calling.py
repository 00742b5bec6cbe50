"""Calls a desk's HTTP routes in this process, and holds every answer to the OpenAPI document."""

import json
import re

from jsonschema import Draft202012Validator
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.testclient import TestClient

from pausedesk import api
from pausedesk.dashboard.gate import gate
from pausedesk.rules.access import OPERATOR

OIDC = {
    "issuer": "http://127.0.0.1:1",
    "client_id": "pausedesk",
    "client_secret": "generated-for-tests",
    "cookie_secret": "generated-for-tests-and-32-characters-long",
}


class Api:
    document = None
    """The same for every desk, and slow to build."""

    def __init__(self, desk, loops=()):
        self.desk = desk
        routes = api.routes(desk, lambda: loops)
        app = Starlette(routes=routes, middleware=[Middleware(gate, desk.settings)])
        self.client = TestClient(app, base_url="http://127.0.0.1:8501", client=("127.0.0.1", 1))
        if not Api.document:
            Api.document = routes[0].app.openapi()
            # The document leaves room for later keys, but today's answers have none that it does not name.
            for schema in Api.document["components"]["schemas"].values():
                schema["additionalProperties"] = False

    def bearer(self, holder):
        return {"Authorization": f"Bearer {self.desk.tokens.create(OPERATOR, holder)[1]}"}

    def get(self, path, headers=None, **params):
        return self.send("GET", path, headers=headers, params=params or None)

    def post(self, path, body, headers=None):
        headers = {"Content-Type": "application/json"} | (headers or {})
        return self.send("POST", path, headers=headers, content=json.dumps(body))

    def send(self, method, path, **options):
        response = self.client.request(method, f"/api/v1{path}", **options)
        [operation] = [
            item[method.lower()]
            for template, item in self.document["paths"].items()
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), f"/v1{path}")
        ]
        status = str(response.status_code)
        documented = operation["responses"][status if response.is_success else f"{status[0]}XX"]
        schema = documented["content"][response.headers["content-type"]]["schema"]
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(response.json())
        return response


def as_person(name):
    return {"Pausedesk-Person": name}


def refusal(response):
    return response.status_code, response.json()["error"]["code"]

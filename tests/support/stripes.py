"""Stand-ins for Stripe, both on loopback: `stripe-stateful-mock`, and a small server that can misbehave."""

import json
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
import stripe

from tests.support.records import records

KEY = "sk_test_generated"
MOCK = Path(__file__).parents[2] / ".tools" / "node_modules" / "stripe-stateful-mock"
# The package's own launcher listens on every interface.
_LAUNCH = """
const app = require(process.argv[1]).createExpressApp();
const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
"""


def paying_through(url, key=KEY):
    return {"provider": "stripe", "stripe": {"api_key": key, "api_base": url}}


def environment(url):
    return {"PAUSEDESK_PROVIDER": "stripe", "PAUSEDESK_STRIPE__API_KEY": KEY, "PAUSEDESK_STRIPE__API_BASE": url}


@contextmanager
def stateful_mock():
    """Gives its URL, and an SDK client for it."""
    if not (shutil.which("node") and MOCK.exists()):
        pytest.skip("The Stripe mock is missing: install Node.js and npm, and run `make tools`")
    with subprocess.Popen(["node", "-e", _LAUNCH, MOCK], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        url = f"http://127.0.0.1:{int(node.stdout.readline())}"
        yield url, stripe.StripeClient(KEY, base_addresses={"api": url}).v1


def charge(api, amount):
    return api.charges.create({"amount": amount, "currency": "gbp", "source": "tok_visa"}).id


class Refusal(Exception):
    def __init__(self, status, message, kind="invalid_request_error"):
        code = "resource_missing" if status == 404 else None
        self.answer = status, {"error": {"type": kind, "message": message, "code": code}}


class FaultyStripe(ThreadingHTTPServer):
    """Each entry of `faults` befalls one attempt to create a refund. It pays whatever it is asked, even too much.

    drop: hangs up before paying. lost reply: hangs up after paying. 409, 429: turns the attempt away.
    500, 500 after: fails before or after paying, and replays that under the key. pending: pays later. decline: refuses.

    A payment exists once it is in `currencies`. `charges` changes its fields, `disputes` lists the statuses of its
    disputes, and `garble` can replace any reply, given its path, status and content.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.started = threading.Lock(), int(time.time())
        self.amounts, self.read_faults, self.charges, self.disputes, self.garble = {}, [], {}, {}, None
        self.api_key, self.page_size, self.blind = KEY, 100, False
        self.currencies, self.refunds, self.keys, self.faults, self.posts, self.reads = {}, [], {}, [], [], 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def refund(self, payment_id, amount, request_id=None, status="succeeded"):
        payment_id = payment_id.removeprefix("ch_of_")
        intent = payment_id if payment_id.startswith("pi_") else None
        made = {
            "id": f"re_{len(self.refunds) + 1}",
            "object": "refund",
            "amount": amount,
            "currency": self.currencies.get(payment_id, "gbp"),
            "charge": f"ch_of_{intent}" if intent else payment_id,
            "payment_intent": intent,
            "metadata": {"pausedesk_request_id": request_id} if request_id else {},
            "status": status,
            "created": int(time.time()),
        }
        self.refunds.append(made)
        return made

    def paid(self):
        return [
            (r["metadata"].get("pausedesk_request_id"), r["amount"]) for r in self.refunds if r["status"] != "failed"
        ]

    def create(self, form, key):
        self.posts.append((key, form))
        fault = self.faults.pop(0) if self.faults else None
        if fault == "drop":
            return None
        if fault in ("409", "429"):
            raise Refusal(int(fault), "Try again", "api_error")
        if key not in self.keys:
            answer = Refusal(400, "The charge is disputed").answer
            if fault not in ("500", "decline"):
                payment_id, request_id = (
                    form.get("charge") or form["payment_intent"],
                    form["metadata[pausedesk_request_id]"],
                )
                status = "pending" if fault == "pending" else "succeeded"
                answer = 200, dict(self.refund(payment_id, int(form["amount"]), request_id, status))
            self.keys[key] = Refusal(500, "Broken", "api_error").answer if fault in ("500", "500 after") else answer
        return None if fault == "lost reply" else self.keys[key]

    def read(self, path, query):
        self.reads += 1
        _, _, kind, *name = path.split("/")
        if kind == "charges":
            return 200, self._charge(name[0])
        if kind == "payment_intents":
            self._must_know(name[0])
            return 200, {"id": name[0], "status": "succeeded", "latest_charge": f"ch_of_{name[0]}"}
        if kind == "disputes":
            found = [
                {"id": f"dp_{number}", "status": status, "is_charge_refundable": status != "lost"}
                for number, status in enumerate(self.disputes[query["charge"].removeprefix("ch_of_")])
            ]
            return 200, {"object": "list", "data": found, "has_more": False}
        if self.blind:
            raise Refusal(503, "Unavailable", "api_error")
        if self.read_faults and self.read_faults.pop(0):
            raise Refusal(429, "Too many requests", "api_error")
        first, last = int(query.get("created[gte]", 0)), int(query.get("created[lte]", 2**62))
        found = [refund for refund in self.refunds[::-1] if first <= refund["created"] <= last]
        if name:
            if not (found := [refund for refund in found if refund["id"] == name[0]]):
                raise Refusal(404, f"No such refund: {name[0]}")
            return 200, found[0]
        for key in {"charge", "payment_intent"} & query.keys():
            self._must_know(query[key])
            found = [refund for refund in found if refund[key] == query[key]]
        if "starting_after" in query:
            found = found[[refund["id"] for refund in found].index(query["starting_after"]) + 1 :]
        page = found[: min(self.page_size, int(query.get("limit", 10)))]
        if query.get("expand[0]") == "data.charge":
            page = [r | {"charge": self._charge(r["charge"])} if self._knows(r["charge"]) else r for r in page]
        return 200, {"object": "list", "url": "/v1/refunds", "data": page, "has_more": len(found) > len(page)}

    def _charge(self, charge_id):
        self._must_know(charge_id)
        name = charge_id.removeprefix("ch_of_")
        return {
            "id": charge_id,
            "object": "charge",
            "payment_intent": name if name.startswith("pi_") else None,
            "customer": None,
            "currency": self.currencies[name],
            **dict.fromkeys(("amount", "amount_captured"), self.amounts.get(name, 120_00)),
            "status": "succeeded",
            "captured": True,
            "disputed": name in self.disputes,
            "created": self.started - 3 * 86_400,
        } | self.charges.get(name, {})

    def _knows(self, payment_id):
        return payment_id.removeprefix("ch_of_") in self.currencies

    def _must_know(self, payment_id):
        if not self._knows(payment_id):
            raise Refusal(404, f"No such payment: {payment_id}")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self._answer(lambda: self.server.read(url.path, dict(parse_qsl(url.query))))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self._answer(lambda: self.server.create(form, self.headers["Idempotency-Key"]))

    def _answer(self, work):
        with self.server.lock:
            try:
                if self.headers["Authorization"] != f"Bearer {self.server.api_key}":
                    raise Refusal(401, f"Expired API Key provided: {self.headers['Authorization']}")
                answer = work()
            except Refusal as refusal:
                answer = refusal.answer
            if answer and self.server.garble:
                answer = self.server.garble(self.path, *answer)
            body = answer and (answer[1] if isinstance(answer[1], bytes) else json.dumps(answer[1]).encode())
        if answer:
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def poll(desk):
    """One round of polling, as if every booked check had fallen due."""
    with records(desk).database.write() as connection:
        connection.exec_driver_sql("UPDATE ledger_refunds SET check_at = 0 WHERE check_at IS NOT NULL")
    desk.chores["payments"].run()


def catch_up(desk):
    """That, and then the threads that waited for it go on."""
    poll(desk)
    desk.indexer.catch_up()
    desk.chores["finished refunds"].run()
    desk.applier.apply_all()

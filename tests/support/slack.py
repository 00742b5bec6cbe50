"""A stand-in for Slack on loopback. It refuses what is past Slack's limits, and waits three seconds for an answer."""

import itertools
import json
import queue
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

from slack_sdk.signature import SignatureVerifier
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.places import eventually

SECRET, BOT_TOKEN, APP_TOKEN, WORKSPACE, SECONDS = "generated-secret", "xoxb-generated", "xapp-generated", "T1", 3
MODES = ("socket", "signed")


def check_blocks(blocks, most=50):
    def text(given, limit):
        assert 0 < len(given["text"].encode("utf-16-le")) // 2 <= limit

    assert len(blocks) <= most
    for block in blocks:
        assert len(block.get("block_id", "")) <= 255
        if block["type"] in ("header", "section", "input"):
            text(block.get("text") or block["label"], {"header": 150, "section": 3000, "input": 2000}[block["type"]])
        elements = block.get("elements", [])
        assert len(elements) <= (10 if block["type"] == "context" else 25)
        assert len(ids := [each["action_id"] for each in elements if "action_id" in each]) == len(set(ids))
        for each in elements:
            text(*((each["text"], 75) if each["type"] == "button" else (each, 3000)))
            assert len(each.get("value", "")) <= 2000
            assert len(each.get("url", "")) <= 3000


def texts_in(value):
    """Each of Block Kit's text objects."""
    if isinstance(value, dict) and value.get("type") in ("plain_text", "mrkdwn"):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [found for item in items for found in texts_in(item)]


def reads(message):
    return "\n".join(each["text"] for each in texts_in(message["blocks"]))


def buttons(message):
    return {each["text"]["text"]: each for each in message["blocks"][-1]["elements"]}


def signed(body, secret=SECRET, age=0):
    at = str(int(time.time()) - age)
    signature = SignatureVerifier(secret).generate_signature(timestamp=at, body=body)
    kind = {"content-type": "application/x-www-form-urlencoded"}
    return kind | {"x-slack-request-timestamp": at, "x-slack-signature": signature}


class Slack:
    def __init__(self, mode="socket"):
        self.mode, self.messages, self.told, self.forms, self.calls, self.refused = mode, [], [], [], [], []
        self.users = {}
        """By id, what `users.info` says beyond an address at desk.example in the workspace."""
        self.mishap = lambda method: None
        """Gives a status, an error's name, "lost" to act and then give no answer, or None."""
        self.post = None
        """For the signed mode: sends a body and headers, and gives the status and the body."""
        self._triggers, self._numbers, self._acks, self._socket = {}, itertools.count(1), queue.Queue(), None

    def settings(self, **more):
        way = {"app_token": APP_TOKEN} if self.mode == "socket" else {"signing_secret": SECRET}
        return {"bot_token": BOT_TOKEN, "channel": "C0", "api_base": self.url} | way | more

    def click(self, message, label, user, at=None):
        """Gives the form that it opens, if its label promises one."""
        self._triggers[trigger := uuid4().hex] = time.monotonic()
        action = buttons(message)[label] | {"block_id": "any", "action_ts": at or str(time.time())}
        before, where = len(self.forms), {"channel": {"id": message["channel"]}, "trigger_id": trigger}
        self.send(user, type="block_actions", actions=[action], **where)
        return eventually(lambda: self.forms[before:])[0] if label.endswith("…") else None

    def submit(self, form, user, **typed):
        """Gives the errors of its fields."""
        values = {name: {name: {"type": "plain_text_input", "value": text}} for name, text in typed.items()}
        return self.send(user, type="view_submission", view=form | {"state": {"values": values}}).get("errors")

    def send(self, user, **payload):
        payload |= {"user": {"id": user, "team_id": WORKSPACE}, "team": {"id": WORKSPACE}}
        if self.mode == "signed":
            start = time.monotonic()
            status, answer = self.post(body := urlencode({"payload": json.dumps(payload)}), signed(body))
            assert (status, time.monotonic() - start < SECONDS) == (200, True)
            return json.loads(answer or "{}")
        envelope = {"type": "interactive", "envelope_id": uuid4().hex, "accepts_response_payload": True}
        eventually(lambda: self._socket).send(json.dumps(envelope | {"payload": payload}))
        ack = self._acks.get(timeout=SECONDS)
        assert ack["envelope_id"] == envelope["envelope_id"]
        return ack.get("payload") or {}

    def hang_up(self):
        socket, self._socket = eventually(lambda: self._socket), None
        socket.close()

    def _answer(self, method, given):
        if "blocks" in given:
            check_blocks(given["blocks"])
        match method:
            case "auth.test":
                return {"team_id": WORKSPACE, "user_id": "UBOT", "bot_id": "B1"}
            case "apps.connections.open":
                return {"url": f"ws://127.0.0.1:{self._sockets.socket.getsockname()[1]}/link"}
            case "users.info":
                usual = {
                    "id": given["user"],
                    "team_id": WORKSPACE,
                    "profile": {"email": f"{given['user']}@Desk.example"},
                }
                return {"user": usual | self.users.get(given["user"], {})}
            case "chat.postMessage":
                self.messages.append(given | {"ts": f"{int(time.time())}.{next(self._numbers):06}", "bot_id": "B1"})
                return {key: self.messages[-1][key] for key in ("channel", "ts")}
            case "chat.update":
                place = (given["channel"], given["ts"])
                found = [at for at, each in enumerate(self.messages) if (each["channel"], each["ts"]) == place]
                if not found:
                    return {"ok": False, "error": "message_not_found"}
                self.messages[found[0]] = self.messages[found[0]] | given
            case "chat.postEphemeral":
                self.told.append((given["user"], reads(given)))
            case "conversations.history":
                return {"messages": [each for each in self.messages if each["channel"] == given["channel"]]}
            case "views.open":
                if time.monotonic() - self._triggers.pop(given["trigger_id"]) > SECONDS:
                    return {"ok": False, "error": "expired_trigger_id"}
                check_blocks((view := given["view"])["blocks"], 100)
                assert len(view["private_metadata"]) <= 3000
                assert all(len(view[key]["text"]) <= 24 for key in ("title", "submit", "close"))
                self.forms.append(view | {"id": uuid4().hex})
            case _:
                return {"ok": False, "error": "unknown_method"}
        return {}

    def _connected(self, socket):
        socket.send(json.dumps({"type": "hello"}))
        self._socket = socket
        try:
            for text in socket:
                self._acks.put(json.loads(text))
        except ConnectionClosed:
            pass

    def __enter__(self):
        slack = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, url = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(), urlsplit(self.path)
                given = json.loads(body) if body.startswith("{") else dict(parse_qsl(body or url.query))
                slack.calls.append(method := url.path.rpartition("/")[2])
                mishap, token = slack.mishap(method), APP_TOKEN if method.startswith("apps.") else BOT_TOKEN
                if self.headers["Authorization"] != f"Bearer {token}":
                    mishap = "invalid_auth"
                answer = {"ok": False, "error": str(mishap)}
                if mishap in (None, "lost"):
                    try:
                        answer = {"ok": True} | slack._answer(method, given)
                    except AssertionError:
                        slack.refused.append(given)
                        answer["error"] = "invalid_blocks"
                if mishap != "lost":
                    self.send_response(mishap if isinstance(mishap, int) else 200)
                    self.send_header("Retry-After", "30")
                    self.send_header("Content-Type", "application/json")
                    self.end_headers()
                    self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_):
                pass

        self._stack = ExitStack()
        web = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        self._sockets = self._stack.enter_context(serve(self._connected, "127.0.0.1", 0, compression=None))
        threading.Thread(target=web.serve_forever, args=[0.02], daemon=True).start()
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()
        self._stack.callback(web.shutdown)
        self.url = f"http://127.0.0.1:{web.server_port}/api/"
        return self

    def __exit__(self, *_):
        self._stack.close()
        assert self.refused == []

"""The steps that a conversation with the desk is made of.

A conversation is a generator that yields steps and is sent their results. It does no I/O itself, so the blocking
client and the asynchronous one share it.
"""

import asyncio
import inspect
import json
import logging
import math
import random
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import httpx

T = TypeVar("T")
ANSWER_SECONDS = 30
# What a desk answers while its database is down, and a proxy while the desk is.
_DOWN = (502, 503, 504)
log = logging.getLogger("pausedesk_client")


class DeskError(Exception):
    """The desk refused a call, or could not be reached in time. `code` is the API's, or "unreachable"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class _NotADesk(DeskError):
    """Something else has answered at the desk's address."""


@dataclass(frozen=True)
class Send:
    """Its result is the response, or the `httpx.TransportError`."""

    options: dict[str, Any]


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Read:
    """Its result is what the saver's method gives, with a listing as a list."""

    checkpointer: Any
    method: Literal["list", "get_tuple"]
    config: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)

    def run(self) -> Any:
        if not hasattr(self.checkpointer, self.method):
            raise NotImplementedError(f"The checkpointer has no {self.method}")
        found = getattr(self.checkpointer, self.method)(self.config, **self.options)
        return list(found) if self.method == "list" else found

    async def arun(self) -> Any:
        if method := getattr(self.checkpointer, f"a{self.method}", None):
            with suppress(NotImplementedError):
                found = method(self.config, **self.options)
                found = await found if inspect.isawaitable(found) else found
                return [each async for each in found] if hasattr(found, "__aiter__") else found
        return await asyncio.to_thread(self.run)


Flow = Generator[Send | Sleep | Read, Any, T]


def call(
    path: str,
    patience: Callable[[], float],
    body: object = None,
    *,
    key: str = "",
    until: float = math.inf,
    **query: Any,
) -> Flow[Any]:
    """One call, which is repeated while the desk is down, for as many seconds as `patience` gives by then.

    Every route is safe to repeat. No repeat begins after the monotonic time `until`, and no `wait` goes past it.
    """
    down_since, pause = None, 0.05
    while True:
        began = time.monotonic()
        params = {name: value for name, value in query.items() if value is not None}
        if "wait" in params:
            params["wait"] = max(min(params["wait"], until - began), 0)
        held, left = params.get("wait", 0), (down_since or began) + patience() - began
        options = {
            "method": "GET" if query else "POST",
            "url": path,
            "params": params,
            "content": None if body is None else json.dumps(body),
            "headers": {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {}),
            "timeout": httpx.Timeout(ANSWER_SECONDS + held, connect=max(min(ANSWER_SECONDS, left, until - began), 1)),
        }
        if not isinstance(answer := (yield Send(options)), Exception) and answer.status_code not in _DOWN:
            try:
                return _content(answer)
            except _NotADesk:
                # A proxy can answer anything while the desk is deployed. Only a wrong URL would never mend.
                if patience() < math.inf:
                    raise
        why = repr(answer) if isinstance(answer, Exception) else f"it answers {answer.status_code} {answer.text[:300]}"
        # Until a held call broke off or was due, the desk may have been well.
        is_first, down_since = down_since is None, down_since or min(began + held, time.monotonic())
        if (left := min(down_since + patience(), until) - time.monotonic()) <= 0:
            raise DeskError("unreachable", f"The desk cannot be reached: {why}")
        if is_first:
            log.warning("The desk cannot be reached, and is tried again: %s", why)
        yield Sleep(min(pause * random.uniform(0.5, 1), left))
        pause = min(pause * 2, 2)


def _content(response: httpx.Response) -> Any:
    try:
        content = response.json()
        if response.is_success:
            return content
        raise DeskError(content["error"]["code"], content["error"]["message"])
    except (ValueError, LookupError, TypeError):
        what = f"{response.url.copy_with(userinfo=b'', query=None)} answered {response.status_code}"
        raise _NotADesk("failed", f"{what}, and not as a Pausedesk does: {response.text[:200]}") from None

"""The steps that a conversation with the desk is made of.

A conversation is a generator that yields steps and is sent their results. It does no I/O itself, so the blocking
client and the asynchronous one share it.
"""

import asyncio
import inspect
import json
import random
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import httpx

T = TypeVar("T")
ANSWER_SECONDS = 30
# What a desk answers while its database is down, and a proxy while the desk is.
_DOWN = (502, 503, 504)


class DeskError(Exception):
    """The desk refused a call, or could not be reached in time. `code` is the API's, or "unreachable"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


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

    def run(self) -> Any:
        if not hasattr(self.checkpointer, self.method):
            raise NotImplementedError(f"The checkpointer has no {self.method}")
        found = getattr(self.checkpointer, self.method)(self.config)
        return list(found) if self.method == "list" else found

    async def arun(self) -> Any:
        if method := getattr(self.checkpointer, f"a{self.method}", None):
            with suppress(NotImplementedError):
                found = method(self.config)
                found = await found if inspect.isawaitable(found) else found
                return [each async for each in found] if hasattr(found, "__aiter__") else found
        return await asyncio.to_thread(self.run)


Flow = Generator[Send | Sleep | Read, Any, T]


def call(path: str, patience: float, body: object = None, *, key: str = "", **query: Any) -> Flow[Any]:
    """One call, which is repeated for `patience` seconds while the desk is down. Every route is safe to repeat."""
    options = {
        "method": "GET" if query else "POST",
        "url": path,
        "params": {name: value for name, value in query.items() if value is not None},
        "content": None if body is None else json.dumps(body),
        "headers": {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {}),
        "timeout": ANSWER_SECONDS + query.get("wait", 0),
    }
    end, pause = None, 0.05
    while isinstance(answer := (yield Send(options)), Exception) or answer.status_code in _DOWN:
        end = end or time.monotonic() + patience
        if time.monotonic() >= end:
            why = (
                repr(answer)
                if isinstance(answer, Exception)
                else f"it answers {answer.status_code} {answer.text[:300]}"
            )
            raise DeskError("unreachable", f"The desk cannot be reached: {why}")
        yield Sleep(min(pause * random.uniform(0.5, 1), end - time.monotonic()))
        pause = min(pause * 2, 2)
    return _content(answer)


def _content(response: httpx.Response) -> Any:
    try:
        content = response.json()
        if response.is_success:
            return content
        raise DeskError(content["error"]["code"], content["error"]["message"])
    except (ValueError, LookupError, TypeError):
        what = f"{response.url.copy_with(userinfo=b'', query=None)} answered {response.status_code}"
        raise DeskError("failed", f"{what}, and not as a Pausedesk does: {response.text[:200]}") from None

"""The calls that the desk makes to a server. No error that leaves here quotes one of the secret headers."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from typing import Any, Literal

import httpx
from langgraph_sdk.client import SyncLangGraphClient

from pausedesk.errors import DeskError, Unavailable
from pausedesk.models.data import MASK, cut, storable
from pausedesk.sections import ServerSettings
from pausedesk.settings import is_loopback

Json = dict[str, Any]

# The most that either server gives in one page.
LARGEST_PAGE = 1000
PAGE = 100
MESSAGE_LIMIT = 300
_ROW: list[Any] = ["thread_id", "status", "updated_at"]
# Hiding a shorter value, such as "1", would garble messages and keep nothing secret.
_SHORTEST_SECRET = 4
_NEVER_COPIED = ("authorization", "x-api-key", "x-service-key", "x-tenant-id")


class Rejected(DeskError):
    """The server understood a request and turned it down. Sending it again would not help."""


class Broken(Unavailable):
    """The server failed on one request, with status 500. It may be well otherwise."""


class Forbidden(Unavailable):
    """The server does not accept the desk's headers, or not for this request."""


class Server:
    """Every method raises `Unavailable` while the server is down, slow or refusing."""

    def __init__(self, settings: ServerSettings) -> None:
        self.url, self.timeout = str(settings.url), settings.timeout
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        # A message may quote a value as JSON, or only the token of "Bearer TOKEN".
        parts = {part for value in headers.values() for part in (value, json.dumps(value)[1:-1], *value.split()[1:])}
        self._secrets = sorted((part for part in parts if len(part) >= _SHORTEST_SECRET), key=len, reverse=True)
        self._copyable = {name.lower(): value for name, value in headers.items() if name.lower() not in _NEVER_COPIED}
        self.copied_headers: set[str] = set()
        """The names of the desk's headers that the server has been seen to pass to its graphs."""
        address = httpx.URL(self.url)
        self.sends_secrets_in_the_clear = bool(headers) and address.scheme == "http" and not is_loopback(address.host)
        # The SDK's own factory would send a LangSmith key from the environment to whichever server this is.
        self._sdk = SyncLangGraphClient(
            httpx.Client(
                base_url=self.url,
                headers=headers,
                timeout=self.timeout.total_seconds(),
                event_hooks={"response": [self._refuse_redirect]},
            )
        )

    def close(self) -> None:
        self._sdk.close()

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return storable(text)

    @property
    def is_aegra(self) -> bool:
        return bool(self._info.get("name") == "Aegra")

    @property
    def langgraph_version(self) -> tuple[int, ...]:
        """Empty if the server does not tell."""
        return tuple(map(int, re.findall(r"\d+", self._info.get("langgraph_py_version") or "")[:3]))

    def forget_info(self) -> None:
        """The server may have been upgraded since it was asked."""
        vars(self).pop("_info", None)

    @cached_property
    def _info(self) -> Json:
        with self._as_outage():
            return dict(self._read(self._sdk.http.get, "/info"))

    def search(
        self, by: Literal["updated_at", "created_at", "thread_id"], limit: int, offset: int = 0, **filters: Any
    ) -> list[Json]:
        """Threads without their states, from the greatest `by` down."""
        with self._as_outage():
            options = {"sort_by": by, "sort_order": "desc", "select": None if self.is_aegra else _ROW, **filters}
            return list(self._read(self._sdk.threads.search, limit=limit, offset=offset, **options))

    def thread(self, thread_id: str) -> Json | None:
        with suppress(Rejected):
            return dict(self._read(self._sdk.threads.get, thread_id))
        # A gateway that has lost its server also says 404, and that must not make every thread look deleted.
        self.search("updated_at", 1)
        return None

    def state(self, thread_id: str, checkpoint: Json | None = None) -> Json:
        """The state with those of its subgraphs. At a checkpoint, it is as it was before any task had written."""
        place = checkpoint and {key: checkpoint[key] for key in ("checkpoint_ns", "checkpoint_id")}
        return dict(self._read(self._sdk.threads.get_state, thread_id, place, subgraphs=True))

    def history(self, thread_id: str, ns: str, page: int = PAGE) -> Iterator[Json]:
        """The states of one namespace, newest first."""
        before = None
        while True:
            options = {"limit": page, "before": before, "checkpoint": {"checkpoint_ns": ns}}
            yield from (states := self._read(self._sdk.threads.get_history, thread_id, **options))
            # A server that limits the size of a page gives short ones that are not the last.
            if not states or (len(states) < page and not states[-1].get("parent_checkpoint")):
                return
            before = {"configurable": {"checkpoint_id": states[-1]["checkpoint"]["checkpoint_id"]}}

    def head(self, thread_id: str, ns: str) -> Json | None:
        """The latest state of a namespace, without those of its subgraphs."""
        with suppress(Rejected, Broken):
            return next(self.history(thread_id, ns, 1), None)
        return None

    def runs(self, thread_id: str) -> list[Json]:
        try:
            return self._all(self._sdk.runs.list, thread_id)
        except Broken:
            if not self.is_aegra:
                raise
        # Aegra fails on any list that holds a run whose result is not an object, as an entrypoint's may be.
        unfinished = ("pending", "running", "interrupted", "error", "timeout")
        found = [run for status in unfinished for run in self._all(self._sdk.runs.list, thread_id, status=status)]
        with suppress(Broken):
            found += self._all(self._sdk.runs.list, thread_id, status="success")
        return found

    def run(self, run: Json) -> Json:
        """The run as it is now."""
        try:
            return dict(self._read(self._sdk.runs.get, run["thread_id"], run["run_id"]))
        except Broken:
            # This is the same fault of Aegra's as in `runs`.
            if self.is_aegra and (row := self.thread(run["thread_id"])) and row["status"] == "idle":
                return run | {"status": "success", "updated_at": row["updated_at"]}
            raise

    def assistants(self) -> list[Json]:
        return self._all(self._sdk.assistants.search)

    def drawing(self, assistant_id: str, *, xray: bool) -> Json:
        return dict(self._read(self._sdk.assistants.get_graph, assistant_id, xray=xray))

    def schemas(self, assistant_id: str) -> Json:
        return dict(self._read(self._sdk.assistants.get_schemas, assistant_id))

    def subgraph_schemas(self, assistant_id: str) -> Json:
        """By path, as `outer|inner`."""
        return dict(self._read(self._sdk.assistants.get_subgraphs, assistant_id, recurse=True))

    def create_thread(self, thread_id: str, metadata: Json) -> None:
        self._read(self._sdk.threads.create, thread_id=thread_id, metadata=metadata, if_exists="do_nothing")

    def create_run(self, thread_id: str, request: Mapping[str, Any]) -> Json:
        """Sends it once. After `Unavailable`, the server may or may not have the run."""
        with self._errors():
            return dict(self._sdk.runs.create(thread_id, **request))

    def _all(self, call: Callable[..., Any], *arguments: Any, **filters: Any) -> list[Json]:
        found: list[Json] = []
        for offset in count(0, PAGE):
            found += (page := self._read(call, *arguments, limit=PAGE, offset=offset, **filters))
            if len(page) < PAGE:
                break
        return found

    def _read(self, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """For a request that is safe to repeat. It is, once, if the server had closed the kept connection."""
        with self._errors():
            with suppress(httpx.ReadError, httpx.RemoteProtocolError):
                return self._without_headers(call(*arguments, **options))
            return self._without_headers(call(*arguments, **options))

    def _without_headers(self, given: Any) -> Any:
        """With `configurable_headers`, a server copies a request's headers into the run's config and checkpoints."""
        if self._copyable and isinstance(given, list):
            return [self._without_headers(item) for item in given]
        if self._copyable and isinstance(given, dict):
            copied = {name for name, value in self._copyable.items() if given.get(name) == value}
            self.copied_headers |= copied
            return {key: self._without_headers(item) for key, item in given.items() if key not in copied}
        return given

    @contextmanager
    def _errors(self) -> Iterator[None]:
        server = f"The server at {self.url}"
        try:
            yield
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            # Where the SDK finds no message in the body, it gives only the status.
            message = error.response.text if str(error).startswith(str(status)) else str(error)
            said = cut(" ".join(self.without_secrets(f"{status} {message}").split()), MESSAGE_LIMIT)
            if status in (401, 403):
                raise Forbidden(f"{server} refuses the desk ({said}). Check server.headers") from None
            if status in (400, 404, 405, 413, 422):
                raise Rejected(f"{server} turned the request down ({said})") from None
            raise (Broken if status == 500 else Unavailable)(f"{server} failed ({said})") from None
        except httpx.TimeoutException:
            raise Unavailable(f"{server} did not answer within {self.timeout.total_seconds():g} s") from None
        except httpx.HTTPError as error:
            why = self.without_secrets(str(error)) or type(error).__name__
            raise Unavailable(f"{server} cannot be reached: {why}") from None
        except ValueError:
            raise Unavailable(f"{server} did not answer with JSON. Check server.url") from None

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        """For a request that every server takes."""
        try:
            yield
        except Rejected as error:
            raise Unavailable(f"{error}. Check that server.url is that of an Agent Server or Aegra") from None

    def _refuse_redirect(self, response: httpx.Response) -> None:
        if response.is_redirect:
            raise Unavailable(
                f"The server at {self.url} redirects, and the desk's headers go nowhere else. Check server.url"
            )

"""A run as either server lists it: how it ended, what it was given, and whether the desk sent it. Pure."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pausedesk.connections.server.client import Json
from pausedesk.guard.orders import ORDER, Order
from pausedesk.langgraph_internals import STRICT_RESUME

# The desk signs each of its runs under this key of its metadata and of its config's. Aegra lists only the second,
# and a hosted server may keep only the first.
SIGNATURE = "pausedesk_run"
# What the Agent Server adds to a run's config by itself.
_SERVER_KEYS = {"run_id", "thread_id", "graph_id", "assistant_id", "cron_id", "created_by", "run_attempt", SIGNATURE}
_SERVER_PREFIXES = ("__", "langgraph_", "langsmith", "checkpoint_")
_ONE_RUN: Json = {"multitask_strategy": "reject", "if_not_exists": "reject", "strict_resume": True}


@dataclass(frozen=True)
class ServerRun:
    listed: Json

    @property
    def id(self) -> str:
        return str(self.listed["run_id"])

    @property
    def status(self) -> str:
        return str(self.listed["status"])

    @property
    def began(self) -> datetime:
        return datetime.fromisoformat(self.listed["created_at"])

    @property
    def ended(self) -> datetime:
        return datetime.fromisoformat(self.listed["updated_at"])

    @property
    def is_active(self) -> bool:
        return self.status in ("pending", "running")

    @property
    def questions(self) -> list[Json]:
        """Those that Aegra keeps of a run that paused. They can be fewer than wait."""
        return list((self.listed.get("output") or {}).get("__interrupt__") or ())

    @property
    def went_well(self) -> bool:
        """It went on until the graph paused or ended. Both servers call a cancelled run `interrupted`."""
        return self.status == "success" or (self.status == "interrupted" and bool(self.listed.get("output")))

    @property
    def has_input(self) -> bool:
        return self._given.get("input") is not None

    @property
    def has_answers(self) -> bool:
        """It was sent with a `command`. A server does not always list that."""
        return bool(self.signature) and not (self.signature.get("asks") or self.signature.get("order"))

    @property
    def signature(self) -> Json:
        """Empty for another program's run."""
        places = (self._config.get("metadata"), self.listed.get("metadata"))
        found: Any = next((each[SIGNATURE] for each in places if each and SIGNATURE in each), {})
        return dict(json.loads(found) if isinstance(found, str) else found)

    @property
    def keys(self) -> Json:
        """The application's own keys, among which are the thread's owner and team."""
        return _own(self._config.get("metadata")) | _own(self._config.get("configurable")) | self._context

    def settings(self) -> Json:
        """The part of a request that makes the next run the same as this one. A resume inherits none of it."""
        config = {key: self._config[key] for key in ("tags", "recursion_limit") if self._config.get(key)}
        config |= {key: _own(self._config.get(key)) for key in ("metadata", "configurable")}
        request = {key: self._given.get(key) for key in ("interrupt_before", "interrupt_after", "durability")}
        request |= {"assistant_id": self.listed["assistant_id"], "config": config}
        if self._is_aegras:
            return request | {"context": self._context}
        # The Agent Server takes only one of the two. From `configurable` it makes both, while from a context it drops
        # the keys that the graph's context schema lacks.
        config["configurable"] |= self._context
        return request

    def crossed(self, runs: Sequence["ServerRun"]) -> bool:
        """Whether another run got in between the desk's last look and this run of its own, or ran beside it."""
        seen = next((run.began for run in runs if run.id == self.signature.get("after")), None)
        # Only Aegra runs two at once.
        until = self.ended if self._is_aegras else self.began
        return any(run.id != self.id and (seen is None or seen < run.began) and run.began < until for run in runs)

    @property
    def _is_aegras(self) -> bool:
        return "kwargs" not in self.listed

    @property
    def _given(self) -> Json:
        return self.listed if self._is_aegras else dict(self.listed["kwargs"])

    @property
    def _config(self) -> Json:
        return dict(self._given.get("config") or {})

    @property
    def _context(self) -> Json:
        return dict(self._given.get("context") or {})


def oldest_first(listed: Sequence[Json]) -> list[ServerRun]:
    return sorted({run["run_id"]: ServerRun(run) for run in listed}.values(), key=lambda run: run.began)


def signed(
    settings: Json, marks: Collection[str], after: Sequence[ServerRun], asks: Collection[str], order: Order | None
) -> Json:
    """A whole request.

    Its signature names the work that it carries, that for which it only has the nodes ask again, and the latest run
    that the desk had seen.
    """
    config = settings.get("config", {})
    signature = {"work": list(marks), "asks": list(asks), "after": after[-1].id if after else None}
    text = {SIGNATURE: json.dumps(signature | {"order": order and {"id": order["id"], "head": order["head"]}})}
    request = settings | _ONE_RUN | {"config": config | {"metadata": config.get("metadata", {}) | text}}
    # On Aegra the run's `checkpoint` is required, and one that names no checkpoint id replays nothing. Both servers
    # pass its keys on to LangGraph, whose strict mode then refuses an answer to a question that no longer waits.
    return request | {"metadata": text, "checkpoint": STRICT_RESUME | ({ORDER: order} if order else {})}


def carrying(runs: Sequence[ServerRun], marks: Collection[str], key: str = "work") -> ServerRun | None:
    """The desk's latest run that carried any of this work or, with the key "asks", that had its nodes ask again."""
    return next((run for run in reversed(runs) if any(mark in marks for mark in run.signature.get(key, ()))), None)


def keys_of(runs: Sequence[ServerRun]) -> Json:
    """New input can change a thread's keys. A resume cannot, since the server names whoever sent it as the user."""
    keys: Json = {}
    for run in runs:
        keys = keys | run.keys if run.has_input else run.keys | keys
    return keys


def _own(keys: dict[str, Any] | None) -> Json:
    return {k: v for k, v in (keys or {}).items() if k not in _SERVER_KEYS and not k.startswith(_SERVER_PREFIXES)}

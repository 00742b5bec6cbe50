"""Reads only the end of a long thread from LangGraph's own savers, and decodes only what the desk lacks.

Each checkpoint holds the whole state, so listing a chat costs the square of its length.
"""

import copy
from contextlib import suppress
from typing import Any

from pausedesk_client._calls import Flow, Read
from pausedesk_client._guard.values import hash_of, plain

# These list a thread's checkpoints newest first, whatever their namespace.
IN_ORDER = tuple(f"langgraph.checkpoint.{name}." for name in ("sqlite", "postgres", "mongodb", "mysql"))
IN_MEMORY = "langgraph.checkpoint.memory."
FIRST_LIMIT, LARGEST_BYTES = 4, 4096


class _Skimmer:
    """A serializer that gives an empty checkpoint in place of anything large. A write that this hides seems changed."""

    def __init__(self, serde: Any) -> None:
        self._serde = serde

    def __getattr__(self, name: str) -> Any:
        return getattr(self._serde, name)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if len(data[1] or b"") <= LARGEST_BYTES:
            return self._serde.loads_typed(data)
        return {"v": 4, "channel_values": {}, "channel_versions": {}, "versions_seen": {}}


def latest(saver: Any, thread_id: str, position: dict[str, Any], *, in_memory: bool) -> Flow[list[Any] | None]:
    """The checkpoints from the position's `since` on. Those that the desk has as they are may be hollow.

    None if the saver lacks the desk's head, or has dropped a checkpoint meanwhile.
    """
    skimming, since, found = copy.copy(saver), position["since"], []
    skimming.serde = _Skimmer(saver.serde)
    for each in (yield from _newest(skimming, thread_id, since, in_memory=in_memory)):
        if each is None or (key := _id(each)) < since:
            continue
        if position["known"].get(key) == hash_of(plain(write[:3]) for write in each.pending_writes or ()):
            found.append(each._replace(checkpoint={**each.checkpoint, "id": key}))
        elif (whole := (yield Read(saver, "get_tuple", each.config))) and _id(whole) == key:
            found.append(whole)
        else:
            return None
    return found if position["heads"].get("") in map(_id, found) else None


def _newest(saver: Any, thread_id: str, since: str, *, in_memory: bool) -> Flow[list[Any]]:
    keys: list[tuple[str, str]] | None = None
    if in_memory:
        # That saver lists one namespace after another, so no limit cuts off just the old ones.
        spaces = list(saver.storage.get(thread_id, {}).items())
        keys = [(ns, key) for ns, checkpoints in spaces for key in list(checkpoints) if key >= since]
    elif type(saver).__module__.startswith("langgraph.checkpoint.sqlite"):
        with suppress(NotImplementedError):
            keys = yield Read(_SqliteKeys(saver), "list", {"thread_id": thread_id, "since": since})
    found, limit = [], FIRST_LIMIT
    for ns, key in keys or ():
        place = {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": key}
        found.append((yield Read(saver, "get_tuple", {"configurable": place})))
    while keys is None:
        found = yield Read(saver, "list", {"configurable": {"thread_id": thread_id}}, {"limit": limit})
        if len(found) < limit or _id(found[-1]) <= since:
            break
        limit *= 4
    return found


class _SqliteKeys:
    """That saver's own listing sorts all of a thread's rows, states included, whatever the limit."""

    _QUERY = (
        "SELECT checkpoint_ns, checkpoint_id FROM checkpoints WHERE thread_id = :thread_id AND checkpoint_id >= :since"
    )

    def __init__(self, saver: Any) -> None:
        self._saver = saver

    def list(self, arguments: dict[str, str]) -> Any:
        if not hasattr(self._saver, "cursor"):
            raise NotImplementedError
        with self._saver.cursor(transaction=False) as cursor:
            return cursor.execute(self._QUERY, arguments).fetchall()

    async def alist(self, arguments: dict[str, str]) -> Any:
        if hasattr(self._saver, "cursor"):
            raise NotImplementedError
        await self._saver.setup()
        async with self._saver.lock:
            return await self._saver.conn.execute_fetchall(self._QUERY, arguments)


def _id(saved: Any) -> str:
    return str(saved.config["configurable"]["checkpoint_id"])

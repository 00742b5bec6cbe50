"""Turns a saver's checkpoints into reports, as plain JSON, so that the desk needs none of the application's classes."""

import json
from collections.abc import Iterator
from typing import Any

from pausedesk_client._calls import DeskError
from pausedesk_client._guard.values import hash_of, plain
from pausedesk_client._savers import namespace, parent_id

# The desk's limit on one report, less room for what surrounds the checkpoints and the base.
MAX_BYTES = 16 * 2**20 - 2**18

Entry = dict[str, Any]


def batches(saved: list[Any], position: dict[str, Any]) -> Iterator[list[Entry]]:
    """What the desk lacks, oldest first, in as few reports as its limit allows. There is always at least one."""
    batch: list[Entry] = []
    room = MAX_BYTES
    for group in _groups(saved, position["since"], position["known"]):
        if (size := len(json.dumps(group))) > MAX_BYTES:
            raise DeskError("too_large", f"One checkpoint is {size:,} bytes as JSON, and the limit is {MAX_BYTES:,}")
        if size > room:
            yield batch
            batch, room = [], MAX_BYTES
        batch, room = batch + group, room - size
    yield batch


def base(saved: list[Any], position: dict[str, Any]) -> Entry | None:
    """What shows the desk that its thread is this one: its own head, or else the oldest that the saver has kept."""
    roots = {each.checkpoint["id"]: each for each in saved if not namespace(each)}
    if not (each := roots.get(position["heads"].get("")) or roots.get(min(roots, default=None))):
        return None
    versions = {key: each.checkpoint[key] for key in ("channel_versions", "versions_seen")}
    metadata = {key: each.metadata.get(key) for key in ("step", "graph_id")}
    content = {"checkpoint": versions | {"channel_values": {}}, "metadata": metadata}
    return {"id": each.checkpoint["id"], "parent_id": parent_id(each), **plain(content)}


def _groups(saved: list[Any], since: str, known: dict[str, str]) -> Iterator[list[Entry]]:
    """Each group must go into one report. The open questions come last and together, so that none is seen in part."""
    saved = sorted((each for each in saved if each.checkpoint["id"] >= since), key=lambda each: each.checkpoint["id"])
    heads = {namespace(each): each.checkpoint["id"] for each in saved}
    last = []
    for each in saved:
        entry = {"ns": namespace(each), "id": each.checkpoint["id"]}
        writes = [plain(write[:3]) for write in each.pending_writes or ()]
        is_open = heads[entry["ns"]] == entry["id"] >= heads.get("", "")
        is_new = bool(writes) and known.get(entry["id"]) != hash_of(writes)
        if entry["id"] not in known:
            parent = parent_id(each)
            content = {"parent_id": parent, "checkpoint": plain(each.checkpoint), "metadata": plain(each.metadata)}
            yield [entry | content | {"writes": [] if is_open else writes}]
        elif is_new and not is_open:
            yield [entry | {"writes": writes}]
        if is_new and is_open:
            last.append(entry | {"writes": writes})
    yield last

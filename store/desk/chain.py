"""How the audit trail's entries are hashed. People keep these hashes for years, so never change how one is made.

An entry's *content* is its owner and its detail. It lies apart, with a salt, and the chain covers only its digest. What
is `kept` of the detail after an erasure is chained as it is, so that an erasure cannot change a verdict.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pausedesk.models.data import ERASED, canonical
from pausedesk.store.desk.columns import EPOCH, MICROSECOND

Entry = Mapping[str, Any]
"""The columns of both tables, with `at` as it is stored."""

GENESIS = "0" * 64
ERASURE = "erased"
"""The action of an entry that has no content, and lists the `entries` whose content it has removed."""
ITS_OWNER = ""
"""Stands for the actor of an owner's own launch or comment, since that name has to go with the content."""
# The keys of a detail that hold no word of a graph, a customer or a reviewer.
_KEPT = {
    *("verdict", "voided", "lapsed", "forced", "decision", "decided_by", "policy", "rule", "then", "to", "until"),
    *("holder", "node", "open", "cause", "may_have_acted", "thread", "failed", "graph", "tried", "from", "channel"),
    *("by", "entries", "request_id", "payment_id", "amount", "before", "currency", "provider", "provider_id"),
}
_CHAINED = ("seq", "at", "actor", "action", "store", "thread_id", "pause_id", "team", "kept", "digest", "first_hash")


@dataclass(frozen=True, kw_only=True)
class Verification:
    entries: int
    head: str
    problem: str | None = None
    erased: int = 0
    unproven: int = 0
    """A head from before entries could be erased says nothing of the entries up to this one."""

    @property
    def summary(self) -> str:
        if self.problem:
            return f"The audit trail is not intact: {self.problem}. Entries that check out: {self.entries:,}."
        erased = f" Erased: {self.erased:,}." if self.erased else ""
        doubt = (
            " The given head is from an earlier release, whose hashes cover the content itself. Since entry "
            f"{self.unproven:,} is erased, it no longer proves entries 1 to {self.unproven:,}. Keep the new head."
        )
        return f"The audit trail is intact. Entries: {self.entries:,}.{erased}{doubt * bool(self.unproven)}"


def without_requesters(policy: Mapping[str, Any]) -> dict[str, Any]:
    """A decision's terms, but for the names of those who asked."""
    return {**policy, "barred": [ERASED] if policy.get("barred") else []}


def split(entry: Entry, detail: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the columns that let an entry's content be erased."""
    is_erasable = entry["thread_id"] or "payment_id" in detail or entry["action"] in (ERASURE, "refused")
    kept: dict[str, Any] = {key: value if key in _KEPT or not value else ERASED for key, value in detail.items()}
    if isinstance(kept.get("policy"), dict):
        kept["policy"] = without_requesters(kept["policy"])
    act = detail.get("tried") if entry["action"] == "refused" else entry["action"]
    is_owners = act in ("launch", "rerun", "comment") and entry["actor"] == entry["owner"]
    salted = {**entry, "salt": secrets.token_hex(16), "kept": canonical(kept if is_erasable else {})}
    return salted | {"actor": ITS_OWNER if is_owners else entry["actor"], "digest": content_digest(salted)}


def content_digest(entry: Entry) -> str:
    return _hash([entry["salt"], entry["owner"], entry["detail"]])


def chain_hash(previous: str, entry: Entry) -> str:
    return _hash([previous, *(entry[key] for key in _CHAINED)])


def has_first_hash(previous: str | None, entry: Entry) -> bool:
    """Whether an entry of an earlier release fits the hash that it had there."""
    texts = [entry[key] for key in ("action", "store", "thread_id", "pause_id", "owner", "team", "detail")]
    try:
        at = (EPOCH + entry["at"] * MICROSECOND).isoformat(timespec="microseconds")
    except (TypeError, OverflowError):
        return False
    return bool(entry["first_hash"] == _hash([previous, entry["seq"], at, entry["actor"] or entry["owner"], *texts]))


def verify(entries: Iterable[Entry], known_head: str | None) -> Verification:
    """With a head that was kept elsewhere, also require it to be part of the chain."""
    head, first_head, found = GENESIS, GENESIS, known_head in (None, GENESIS)
    erased = last_erased = unproven = 0
    # By number, whether an entry has lost its content to no erasure so far.
    lost = bytearray()
    for entry in entries:
        seq, has_content = entry["seq"], entry["salt"] is not None
        if seq > len(lost) + 1:
            return Verification(entries=len(lost), head=head, problem=f"entry {len(lost) + 1} was removed")
        if not _follows(head, first_head, entry) or seq != len(lost) + 1:
            return Verification(entries=len(lost), head=head, problem=f"entry {seq} was edited or moved")
        lost.append(not has_content and entry["action"] != ERASURE)
        if lost[-1]:
            erased, last_erased = erased + 1, seq
        for number in json.loads(entry["kept"]).get("entries", ()) if entry["action"] == ERASURE else ():
            lost[number - 1] = False
        head, first_head = entry["hash"], entry["first_hash"]
        if not found and known_head in (head, first_head):
            found, unproven = True, last_erased if known_head == first_head else 0
    if (before := lost.find(True)) >= 0:
        problem = f"the content of entry {before + 1} is missing, and no erasure accounts for it"
        return Verification(entries=before, head=head, problem=problem)
    cut_off = None if found else "the given head is not in the chain: its end was cut off or it was rewritten"
    return Verification(entries=len(lost), head=head, problem=cut_off, erased=erased, unproven=unproven)


def _follows(previous: str, first_previous: str | None, entry: Entry) -> bool:
    if not entry["digest"] or entry["hash"] != chain_hash(previous, entry):
        return False
    if entry["salt"] is None:
        return True
    return entry["digest"] == content_digest(entry) and (
        not entry["first_hash"] or has_first_hash(first_previous, entry)
    )


def _hash(values: list[Any]) -> str:
    # SQLite lets a damaged row hold bytes in any column.
    return hashlib.sha256(json.dumps(values, separators=(",", ":"), default=repr).encode()).hexdigest()

"""The index's rows: what lists show of a thread or a pause, masked and cut short."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pausedesk.formats import TITLE_LIMIT, Approval, format_of
from pausedesk.models import ids
from pausedesk.models.data import DISPLAY_LIMIT, as_text, cut, storable
from pausedesk.models.decisions import Vote
from pausedesk.models.inbox import RISK_LEVELS
from pausedesk.models.money import to_major
from pausedesk.models.search import folded
from pausedesk.models.threads import Pause, Thread
from pausedesk.plugin import Rulebook
from pausedesk.store.cipher import OVERHEAD
from pausedesk.store.desk.listing import NEVER, amount_columns

_DATA_URL = re.compile(r"data:\w+/")
_USER = ("human", "user")
SEARCH_LIMIT = 400
# A chat is found by its user's latest messages, up to this many characters.
CHAT_LIMIT = 100_000
# A pause's search text shares an index with its owner and team, and PostgreSQL limits an entry to 2,704 bytes. It must
# fit when it is encrypted too.
SEARCH_BYTES, ENTRY_BYTES = 1200, 2500


def thread_row(thread: Thread) -> dict[str, Any]:
    values = thread.shown({key: _listed_part(value) for key, value in thread.values.items()})
    texts, said = [text for text in _texts(values) if not _DATA_URL.match(text)], list(_user_messages(values))
    outcome = values.get("final_summary") if thread.status == "done" else None
    told = outcome if outcome and type(outcome) is str else max(texts, key=len, default="")
    summary = storable((said[-1] if said else told)[:TITLE_LIMIT])
    search = folded(storable(f"{thread.id} {' '.join(texts)[:SEARCH_LIMIT]} {' '.join(said)[-CHAT_LIMIT:]}"))
    latest = max([thread.head, *(pause.checkpoint_id for pause in thread.pauses)])
    return {
        "thread_id": thread.id,
        "status": thread.status,
        "summary": summary,
        "search": search,
        "graph": thread.graph,
        "owner": thread.owner,
        "team": thread.team,
        "bookmark": thread.bookmark,
        "created_at": ids.made_at(thread.first),
        "updated_at": ids.made_at(latest),
    }


def pause_row(
    thread: Thread, pause: Pause, rulebook: Rulebook, votes: Sequence[Vote], *, decided: bool
) -> dict[str, Any]:
    requirement = rulebook.requirement(thread, format_of(pause))
    shown, lapsed = thread.shown(pause.without_state), rulebook.lapsed(votes, pause, requirement)
    head = rulebook.headline(thread, shown, [vote for vote in votes if vote not in lapsed])
    question, text = format_of(shown), as_text(shown.value)
    asked = head.lowered_from or head.amount
    amount = str(to_major(asked, head.currency)) if asked and head.currency else ""
    words = [
        thread.id,
        head.title,
        head.customer,
        shown.error,
        amount,
        "/".join(pause.path),
        thread.graph,
        *rulebook.keywords(thread, question),
    ]
    # Apart from its title, an approval request is mostly keys that every other one has too.
    words += [] if shown.value is None or isinstance(question, Approval) else [text]
    search = folded(storable(" ".join(word[:TITLE_LIMIT] for word in dict.fromkeys(words) if word)))
    room = min(SEARCH_BYTES, (ENTRY_BYTES - len(f"{thread.owner}{thread.team}".encode())) * 3 // 4 - OVERHEAD)
    asks = pause.kind in ("question", "breakpoint")
    row = {
        "id": pause.id,
        "thread_id": thread.id,
        "lane": "decided" if decided else "waiting" if asks else "trouble",
        "kind": pause.kind,
        "status": pause.status,
        "checkpoint_ns": pause.checkpoint_ns,
        "checkpoint_id": pause.checkpoint_id,
        "interrupt_id": pause.interrupt_id,
        "path": pause.path,
        "value": shown.value if len(text) <= DISPLAY_LIMIT else cut(text, DISPLAY_LIMIT),
        "value_cut": len(text) > DISPLAY_LIMIT,
        "graph": thread.graph,
        "owner": thread.owner,
        "team": thread.team,
        "title": head.title,
        "customer": head.customer,
        **amount_columns(head.amount, head.currency),
        "currency": head.currency,
        "risk": RISK_LEVELS.index(head.risk),
        "needed": requirement.approvers,
        "roles": "".join(f"\n{role}\n" for role in requirement.roles),
        "escalate_to": requirement.escalate_to,
        "automatic": not (requirement.reviews or pause.obstacle),
        "lapsed_votes": len(lapsed),
        "since": pause.since,
        "due_at": (requirement.due_at(pause) if asks else None) or NEVER,
        "search": search.encode()[:room].decode(errors="ignore"),
    }
    if why := thread.neglected.get(pause.id):
        # Work is left and there is nothing to answer, as in a thread that has stopped.
        title = cut(f"{why}: {head.title}", TITLE_LIMIT)
        row |= {"lane": "trouble", "kind": "stuck", "status": "stopped", "title": title, "needed": len(votes)}
    return row


def _listed_part(value: Any) -> Any:
    """Of a conversation, a row needs only the first message and the user's. Masking the rest would take long."""
    if type(value) is not list:
        return value
    needed = ("role", "type", "content")
    return [
        {key: item[key] for key in needed if key in item} if type(item) is dict else item
        for at, item in enumerate(value)
        if not (at and type(item) is dict) or (item.get("role") or item.get("type")) in _USER
    ]


def _texts(values: dict[str, Any]) -> Iterator[str]:
    """A state's own texts, and what opened its conversation."""
    for value in values.values():
        if type(value) is list and value and type(value[0]) is dict:
            value = value[0].get("content")
        if type(value) is str:
            yield value[:SEARCH_LIMIT]
        elif type(value) is dict:
            yield from (item[:SEARCH_LIMIT] for item in value.values() if type(item) is str)


def _user_messages(values: dict[str, Any]) -> Iterator[str]:
    """What the user said in a conversation, in LangChain's or OpenAI's shape or as pairs, oldest first."""
    for message in (item for value in values.values() if type(value) is list for item in value):
        if type(message) is dict:
            message = message.get("role") or message.get("type"), message.get("content")
        if type(message) in (list, tuple) and len(message) == 2 and message[0] in _USER:
            blocks = message[1] if type(message[1]) is list else [message[1]]
            parts = (block.get("text") if type(block) is dict else block for block in blocks)
            if text := " ".join(part for part in parts if type(part) is str).strip():
                yield text

"""An audit entry in one line of words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pausedesk.errors import BadInput
from pausedesk.formats.tools import edits_in_words
from pausedesk.models.data import ERASED, as_text, cut
from pausedesk.models.decisions import PAST_TENSE, AuditEntry
from pausedesk.models.money import show

Describer = Callable[[AuditEntry], str | None]
"""Puts a plug-in's own entries in words, and gives None for any other."""


def describe(entry: AuditEntry, describers: Sequence[Describer]) -> str:
    if entry.erased:
        return _joined(describe(_what_is_left(entry), describers).removesuffix("."), "Its content is erased")
    try:
        words = _words(entry.action, entry.detail) or next(filter(None, (each(entry) for each in describers)), None)
        words = words and f"In {entry.detail.get('channel')}: " * ("channel" in entry.detail) + words
    except (LookupError, TypeError, AttributeError, ArithmeticError, BadInput):
        # Masking can put text where a sentence expects a number or a table.
        words = None
    listed = (f"{key}: {as_text(value)}" for key, value in entry.detail.items() if value not in (None, "", [], {}))
    return cut(words or "; ".join(listed), 500)


def _what_is_left(entry: AuditEntry) -> AuditEntry:
    detail = {key: None if value == ERASED else value for key, value in entry.detail.items()}
    # Without its text, only this says that the run did not end well.
    detail |= {"detail": "The error is not kept"} if entry.action == "applied" and entry.detail.get("detail") else {}
    return replace(entry, erased=False, detail=detail)


def _words(action: str, detail: dict[str, Any]) -> str | None:
    match action:
        case "vote":
            voided = detail["voided"] and f"This voids the vote of {' and '.join(detail['voided'])}"
            forced = "The voter overrode the warning that the thread may be running" if detail.get("forced") else None
            voted = f"Voted to {detail['verdict'].replace('_', ' ')}{_amount(detail)}"
            return _joined(voted, edits_in_words(detail.get("edits")), detail["reason"], voided, forced)
        case "decision":
            under = ", ".join(detail["policy"]["sources"])
            decided = f"{PAST_TENSE[detail['verdict']].capitalize()} by {' and '.join(detail['decided_by'])}"
            return _joined(f"{decided}, under “{under}”" if under else decided, edits_in_words(detail.get("edits")))
        case "applied" if detail.get("cause") == "unconfirmed":
            return _joined("The node went on, though the store cannot confirm with which answer", detail["detail"])
        case "applied":
            went = "the run then failed" if detail["detail"] else f"the thread is {detail['thread']}"
            return _joined(f"The decision was carried out, and {went}", detail["detail"])
        case "failed" if detail.get("may_have_acted"):
            return _joined("The decision did not end well, and its node may have acted", detail["detail"])
        case "stale" | "failed":
            return _joined("The decision was not carried out", detail["detail"])
        case "deadline passed":
            escalated = f"escalated to {detail['to']}" if detail.get("to") else "marked as overdue"
            return f"Nobody decided in time, so it was {'rejected' if detail['then'] == 'rejected' else escalated}"
        case "rule suspended":
            return f"The rule “{detail['rule']}” is suspended, since a pause that it approves was {detail['because']}"
        case "rule lifted":
            return f"The rule “{detail['rule']}” approves again"
        case "settings changed":
            was, new = detail["before"], detail["after"]
            return "; ".join(f"Changed {key}: {', '.join(_differences(was[key], new[key]))}" for key in new)
        case "store moved":
            return f"The store that was at {detail['from']} is now at {detail['to']}"
        case "store taken over":
            return _joined("This desk took the store over", detail["from"])
        case "sessions ended":
            return f"Sessions of {detail['person']} that were ended: {detail['sessions']}"
        case "name untied":
            return f"{detail['person']} no longer belongs to {detail['subject']} of {detail['issuer']}"
        case "taken":
            return "Took the decision, to carry it out"
        case "outcome":
            return f"Said that its run {'failed' if detail['failed'] else 'is over'}"
        case "cancelled":
            return "Withdrew the request before anyone had decided"
        case "expired":
            return "Nobody decided within the time that the agent gave"
        case "taker silent":
            return "The application has not said what came of the decision that it took"
        case "ready":
            return "The decision waits no longer, and can be taken"
        case "given back":
            return _joined("Gave the decision back, since its run did not start", detail["detail"])
        case "breakpoint":
            return f"Said that a breakpoint holds {detail['node']}"
        case "forgotten":
            return _joined(
                "Had the desk drop the thread", detail["open"] and f"It stood at {', '.join(detail['open'])}"
            )
        case "erased":
            whose = {"thread": "by its id", "retention": "since it was past its time"}.get(detail["by"])
            why = whose or f"with all that is kept of its {detail['by']}"
            return f"Erased {why}. Entries that lost their content: {len(detail['entries']):,}"
        case "person invited":
            return (
                f"Invited {detail['person']}: {', '.join([*detail['roles'], *detail['teams']]) or 'as in the settings'}"
            )
        case "person removed":
            return f"Removed {detail['person']}"
        case "invitation used":
            return "Signed in with their link"
        case "launch":
            return f"Started the graph {detail['graph']}"
        case "rerun":
            edited = f", with {', '.join(detail['update'])} edited" if detail["update"] else ""
            return f"Re-ran the thread {detail['from']} from its checkpoint {detail['checkpoint_id'] or ERASED}{edited}"
        case "comment":
            return detail["text"] and as_text(detail["text"])
        case "refused":
            return _joined(f"Tried to {detail['tried']}", detail["because"])
    return None


def _differences(was: Any, new: Any) -> Iterator[str]:
    """The names of what differs between two values of a setting."""
    if isinstance(new, dict):
        for key in (key for key in was | new if was.get(key) != new.get(key)):
            yield from _differences(was[key], new[key]) if "tiers" in new and key != "claims_last" else [key]
    else:
        changed = (each for each in (*was, *new) if (each in was) != (each in new))
        yield from dict.fromkeys(each["name"] if isinstance(each, dict) else each for each in changed)


def _amount(vote: dict[str, Any]) -> str:
    answer, question = vote["answer"], vote["shown"] and vote["shown"]["value"]
    is_money = isinstance(question, dict) and question.get("type") == "pausedesk.approval" and answer["amount"]
    return f" {show(answer['amount'], question['currency'])}" if is_money else ""


def _joined(*sentences: str | None) -> str:
    return ". ".join(filter(None, sentences))

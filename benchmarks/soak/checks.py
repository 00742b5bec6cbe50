"""What must hold after a soak. The witnesses are the reviewers' own notes and the provider's own records."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from benchmarks.soak.actors import World
from benchmarks.soak.interviews import QUESTIONS
from benchmarks.soak.providers import Provider
from pausedesk.errors import NotFound
from pausedesk.models.decisions import Decision
from pausedesk.models.threads import Thread
from pausedesk.rules.access import OPERATOR
from pausedesk.store.desk import tables
from tests.support.desks import Desk
from tests.support.records import records

AUTOMATIC = 25_00
KILLED = ("crashed", "timed_out")
LOST = "no decision lost"
ASTRAY = "none applied to another question"
TWICE = "nothing paid twice"
UNAPPROVED = "nothing rejected or undecided yet paid"
LEDGER = "the ledger equals the provider's records"
INDEX = "the index equals a rebuilt one"
AUDIT = "the audit chain verifies"
CRASH = "no unexpected error"
CHECKS = (LOST, ASTRAY, TWICE, UNAPPROVED, LEDGER, INDEX, AUDIT, CRASH)

Breach = tuple[str, str]
"""The check, and the case that fails it."""


def breaches(
    world: World, provider: Provider, desk: Desk, refunds: dict[str, int | None], interviews: list[str]
) -> Iterator[Breach]:
    """`refunds` has what each asked for, or None for one that was kept from the reviewers."""
    votes, paid = defaultdict(list), defaultdict(list)
    for vote in world.votes():
        votes[vote["thread"]].append(vote)
    for name, amount in provider.payouts():
        paid[name].append(amount)
    for name in (*refunds, *interviews):
        decisions = [each for each in records(desk).decisions.of_thread(name) if each.verdict != "continue"]
        winners = _winners(decisions, votes[name])
        yield from _decisions(name, decisions, winners, votes[name])
        # The thread must show the answers of these decisions, and of no other.
        winners = [vote for decision, vote in zip(decisions, winners, strict=True) if not reopened(decision)]
        if name in refunds:
            yield from _refund(provider, desk, name, refunds[name], winners, paid.pop(name, []))
        else:
            yield from _interview(desk, name, winners)
    yield from ((UNAPPROVED, f"{name} was never requested") for name in paid)

    kept = _index(desk)
    desk.indexer.rebuild()
    yield from ((INDEX, row) for row in sorted(kept ^ _index(desk)))
    if problem := records(desk).audit.verify().problem:
        yield AUDIT, problem
    # A chain of errors is several tracebacks, and the last says where the process ended.
    if trace := (world.folder / "log").read_text().partition("Traceback")[2]:
        yield CRASH, f"Traceback{trace[:20_000]}"


def reopened(decision: Decision) -> bool:
    """Killed three times before its node took the answer, so the desk said that it failed, and asked people again."""
    return decision.status == "failed" and decision.cause in KILLED and not decision.may_have_acted


def _winners(decisions: list[Decision], votes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The vote that made each decision. Its voter heard so, unless the database went down before it could answer."""
    left = [vote for heard in ("nothing", "decided") for vote in votes if vote["heard"] == heard]
    found = []
    # From the last, because one person can decide a reopened question twice.
    for decision in reversed(decisions):
        theirs = [
            n
            for n, vote in enumerate(left)
            if (vote["pause"], vote["voter"]) == (decision.pause_id, decision.decided_by[-1])
        ]
        found.append(left.pop(theirs[-1]) if theirs else {})
    return found[::-1]


def _decisions(
    name: str, decisions: list[Decision], winners: list[dict[str, Any]], votes: list[dict[str, Any]]
) -> Iterator[Breach]:
    for vote in votes:
        if vote["heard"] == "decided" and vote not in winners:
            yield LOST, f"{name}: the desk does not have the decision of {vote['voter']}"
    for decision, winner in zip(decisions, winners, strict=True):
        # One that was killed three times is retried by a person, and the checks of its thread see to the rest.
        if (decision.status, decision.detail) != ("applied", None) and decision.cause not in KILLED:
            yield LOST, f"{name}: a decision is {decision.status}: {decision.detail}"
        if not winner:
            yield ASTRAY, f"{name}: {decision.summary}, who made no such vote"


def _refund(
    provider: Provider, desk: Desk, name: str, asked: int | None, winners: list[dict[str, Any]], paid: list[int]
) -> Iterator[Breach]:
    automatic = asked if asked and asked <= AUTOMATIC else None
    approved = winners[0].get("amount") if winners else automatic
    owed = None if provider.declines(name) else approved
    if len(winners) > 1:
        yield ASTRAY, f"{name} was decided {len(winners)} times"
    if len(paid) > 1:
        yield TWICE, f"{name} was paid {paid}"
    elif paid and not owed:
        yield UNAPPROVED, f"{name} was paid {paid}"
    elif owed and paid != [owed]:
        yield ASTRAY if paid else LOST, f"{name} was approved for {owed} and paid {paid}"
    refund, thread = records(desk).ledger.refund(name), _thread(desk, name)
    status = "succeeded" if paid else "failed" if approved else "rejected" if winners else "reserved"
    if refund is None or refund.status != status or paid[:1] not in ([], [refund.amount]):
        yield LEDGER, f"{name} should be {status} with {paid} paid: {refund}"
    if thread is None or thread.status != ("done" if asked else "waiting"):
        yield LOST, f"{name} ended as {thread and thread.status}"


def _interview(desk: Desk, name: str, winners: list[dict[str, Any]]) -> Iterator[Breach]:
    thread = _thread(desk, name)
    answers = thread.values.get("answers", []) if thread else []
    if thread is None or thread.status != "done" or len(answers) != QUESTIONS:
        yield LOST, f"{name} ended as {thread and thread.status}, with {answers}"
    elif answers != [vote.get("answer") for vote in winners] or not all(
        answer.startswith(f"{name}, question {number}:") for number, answer in enumerate(answers, 1)
    ):
        yield ASTRAY, f"{name} got {answers}"


def _thread(desk: Desk, name: str) -> Thread | None:
    with suppress(NotFound):
        return desk.history.thread(OPERATOR, name)
    return None


def _index(desk: Desk) -> set[str]:
    desk.indexer.catch_up()
    with records(desk).database.read() as connection:
        return {
            repr({**row._asdict(), "view": None, "version": None})
            for table in (tables.threads, tables.pauses)
            for row in connection.execute(table.select())
        }

"""What the workspace's forms send, turned into calls of the desk."""

import json
from dataclasses import replace
from typing import TypedDict

import streamlit as st
from pydantic import BaseModel, Field

from pausedesk.dashboard import identity, render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.workspace import answers, bulk, outcomes
from pausedesk.errors import DeskError, Refused, log_failure
from pausedesk.models.decisions import Reply

# How many results a session keeps, for commands that the browser sends again because it has not heard back.
_RESULTS_KEPT = 50


class Command(BaseModel):
    key: str = Field(min_length=1, max_length=64)
    """Its idempotency key."""
    do: str
    """An action, and for some an argument after a space."""
    person: str
    sign_in: str = ""
    """The mark of the sign-in under which the person clicked."""
    pause: str = ""
    fields: dict[str, str] = {}
    selected: list[str] = []


class Result(TypedDict, total=False):
    error: str
    outcome: outcomes.OutcomeLine
    """Set when a vote was recorded."""
    sheet: str
    """HTML for the dialog."""
    closed: list[str]
    """The pauses that it took off the queue."""


def run(command: Command) -> Result:
    results: dict[str, Result] = st.session_state.setdefault("results", {})
    if command.key not in results:
        try:
            results[command.key] = _run(command)
        except DeskError as error:
            results[command.key] = Result(error=render.words(str(error), lambda _: "tick the box"))
        except Exception as error:
            # Without a result, the browser would send the command again and again.
            log_failure(f"The command {command.do!r} failed", error)
            results[command.key] = Result(
                error="This failed, and the desk's log says why. Check whether it was recorded."
            )
        for old in list(results)[:-_RESULTS_KEPT]:
            del results[old]
    return results[command.key]


def _run(command: Command) -> Result:
    person, (action, _, argument) = who(), command.do.partition(" ")
    if command.person != person.name:
        raise Refused(f"This was sent as {command.person}, but {person.name} is acting now. Nothing was changed")
    if command.sign_in != identity.sign_in_mark():
        raise Refused("This was sent under an earlier sign-in, and is not sent again. Check whether it was recorded")
    match action:
        case "switch":
            identity.act_as(argument)
        case "accept":
            if offer := session.extension().empty_inbox():
                offer.accept()
        case "claim":
            sources.of_pause(command.pause).queue.claim(person, command.pause)
        case "release":
            sources.of_pause(command.pause).queue.release(person, command.pause)
        case "comment":
            sources.of_pause(command.pause).queue.comment(
                person, command.pause, command.fields.get("comment", ""), command.key
            )
        case "plan":
            return Result(sheet=bulk.confirmation(argument, command.selected))
        case "bulk":
            sheet, closed = bulk.decide(argument, command.fields)
            return Result(sheet=sheet, closed=closed)
        case "edit" | "calls":
            return Result(sheet=answers.confirmation(command.pause, action, command.fields))
        case _:
            return _vote(command, _reply(command))
    return Result()


def _reply(command: Command) -> Reply:
    typed = command.fields.get
    match command.do:
        case "approve":
            return Reply(action="approve", amount=typed("amount"), agrees=True)
        case "unedited":
            return Reply(action="approve")
        case "less":
            return Reply(action="approve", amount=typed("less", ""), reason=typed("why", ""))
        case "reject":
            return Reply(action="reject", reason=typed("reason", ""))
        case "continue" | "ask_again":
            return Reply(action=command.do)
        case "yes" | "no":
            return Reply(action="value", value=command.do == "yes")
        case "agree" | "confirm":
            value = json.loads(typed("value", "null"))
            return Reply(action="value", value=value, reason=typed("because", ""), agrees=command.do == "agree")
    return answers.reply(command.pause, command.do, command.fields)


def _vote(command: Command, reply: Reply) -> Result:
    seen = json.loads(command.fields.get("seen", "[]"))
    reply = replace(reply, key=command.key, force="force" in command.fields, seen=seen)
    # Do not wake the applier: running the graph now would delay this answer. Its next poll finds the decision.
    tally = session.desk().sources.of_pause(who(), command.pause).voting.vote(who(), command.pause, reply, wake=False)
    if tally.decision:
        return Result(outcome=outcomes.of(tally.decision), closed=[command.pause])
    return Result(
        outcome=outcomes.OutcomeLine(text=" ".join([tally.summary, *tally.warnings]), tone="blue", pending=False)
    )

"""Editorial review: a chief editor, editors in parallel, and three ways to join a subgraph."""

import re
from typing import Annotated, Any, Literal, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel, Field

from pausedesk.graphs.attached import Attached
from pausedesk.graphs.workers import WorkerOutput, output, worker_node

LONG_SENTENCE, LONG_TITLE = 25, 60
WORDY = {"in order to": "to", "due to the fact that": "because", "at this point in time": "now", "utilise": "use"}
MISSPELT = {"teh": "the", "recieve": "receive", "seperate": "separate", "occured": "occurred", "untill": "until"}
EXAMPLE = {
    "title": "The library stays open later",
    "draft": "In order to help students, teh library will stay open untill midnight. "
    "Visits rose by 40% last year. Members will will recieve a new card.",
}


class Submission(BaseModel, extra="forbid", str_strip_whitespace=True):
    title: str = Field(min_length=1, max_length=200)
    draft: str = Field(min_length=1, max_length=20_000)


def merge_notes(kept: list[str], new: list[str]) -> list[str]:
    """A subgraph hands back the whole list that it was given, so plain addition would double every note."""
    return list(dict.fromkeys([*kept, *new]))


class Copy(TypedDict):
    title: str
    draft: str
    notes: Annotated[list[str], merge_notes]


class Published(TypedDict):
    article: str
    final_summary: str


class Newsroom(Copy, Published):
    proof: dict[str, Any]


class Galley(BaseModel):
    text: str


class Proofing(WorkerOutput):
    text: str
    slips: list[str]


class Release(Copy, Published):
    page: str


def chief_editor(state: Copy) -> Command[Literal["style_editor", "headline_editor", "fact_editor"]]:
    editors: list[Any] = ["style_editor", "headline_editor"]
    return Command(goto=[*editors, "fact_editor"] if re.search(r"\d", state["draft"]) else editors)


def style_editor(state: Copy) -> dict[str, Any]:
    long = [sentence for sentence in _sentences(state["draft"]) if len(sentence.split()) > LONG_SENTENCE]
    return {"notes": [f"Style: split this sentence: {sentence}" for sentence in long]}


def headline_editor(state: Copy) -> dict[str, Any]:
    over = len(state["title"]) - LONG_TITLE
    return {"notes": [f"Headline: {over} characters too long"] if over > 0 else []}


def fact_editor(state: Copy) -> dict[str, Any]:
    figures = [sentence for sentence in _sentences(state["draft"]) if re.search(r"\d", sentence)]
    return {"notes": [f"Facts: give a source for: {claim}" for claim in figures if "according to" not in claim.lower()]}


def tighten(state: Copy) -> dict[str, Any]:
    draft, changes = _replace(state["draft"], WORDY)
    return {"draft": draft, "notes": [f"Polish: {change}" for change in changes]}


def tidy(state: Copy) -> dict[str, Any]:
    return {"draft": re.sub(r" (?=[,;!?])", "", re.sub(r"[ \t]+", " ", state["draft"]))}


def spell(state: Proofing) -> dict[str, Any]:
    text, slips = _replace(state["text"], MISSPELT)
    return {"text": text, "slips": slips}


def drop_repeats(state: Proofing) -> WorkerOutput:
    repeated = re.compile(r"\b([a-z]+)(?: \1\b)+", re.IGNORECASE)
    slips = [*state["slips"], *(f"“{word}” was repeated" for word in repeated.findall(state["text"]))]
    confidence = max(0.0, 1 - len(slips) / len(state["text"].split()))
    return output("succeeded", "; ".join(slips) or "no slips", confidence, text=repeated.sub(r"\1", state["text"]))


def take_proof(state: Newsroom) -> dict[str, Any]:
    proof = state["proof"]
    return {"draft": proof["artifacts"].get("text", state["draft"]), "notes": [f"Proof: {proof['result_summary']}"]}


def lay_out(state: Copy) -> dict[str, Any]:
    return {"page": f"{state['title']}\n\n{state['draft']}"}


def publish(state: Release) -> Published:
    summary = f"Published “{state['title']}”, {len(state['draft'].split())} words"
    return {"article": state["page"], "final_summary": summary}


def attach_editorial() -> Attached:
    polish = StateGraph(Copy).add_sequence([tighten, tidy]).add_edge(START, "tighten")
    proofread = StateGraph(Proofing, input_schema=Galley, output_schema=WorkerOutput)
    proofread.add_sequence([spell, drop_repeats]).add_edge(START, "spell")
    release = StateGraph(Release, input_schema=Copy, output_schema=Published)
    release.add_sequence([lay_out, publish]).add_edge(START, "lay_out")
    adapter = worker_node(proofread.compile(name="proofreader"), Galley, lambda s: {"text": s["draft"]}, into="proof")

    builder = StateGraph(Newsroom, input_schema=Copy).add_node(chief_editor).add_edge(START, "chief_editor")
    builder.add_node("polish", polish.compile(name="polish"))
    for editor in (style_editor, headline_editor, fact_editor):
        builder.add_node(editor).add_edge(editor.__name__, "polish")
    builder.add_node("proofread", adapter).add_node(take_proof)
    builder.add_node("release", release.compile(interrupt_before=["publish"], name="release"))
    builder.add_edge("polish", "proofread").add_edge("proofread", "take_proof").add_edge("take_proof", "release")
    return Attached(
        name="editorial",
        graph=builder.compile(name="editorial"),
        description="Editors work on a draft in parallel. It is polished and proofread, and stops before publishing.",
        built_in=True,
        input_model=Submission,
        example=EXAMPLE,
    )


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text)


def _replace(text: str, table: dict[str, str]) -> tuple[str, list[str]]:
    """The text with the table's phrases replaced, and a line for each phrase that it held."""
    changes = []
    for old, new in table.items():
        text, lower = re.subn(rf"\b{old}\b", new, text)
        text, upper = re.subn(rf"\b{old.capitalize()}\b", new.capitalize(), text)
        changes += [f"“{old}” became “{new}”"] if lower or upper else []
    return text, changes

"""Code change: four workers mend a bug in a tiny project, and a person approves the diff.

The task's text only selects one of the project's functions. No code of the user's is ever run: only `PROJECT`, with one
operator swapped.
"""

import ast
import difflib
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel, Field

from pausedesk import ApprovalRequest, ask_approval
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.workers import WorkerError, WorkerFailure, WorkerOutput, output, worker_node
from pausedesk.models.threads import OWNER_KEY

PROJECT = '''\
def shipping(total):
    """Delivery is free when orders reach fifty."""
    return 0 if total > 50 else 5

def discount(price, percent):
    """Take a percentage off a sale price."""
    return price + price * percent // 100

def boxes(items, size):
    """Count boxes needed to pack items, rounding upward."""
    return items // size
'''
_FUNCTIONS = {node.name: node for node in ast.parse(PROJECT).body if isinstance(node, ast.FunctionDef)}
TESTS = """\
import unittest
from shop import boxes, discount, shipping

class Shop(unittest.TestCase):
    def test_shipping(self):
        self.assertEqual([shipping(total) for total in (49, 50, 51)], [5, 0, 0])

    def test_discount(self):
        self.assertEqual([discount(200, percent) for percent in (0, 10)], [200, 180])

    def test_boxes(self):
        self.assertEqual([boxes(items, 6) for items in (6, 7)], [1, 2])
"""
SWAPS = {">": ("<", ">=", "=="), "+": ("*", "-"), "*": ("+",), "//": ("/", "%", "*", "-", "+")}


class Task(BaseModel, extra="forbid"):
    task: str = Field(min_length=1, max_length=2000, description="The project has shipping, discount and boxes.")
    max_attempts: int = Field(default=3, ge=1, le=5)


class Job(Task):
    """What each worker is given."""

    function: str = ""
    attempt: int = 0
    source: str = ""
    report: str = ""


class CodeChange(TypedDict):
    task: str
    max_attempts: int
    job: dict[str, Any]
    worker_result: dict[str, Any]
    error: dict[str, Any]
    patch: str
    final_summary: str


def research(job: Job) -> WorkerOutput:
    asked = _words(job.task)
    shared = {name: len(asked & _words(f"{name} {ast.get_docstring(node)}")) for name, node in _FUNCTIONS.items()}
    name = max(shared, key=shared.__getitem__)
    if not shared[name]:
        raise WorkerFailure("not_found", f"The task is about none of: {', '.join(shared)}", retryable=False)
    return output("succeeded", f"The task is about {name}", shared[name] / sum(shared.values()), function=name)


def coding(job: Job) -> WorkerOutput:
    """Each attempt swaps another operator in the function's last line."""
    line = ast.get_source_segment(PROJECT, _FUNCTIONS[job.function].body[-1]) or ""
    edits = [line.replace(f" {old} ", f" {new} ") for old in SWAPS if f" {old} " in line for new in SWAPS[old]]
    edit = edits[job.attempt % len(edits)]
    return output("succeeded", edit, 1 / len(edits), source=PROJECT.replace(line, edit), attempt=job.attempt + 1)


def test(job: Job) -> WorkerOutput:
    with TemporaryDirectory(prefix="pausedesk-") as folder:
        Path(folder, "shop.py").write_text(job.source)
        Path(folder, "test_shop.py").write_text(TESTS)
        command = [sys.executable, "-I", "-S", "-m", "unittest", "discover", "-v", "-k", f"test_{job.function}"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    report = "\n".join(line for line in run.stderr.splitlines() if re.match(r"test_|\w*Error", line))
    return output("rejected" if run.returncode else "succeeded", report, 1, report=report)


def review(job: Job, config: RunnableConfig) -> WorkerOutput:
    diff = "".join(difflib.unified_diff(PROJECT.splitlines(True), job.source.splitlines(True), "shop.py", "shop.py"))
    answer = ask_approval(
        ApprovalRequest(
            title=f"Change {job.function}() in shop.py",
            requested_by=config["configurable"].get(OWNER_KEY),
            why=f"Attempt {job.attempt} passed the test, and every diff needs a person.",
            details={"task": job.task, "diff": diff, "tests": job.report},
        )
    )
    people = " and ".join(answer.decided_by)
    if answer.approved:
        return output("succeeded", f"The patch to {job.function}() was approved by {people}", 1, patch=diff)
    return output("rejected", f"The patch was rejected by {people}: {answer.reason}", 1)


def plan(state: CodeChange) -> dict[str, Any]:
    return {"job": {"task": state["task"], "max_attempts": state["max_attempts"]}, "error": None, "patch": None}


def route(state: CodeChange) -> Command[Literal["coding", "test", "review", "__end__"]]:
    result = state["worker_result"]
    found = result["artifacts"]
    job, error = state["job"] | found, found.get("error")
    if "report" in found and result["status"] == "rejected" and job["attempt"] >= job["max_attempts"]:
        detail = f"The test still fails after attempt {job['attempt']}: {job['report'].splitlines()[-1]}"
        error = WorkerError(kind="attempt_limit", retryable=False, detail=detail).model_dump()
    if error:
        return Command(update={"error": error, "final_summary": f"No change. {error['detail']}"}, goto="__end__")
    if "source" in found:
        return Command(update={"job": job}, goto="test")
    passed = "report" in found and result["status"] == "succeeded"
    return Command(update={"job": job}, goto="review" if passed else "coding")


def conclude(state: CodeChange) -> dict[str, Any]:
    result = state["worker_result"]
    return {**result["artifacts"], "final_summary": result["result_summary"]}


def attach_code_change() -> Attached:
    builder = StateGraph(CodeChange, input_schema=Task).add_node(plan).add_node(route).add_node(conclude)
    steps: list[Callable[..., WorkerOutput]] = [research, coding, test, review]
    for step in steps:
        name, worker = step.__name__, StateGraph(WorkerOutput, input_schema=Job)
        worker.add_node("work", step).add_edge(START, "work")
        builder.add_node(name, worker_node(worker.compile(name=f"{name} worker"), Job, lambda state: state["job"]))
        builder.add_edge(name, "conclude" if step is review else "route")
    return Attached(
        name="code-change",
        graph=builder.add_edge(START, "plan").add_edge("plan", "research").compile(name="code-change"),
        description="Workers find a bug in a tiny project and try changes until its test passes. A person approves.",
        built_in=True,
        input_model=Task,
        example={"task": "An order of exactly 50 should get free shipping"},
    )


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", text.lower()))

"""The command line's contract: JSON keys, exit statuses, and what goes to which stream."""

import json
import subprocess
import sys

import pytest

from tests.support.acting import add_payment, payouts, request_refund
from tests.support.foreign import config
from tests.support.shapes import ORDER, chain, notes, review


@pytest.mark.slow
def test_a_refund_goes_from_launch_to_paid_and_a_second_decision_is_refused(desk, place):
    # A forked command has every module loaded, so only a new interpreter shows that each imports what it needs.
    place.cold = True
    add_payment(desk)
    given = {"request_id": "R1", "payment_id": "P1", "amount": "25.50", "currency": "GBP"}
    assert (
        place.run("launch", "refund", "--input", json.dumps(given), "--thread-id", "usr:1 50%").stdout == "usr:1 50%\n"
    )
    [pause] = place.json("pending")
    promised = {"id", "thread_id", "status", "checkpoint_ns", "checkpoint_id", "interrupt_id", "path", "value", "state"}
    assert promised <= pause.keys()
    assert (pause["thread_id"], pause["status"], pause["path"]) == ("usr:1 50%", "waiting", ["refund", "approve"])
    assert pause["id"] in place.run("pending").stdout
    assert place.run("decide", pause["id"], "--as", "reviewer-1", "--approve").stdout == ""
    paid = {"request_id": "R1", "payment_id": "P1", "amount": "25.50", "currency": "GBP", "status": "succeeded"}
    [refund] = place.json("refunds")
    assert refund.items() >= paid.items()
    late = place.run("decide", pause["id"], "--as", "reviewer-2", "--reject", "--reason", "no", status=3)
    assert "Already approved by reviewer-1" in late.stderr
    assert (place.json("pending"), payouts(desk)) == ([], [("R1", 25_50)])


def test_a_counted_vote_is_done_and_one_refused_id_stops_no_other(desk, place):
    add_payment(desk, amount="5000.00")
    pause_id = request_refund(desk, amount="1200.00")
    assert "Vote 1 of 2" in place.run("decide", pause_id, "--as", "reviewer-1", "--approve").stderr
    place.run("decide", pause_id, "--as", "analyst", "--approve", status=3)
    place.run("decide", "unknown", pause_id, "--as", "reviewer-2", "--approve", status=3)
    assert payouts(desk) == [("R1", 1200_00)]


def test_pending_lists_only_the_statuses_and_the_number_asked_for(saver, place):
    for number in range(3):
        chain(review=review().compile()).compile(saver).invoke(ORDER, config(f"asks-{number}"))
    chain(ship=notes("sent")).compile(saver, interrupt_before=["ship"]).invoke(ORDER, config("stops"))

    def threads(*options):
        return [pause["thread_id"] for pause in place.json("pending", *options, foreign=True)]

    assert threads("--limit", "2") == ["asks-0", "asks-1"]
    assert threads("--status", "Waiting, stopped", "--limit", "0") == ["asks-0", "asks-1", "asks-2", "stops"]
    assert "1 stopped, as at a breakpoint, listed by" in place.run("pending", foreign=True).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("decide x --as reviewer-1", "exactly one of"),
        ("decide x --as reviewer-1 --approve --continue", "exactly one of"),
        ("decide x --as reviewer-1 --reject", "needs --reason"),
        ("decide x --as reviewer-1 --value yes", "is not JSON"),
        ("pending --status done", "takes waiting, stopped and failed"),
        ("pending --checkpoints gone.sqlite", "does not exist"),
        ("launch nothing --input {}", "No graph named 'nothing'"),
        ("launch refund --input []", "input"),
    ],
)
def test_bad_input_exits_2_and_names_its_cause(place, arguments, cause):
    done = place.run(*arguments.split(), status=2)
    assert (done.stdout, cause in done.stderr) == ("", True), done.stderr


def test_a_graph_author_imports_neither_streamlit_nor_sqlalchemy():
    code = "import sys, pausedesk; print(pausedesk.__all__, {'streamlit', 'sqlalchemy'} & set(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed == "['ApprovalAnswer', 'ApprovalRequest', 'ask_approval'] set()\n"


@pytest.mark.parametrize("command", ["pending", "refunds"])
def test_a_character_that_the_terminal_lacks_is_escaped(desk, place, command):
    add_payment(desk)
    request_refund(desk, "R1", "45.00")
    assert r"\xa345.00" in place.run(command, env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize("command", ["refunds", "audit verify", "audit export", "token list", "session list"])
def test_a_command_that_reads_no_thread_does_not_import_langgraph(desk, place, command):
    script = [sys.executable, "-X", "importtime", "-c", "from pausedesk.cli import main; main()"]
    run = subprocess.run([*script, *command.split(), "--home", desk.settings.home], capture_output=True, text=True)
    assert (run.returncode, "sqlalchemy" in run.stderr, "langgraph" in run.stderr) == (0, True, False), run.stderr[
        -500:
    ]

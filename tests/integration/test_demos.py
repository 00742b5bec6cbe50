"""The three demos, through the desk and with no model."""

import base64
import io
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.graphs.demos import code_change, editorial, sticker
from pausedesk.graphs.refund import support_demo as support
from pausedesk.graphs.refund.worker import MAX_TRIES
from tests.support.acting import (
    ADMIN,
    ANALYST,
    CONTINUE,
    DEVELOPER,
    REJECT,
    add_payment,
    decide,
    payouts,
    person,
    value,
)
from tests.support.demos import launch, now, say, speakers
from tests.support.records import records

REFUND = "Please refund 10.00 GBP of payment P1"


def test_an_article_is_edited_and_is_published_only_once_a_person_continues(desk):
    thread = launch(desk, "editorial")
    [pause] = thread.pauses
    assert (pause.kind, pause.path) == ("breakpoint", ("release", "publish"))
    assert "article" not in thread.values

    decide(desk, pause.id, CONTINUE)
    values = now(desk, thread).values
    assert values["article"] == (
        "The library stays open later\n\nTo help students, the library will stay open until midnight. "
        "Visits rose by 40% last year. Members will receive a new card."
    )
    assert [note.partition(":")[0] for note in values["notes"]] == ["Facts", "Polish", "Proof"]
    assert not {"slips", "text", "page"} & values.keys()


@pytest.mark.parametrize(("draft", "facts"), [("No figures.", []), ("Up by 3.", ["fact_editor"])])
def test_the_chief_editor_sends_a_draft_to_the_editors_it_needs_in_one_step(draft, facts):
    events = editorial.attach_editorial().graph.stream({"title": "T", "draft": draft}, stream_mode="debug")
    second = [event["payload"]["name"] for event in events if event["type"] == "task" and event["step"] == 2]
    assert sorted(second) == [*facts, "headline_editor", "style_editor"]


@given(st.lists(st.sampled_from([*editorial.WORDY, *editorial.MISSPELT, "7.", "word", "word", ",", "\\1"]), min_size=1))
def test_no_note_is_doubled_and_no_known_slip_is_left(words):
    values = EDITORIAL.invoke({"title": "T" * 70, "draft": " ".join(words)})
    assert values["notes"].count("Headline: 10 characters too long") == 1
    assert len(set(values["notes"])) == len(values["notes"])
    assert not set(values["draft"].split()) & editorial.MISSPELT.keys()


EDITORIAL = editorial.attach_editorial().graph


def test_a_patch_that_passes_its_test_waits_for_a_person(desk):
    thread = launch(desk, "code-change")
    [pause] = thread.pauses
    diff = pause.value["details"]["diff"]
    assert [line for line in diff.splitlines()[2:] if line[0] in "+-"] == [
        "-    return 0 if total > 50 else 5",
        "+    return 0 if total >= 50 else 5",
    ]
    assert (pause.state["attempt"], pause.value["requested_by"]) == (2, "developer")
    decide(desk, pause.id)
    assert now(desk, thread).values["patch"] == diff


def test_a_rejected_patch_is_not_handed_on(desk):
    thread = launch(desk, "code-change", {"task": "The discount raises the price"})
    assert "+    return price - price * percent // 100" in thread.pauses[0].value["details"]["diff"]
    decide(desk, thread.pauses[0].id, REJECT)
    values = now(desk, thread).values
    assert (values["patch"], values["final_summary"]) == (None, "The patch was rejected by reviewer-1: not justified")


def test_the_coding_loop_ends_in_an_error_payload_at_its_cap(desk):
    thread = launch(desk, "code-change", {"task": "Too few boxes", "max_attempts": 2})
    assert thread.status == "done"
    assert thread.values["error"] == {
        "kind": "attempt_limit",
        "retryable": False,
        "detail": "The test still fails after attempt 2: AssertionError: Lists differ: [0, 1] != [1, 2]",
    }


def test_nothing_in_a_task_is_run(desk, tmp_path):
    trace = tmp_path / "ran"
    thread = launch(desk, "code-change", {"task": f"shipping\nopen({str(trace)!r}, 'w') # $(touch {trace})"})
    assert thread.pauses[0].state["source"] == code_change.PROJECT.replace("> 50", ">= 50")
    assert not trace.exists()
    with pytest.raises(BadInput, match="source"):
        launch(desk, "code-change", {"task": "shipping", "source": "print()"})
    assert launch(desk, "code-change", {"task": "Paint it blue"}).values["error"]["kind"] == "not_found"


def test_the_support_example_is_handed_on_twice_and_waits_three_levels_deep(desk):
    desk.refunds.samples.load(DEVELOPER)
    thread = launch(desk, "support")
    [pause] = thread.pauses
    assert (pause.path, pause.value["requested_by"]) == (("billing", "refund", "approve"), "developer")
    decide(desk, pause.id)
    thread = now(desk, thread)
    assert speakers(thread) == ["user", "technical", "billing"]
    assert thread.values["final_summary"] == "Refunded £30.00, approved by reviewer-1"
    assert payouts(desk) == [(thread.values["request_id"], 30_00)]


def test_on_an_empty_desk_the_support_example_loads_its_payment_and_no_other_is_invented(desk):
    thread = say(desk, support.EXAMPLE.replace(support.SAMPLE, "P-404"))
    assert thread.values["final_summary"].startswith("Refused") and "P-404" in thread.values["final_summary"]
    assert support.SAMPLE in desk.registry.get("support").description
    assert (records(desk).ledger.payment(support.SAMPLE), payouts(desk)) == (None, [])
    assert [pause.path[-1] for pause in launch(desk, "support").pauses] == ["approve"]


def test_billing_keeps_the_turn_and_remembers_the_payment_and_each_turn_is_a_new_request(desk):
    add_payment(desk)
    assert say(desk, "I have a question on payment P1").status == "done"
    for amount in ("10.00", "5.00"):
        thread = say(desk, f"refund {amount} GBP")
        assert thread.values["hops"] == 0 and "memory" not in thread.values
        decide(desk, thread.pauses[0].id)
    assert sorted(amount for _, amount in payouts(desk)) == [5_00, 10_00]
    assert speakers(now(desk, thread)) == ["user", "billing"] * 3


def test_technical_does_not_give_the_same_tip_twice(desk):
    assert say(desk, "The app is slow").values["final_summary"] == "Clear the app's cache in its settings"
    assert say(desk, "It is still slow").pauses[0].path == ("person",)


def test_agents_that_pass_a_message_back_and_forth_stop_at_the_hop_limit(desk):
    thread = say(desk, "I get an error when I pay")
    assert (thread.pauses[0].path, thread.values["hops"]) == (("person",), support.MAX_HOPS + 1)
    decide(desk, thread.pauses[0].id, value({"message": "We will ring you."}))
    assert now(desk, thread).values["final_summary"] == "We will ring you"


def test_whoever_launches_a_later_turn_cannot_approve_its_refund(desk):
    add_payment(desk)
    say(desk, "Hello")
    [pause] = say(desk, REFUND, who=ADMIN).pauses
    for who in (ADMIN, person("developer")):
        with pytest.raises(NotAllowed):
            decide(desk, pause.id, who=who)


def test_a_support_refund_that_fails_stays_in_sight_until_a_retry_pays_it_once(desk):
    add_payment(desk)
    thread = say(desk, REFUND)
    request_id = thread.values["request_id"]
    records(desk).provider.fail(request_id, "timeout", 2 * MAX_TRIES)
    decide(desk, thread.pauses[0].id)
    for _ in range(2):
        [pause] = now(desk, thread).pauses
        assert (pause.status, pause.path, payouts(desk)) == ("failed", ("billing", "report"), [])
        decide(desk, pause.id, CONTINUE)
    assert (now(desk, thread).status, payouts(desk)) == ("done", [(request_id, 10_00)])


def test_a_desk_with_no_model_never_imports_langchain():
    script = (
        "import sys; from pausedesk.bootstrap.desk import open_desk; from pausedesk.settings import load_settings\n"
        "with open_desk(load_settings()) as desk:\n"
        "    print(*desk.sources['default'].registry.graphs, 'langchain' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert printed == "refund support editorial code-change sticker False\n"


def test_a_sticker_is_redrawn_inside_its_worker_and_again_when_a_person_asks(desk):
    thread = launch(desk, "sticker")
    [first] = thread.pauses
    assert (first.path, "at try 3" in first.value["checks"], "tries" in thread.values) == (
        ("review", "ask"),
        True,
        False,
    )
    decide(desk, first.id, value({"decision": "Ask for a change", "colour": "coral"}))
    [second] = now(desk, thread).pauses
    picture = Image.open(io.BytesIO(base64.b64decode(second.value["generated image"].partition(",")[2])))
    assert (picture.size, picture.getpixel((0, 0))[3], picture.getpixel((160, 80))) == (
        (320, 320),
        0,
        (217, 72, 59, 255),
    )
    decide(desk, second.id, value({"decision": "Approve"}))
    assert now(desk, thread).values["sticker"] == second.value["generated image"]


def test_a_stickers_caption_is_drawn_in_a_font_that_has_it_or_not_at_all(desk, monkeypatch):
    def drawn(caption):
        thread = launch(desk, "sticker", {"caption": caption})
        return thread.pauses[0].value["generated image"] if thread.pauses else thread.values["final_summary"]

    # Boxes would make the pictures of a pair the same.
    for pair in (("Café", "Cafè"), ("你好", "再见"), ("Да", "Ня")):
        first, second = map(drawn, pair)
        assert first != second
        assert first.startswith(("data:image/png", "No sticker"))
    assert drawn("Café") == drawn("Cafe\u0301")
    monkeypatch.setattr(sticker, "FONTS", ("missing.ttf",))
    assert "No font on this machine has '你好'" in drawn("Hi 你好")


def test_the_samples_are_offered_after_any_demo_until_the_desk_has_them_or_payments_of_its_own(desk):
    samples = desk.refunds.samples
    for demo in ("editorial", "support"):
        launch(desk, demo)
    samples.scenario(DEVELOPER, "Automatic")
    assert (samples.are_wanted(DEVELOPER), samples.are_wanted(ANALYST)) == (True, False)
    add_payment(desk)
    assert not samples.are_wanted(DEVELOPER)
    desk.refunds.remedies.void(ADMIN, "P1", "generated")
    assert (samples.are_wanted(DEVELOPER), len(samples.load(DEVELOPER))) == (True, 30)
    assert not samples.are_wanted(DEVELOPER)

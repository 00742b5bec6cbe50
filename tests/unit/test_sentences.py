"""The times and options in the desk's sentences are fields, which each reader gets in their own terms."""

import pickle
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from pausedesk.dashboard import render
from pausedesk.errors import Option, Refused, Sentence
from pausedesk.models.data import MASK
from pausedesk.rules.masking import Mask

AT = datetime(2027, 1, 1, 23, 30, 5, tzinfo=UTC)
TYPED = "{0} 10:00 UTC --force"
SAID = Sentence(f"{TYPED} holds it until ", AT, Sentence(" (", Option("force"), ")"))


def on_a_page(text):
    with render.in_zone(ZoneInfo("Asia/Tokyo")):
        return render.words(text, lambda option: f"the box {option.name}")


def test_commands_and_the_api_get_utc_and_flags():
    assert f"{Refused(SAID)}" == f"{TYPED} holds it until 2027-01-01 23:30:05 UTC (--force)"


def test_a_page_draws_the_fields_of_an_error_from_another_process_and_leaves_typed_text_alone():
    error = pickle.loads(pickle.dumps(Refused(SAID)))
    assert on_a_page(str(error)) == f"{TYPED} holds it until 2027-01-02 08:30:05 JST (the box force)"
    assert on_a_page(TYPED) == TYPED


def test_a_mask_hides_the_text_and_keeps_the_fields():
    shown = Mask(["iban"])(Sentence("DE89", "3704 fails at ", AT), beside={"iban": "DE893704"})
    assert on_a_page(shown) == f"{MASK} fails at 2027-01-02 08:30:05 JST"

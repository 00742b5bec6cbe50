"""A form takes what was typed as it is, or says why it cannot."""

import json
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, StringConstraints

from pausedesk.errors import BadInput
from pausedesk.formats.forms import form_for
from pausedesk.formats.schemas import check_schema
from pausedesk.models.money import show, to_minor

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def read(form, zone=ZoneInfo("UTC"), **typed):  # noqa: B008
    """Read the form as a browser sends it, with these fields changed."""
    return form.read({f.key: typed.get(f.name, f.text.replace("\r\n", "\n")) for f in form.controls()}, zone)


@given(st.dictionaries(st.text(max_size=5), JSON, max_size=4))
def test_a_form_that_nobody_touched_gives_back_what_it_began_with(args):
    assert json.dumps(read(form_for({}, "Arguments", args))) == json.dumps(args)


@given(st.decimals(allow_nan=False, allow_infinity=False, min_value=-(10**25), max_value=10**25), st.booleans())
def test_a_number_is_taken_exactly_or_refused(number, is_whole):
    form = form_for({"properties": {"amount": {"type": "integer"}}} if is_whole else {}, "Arguments", {"amount": 100})
    try:
        taken = read(form, amount=f"{number:f}")["amount"]
    except BadInput as refusal:
        assert "whole number" in str(refusal) or "exactly" in str(refusal)
    else:
        assert Decimal(repr(taken)) == number


@pytest.mark.parametrize(
    ("start", "typed", "taken"),
    [
        (100, "49.99", 49.99),
        (100, "1,500", 1500),
        (1.5, " 2 ", 2),
        ("a", " b ", " b "),
        ("a", "", ""),
        ([1], "[2]", [2]),
    ],
)
def test_an_edit_is_taken_as_typed(start, typed, taken):
    assert read(form_for({}, "Arguments", {"x": start}), x=typed) == {"x": taken}


@pytest.mark.parametrize(
    ("start", "typed"), [(1, "1,5"), (1, "nan"), (1, "1e999"), ([], "[NaN]"), ([], '{"a": 1, "a": 2}'), ([], "[1")]
)
def test_what_would_change_on_the_way_is_refused_by_name(start, typed):
    with pytest.raises(BadInput, match=r"^x"):
        read(form_for({}, "Arguments", {"x": start}), x=typed)


class Address(BaseModel):
    street: str


class Visit(BaseModel):
    guest: str = Field(pattern=r"^\p{L}+$")
    day: date
    at: datetime | None = None
    room: Literal["north", "south"] = "north"
    address: Address | None = None
    tags: dict[Annotated[str, StringConstraints(pattern=r"^\p{Ll}+$")], int] = {}


def test_a_schema_gives_each_field_its_control_and_its_answer_fits():
    form = form_for(schema := Visit.model_json_schema(), "Answer")
    kinds = {part.name: (part.kind, part.required) for part in form.parts}
    assert [*kinds.values()][:4] == [("text", True), ("date", True), ("date-time", False), ("choice", False)]
    answer = read(form, ZoneInfo("Asia/Tokyo"), guest="Zoë", day="2030-02-01", at="2030-02-01T09:30", room="1")
    assert (answer["at"], answer["room"], answer["address"]) == ("2030-02-01T09:30:00+09:00", "south", None)
    check_schema(answer, schema, "No")
    with pytest.raises(BadInput, match="day is required"):
        read(form, guest="Zoë")
    for wrong in ({"guest": "R2"}, {"tags": {"é": "one"}}):
        with pytest.raises(BadInput, match=next(iter(wrong))):
            check_schema(answer | wrong, schema, "No")


def test_a_text_that_is_too_long_is_told_its_limit():
    with pytest.raises(BadInput, match="maxLength is 2"):
        check_schema("abc", {"maxLength": 2}, "No")


def test_a_pattern_that_only_python_knows_still_works_and_a_broken_one_is_named():
    check_schema("ab", {"pattern": "a(?=b)"}, "No")
    with pytest.raises(BadInput, match="cannot be used"):
        check_schema("ab", {"pattern": "("}, "No")


@given(st.integers(1, 10**13), st.sampled_from(["GBP", "USD", "EUR", "JPY", "KWD", "CAD", "CHF", "CNY", "XOF"]))
def test_money_is_read_as_it_is_printed(minor, currency):
    assert to_minor(show(minor, currency), currency) == minor


@pytest.mark.parametrize(
    ("typed", "currency"), [("$100", "GBP"), ("1,50", "GBP"), ("1.500,00", "EUR"), ("1,500", "KWD")]
)
def test_money_that_could_mean_something_else_is_refused(typed, currency):
    with pytest.raises(BadInput, match="is not an amount"):
        to_minor(typed, currency)

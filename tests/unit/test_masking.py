import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pausedesk.errors import BadInput
from pausedesk.formats.edits import restore
from pausedesk.models.data import MASK
from pausedesk.rules.fingerprints import Fingerprint
from pausedesk.rules.masking import Mask

mask = Mask(["card"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text("abc ", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "card"]), inner),
    max_leaves=12,
)


@given(
    st.lists(st.sampled_from(["list", "dict", "json", "spaced json"]), max_size=6), st.sampled_from(["card", "CARD"])
)
def test_a_key_is_masked_however_it_is_wrapped(wrappers, key):
    value = {key: "4242-4242", "keep": "shown"}
    for wrapper in wrappers:
        text = json.dumps(value)
        value = {"list": [value], "dict": {"in": value}, "json": text, "spaced json": f"\n {text}"}[wrapper]
        value = [value] if isinstance(value, str) else value
    shown = json.dumps(mask(value))
    assert "4242" not in shown
    assert "shown" in shown


@pytest.mark.parametrize("spell", [str, repr, json.dumps], ids=["plainly", "in a repr", "in JSON"])
@pytest.mark.parametrize("secret", ["4242-4242", 'pä"ss\\4242\n', 42424242, 4242.25])
def test_text_that_quotes_a_hidden_value_loses_the_quote(secret, spell):
    assert "4242" not in mask(f"declined: {spell(secret)}", beside={"card": secret})


@pytest.mark.parametrize("spell", [str, str.lower, str.upper, str.title])
@pytest.mark.parametrize("secret", ["DE89370400", "Ann@Example.org", "ΟΔΟΣ 12", "Élan"])
def test_a_quote_in_another_letter_case_is_hidden_and_the_rest_stays(secret, spell):
    assert mask(f"İß to {spell(secret)}, By Phone", beside={"card": secret}) == f"İß to {MASK}, By Phone"


def test_a_long_hidden_number_is_masked_under_another_key_and_a_short_one_is_not():
    value = {"card": [4242424242424242, 1200], "to": 4242424242424242, "amount": 1200}
    assert mask(value) == {"card": MASK, "to": MASK, "amount": 1200}


@pytest.mark.parametrize("text", ["[" * 5000, "[" * 900 + "]" * 900, '["\ud800"]', "{not json"])
def test_text_that_only_looks_like_json_stays_as_it_is(text):
    assert mask({"note": text}) == {"note": text}


@given(VALUES)
def test_a_value_that_nobody_edited_is_restored_whole(value):
    assert restore(mask(value), value) == value


def test_an_edit_keeps_the_hidden_value_beside_it():
    assert restore({"card": MASK, "to": "b"}, {"card": "4242", "to": "a"}) == {"card": "4242", "to": "b"}


@pytest.mark.parametrize(
    "edited",
    [{"note": f"pay {MASK} now"}, {"other": MASK}, {"cards": [{"card": MASK}]}],
    ids=["quoted", "moved", "cut"],
)
def test_a_mask_that_cannot_be_put_back_never_reaches_the_graph(edited):
    with pytest.raises(BadInput, match="hidden value"):
        restore(edited, {"note": "pay 4242", "cards": [{"card": "4242"}, {"card": "5555"}]})


@given(st.data())
def test_masking_twice_shows_no_more_than_masking_once_with_both_keys(data):
    """Each letter stands once, so the letters that show say what leaks. The values overlap in any way."""
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 30)))
    part = st.builds(lambda start, size: text[start : start + size], st.integers(0, 26), st.integers(4, 20))
    beside = data.draw(st.fixed_dictionaries({key: st.lists(part, min_size=1, max_size=3) for key in "ab"}))
    both = Mask(["a", "b"])
    assert set(both(Mask(["a"])(text, beside=beside), beside=beside)) <= set(both(text, beside=beside))


def test_values_that_overlap_are_both_hidden_and_words_between_two_others_are_not():
    beside = {"card": ["Mr John", "John Smith Ltd", "4242", "back to you"]}
    assert mask("From Mr John Smith Ltd to 4242", beside=beside) == f"From {MASK} to {MASK}"


@given(
    st.text("0123456789aBcéΩ-", min_size=4), st.text("xyz ß", max_size=5), st.sampled_from([str, str.upper, str.lower])
)
def test_a_fingerprint_hides_a_whole_quote_as_its_value_would(secret, around, spelled):
    lost, known = (
        Mask(["card"], lost=frozenset({(Fingerprint.of("card", secret, "t"), "t")})),
        mask.knowing({"card": secret}),
    )
    text = f"{around}{spelled(secret)}{around}"
    for value in (text, json.dumps({"said": text}), {f"{around}{secret}!": 1}, around):
        assert lost(value) == known(value)
    assert lost(text) == f"{around}{MASK}{around}"


def test_a_fingerprint_hides_a_long_number_and_a_choice():
    lost = Mask(["card"], lost=frozenset({(Fingerprint.of("card", "424242424242", "t"), "t")}))
    assert lost([424242424242, 424242424243]) == [MASK, 424242424243]
    assert lost.schema({"enum": ["To 424242424242"]}) == {"enum": [f"To {MASK}"]}

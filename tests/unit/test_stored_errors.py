"""LangGraph stores an error's `repr`, and the desk shows it as a traceback would end."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pausedesk.store.checkpoints.tasks import readable

TEXTS = st.text(st.characters() | st.sampled_from("'\"\\\n\ud800é,() "))


@given(st.lists(TEXTS, min_size=1, max_size=3))
def test_an_error_of_texts_reads_as_python_prints_it(texts):
    assert readable(repr(error := ValueError(*texts))) == f"ValueError: {error}"


@pytest.mark.parametrize("stored", ["Timeout()", "OSError(2, 'gone')", "E('a' + 'b')", r"E('\x')", "plain words", ""])
def test_anything_else_is_shown_as_it_was_stored(stored):
    assert readable(stored) == stored

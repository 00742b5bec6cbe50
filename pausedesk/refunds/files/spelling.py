"""Works out how a column is spelled, from all of its values."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.refunds.files.cells import Cell, quoted

CHOOSE = "; choose the one that is right"


def infer_spelling(
    cells: Iterable[tuple[int, Cell]], readings: Callable[[Cell], Mapping[str, object]], option: str
) -> str | None:
    """The value of `option` that the column shows, or None if it makes no difference.

    `readings` gives what a cell means under each value of the option that can read it.
    """
    votes: Counter[str] = Counter()
    witnesses: dict[str, str] = {}
    doubt = ""
    for line, cell in cells:
        meanings = readings(cell)
        if len(meanings) == 1:
            (choice,) = meanings
            votes[choice] += 1
            witnesses.setdefault(choice, Sentence(f"line {line} has {quoted(cell)} (", Option(option, choice), ")"))
        elif not doubt and len(set(meanings.values())) > 1:
            doubt = Sentence(f"line {line}: {quoted(cell)}", could_be(option, meanings), CHOOSE)
    # Normally the majority wins, and the other rows become row errors. But if some cell can be read both ways, any
    # disagreement in the column makes it unsafe to choose.
    if doubt and len(votes) != 1:
        raise BadInput(doubt)
    if len(votes) > 1 and len(set(votes.values())) == 1:
        one, other = witnesses.values()
        raise BadInput(Sentence(one, " but ", other, CHOOSE))
    return votes.most_common(1)[0][0] if votes else None


def could_be(option: str, meanings: Mapping[str, object]) -> Sentence:
    """What a cell means under each of the option's two values."""
    one, other = (Sentence(f"{meaning} (", Option(option, choice), ")") for choice, meaning in meanings.items())
    return Sentence(" could be ", one, " or ", other)

"""Graphs that the workshop's browser tests attach to a desk."""

from pathlib import Path

from tests.support.places import eventually
from tests.support.shapes import chain, notes


def wait(state):
    """The order names a file, which the test makes when the run may go on."""
    return {"log": [eventually(Path(state["order"]).exists)]}


gated = chain(inner=chain(first=notes("first"), wait=wait).compile(), last=notes("last")).compile()
endless = chain(spin=notes("again")).add_edge("spin", "spin").compile().with_config(recursion_limit=60)

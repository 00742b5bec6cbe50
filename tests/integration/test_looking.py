"""Looking at someone else's store."""

import dataclasses
import enum
import pickle
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import ormsgpack
import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from pydantic import BaseModel, SecretStr

from pausedesk.bootstrap.desk import open_desk
from pausedesk.errors import BadInput, NotFound, Refused, Unreadable
from pausedesk.graphs.attached import Attached
from pausedesk.models.data import DISPLAY_LIMIT
from pausedesk.settings import load_settings
from pausedesk.store.checkpoints.decode import Decoder
from tests.support.acting import ADMIN, DEVELOPER, REJECT, decide, listed
from tests.support.foreign import config, log_of
from tests.support.shapes import AES_KEY, ORDER, asks, chain, subgraph_node

pytestmark = pytest.mark.both_databases

sqlite_only = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Line:
    colour: Colour


class Order(BaseModel):
    total: Decimal


def test_objects_show_as_readable_data(started):
    question = {
        "id": UUID(int=1),
        "objects": [Line(Colour.RED), Order(total=Decimal("1.10"))],
        "times": (date(2026, 1, 2), datetime(2026, 1, 2, 3, tzinfo=UTC), timedelta(hours=1)),
        "odd": [{"b", "a"}, b"\0", float("nan"), {1: "\0"}, SecretStr("hidden")],
        "message": HumanMessage("hello"),
    }
    _, desk = started(chain(ask=asks(question)))
    [item] = listed(desk)
    assert (item.value["message"]["type"], item.value.pop("message")["content"]) == ("human", "hello")
    assert item.value == {
        "id": "00000000-0000-0000-0000-000000000001",
        "objects": [{"colour": "red"}, {"total": "1.10"}],
        "times": ["2026-01-02", "2026-01-02T03:00:00+00:00", "1:00:00"],
        "odd": [["a", "b"], "base64:AA==", "nan", {"1": "\0"}, "••••••"],
    }


@pytest.mark.parametrize("code", range(6))
def test_decoding_imports_nothing_that_a_row_names(code, tmp_path, monkeypatch):
    (tmp_path / "named_by_a_row.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    row = ormsgpack.packb(ormsgpack.Ext(code, ormsgpack.packb(["named_by_a_row", "Thing", {"a": 1}, "method"])))
    assert Decoder(None).loads_typed(("msgpack", row)) == {"a": 1}
    assert "named_by_a_row" not in sys.modules
    with pytest.raises(Unreadable, match="never unpickles"):
        Decoder(None).loads_typed(("pickle", pickle.dumps(1)))


@sqlite_only
def test_looking_changes_no_byte_of_the_file(place):
    with place.app_saver() as saver:
        subgraph_node(saver).invoke(ORDER, config())
        saver.conn.executescript("ALTER TABLE writes DROP COLUMN task_path; PRAGMA journal_mode=DELETE")
    store = place.folder / "app.sqlite"
    before = store.read_bytes()
    assert [item["path"] for item in place.json("pending", foreign=True)] == [["review", "approve"]]
    assert (store.read_bytes(), list(place.folder.glob("app.sqlite*"))) == (before, [store])


def test_an_undecodable_thread_is_shown_as_such_and_hides_no_other(saver, place, make_desk):
    for thread_id in "abc":
        subgraph_node(saver).invoke(ORDER, config(thread_id))
    place.app_sql("UPDATE {writes} SET {value} = 'ÿÿ' WHERE thread_id = 'b'")
    desk = make_desk(foreign=True)
    assert [item.thread_id for item in listed(desk)] == ["a", "c"]
    [broken] = listed(desk, lanes=("trouble",))
    assert (broken.thread_id, broken.kind) == ("b", "unreadable")
    assert "cannot be read" in desk.reviews.review(ADMIN, broken.id).cannot_act


def test_an_encrypted_store_names_its_key_and_opens_once_it_has_it(place, make_desk, monkeypatch):
    with place.app_saver(EncryptedSerializer.from_pycryptodome_aes(key=AES_KEY.encode())) as saver:
        subgraph_node(saver).invoke(ORDER, config())
    assert "set LANGGRAPH_AES_KEY" in listed(make_desk(foreign=True), lanes=("trouble",))[0].title
    monkeypatch.setenv("LANGGRAPH_AES_KEY", AES_KEY)
    desk = make_desk([Attached(name="app", graph=subgraph_node(None))])
    assert decide(desk, listed(desk)[0].id).status == "applied"
    assert all("+aes" in kind for (kind,) in place.app_sql("SELECT type FROM {writes}"))


def test_a_plain_store_stays_plain_though_a_key_is_set(started, monkeypatch):
    monkeypatch.setenv("LANGGRAPH_AES_KEY", AES_KEY)
    graph, desk = started(chain(ask=asks("ok?")))
    decide(desk, listed(desk)[0].id)
    assert log_of(graph) == [["ok?", True]]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "is a folder"),
        (lambda path: path.write_text("id,amount\n" * 99), "file is not a database"),
        (lambda path: path.touch(), "lacks the tables"),
        (
            lambda path: closing(sqlite3.connect(path)).thing.execute("CREATE TABLE checkpoints (id)"),
            "lacks the tables",
        ),
    ],
)
def test_what_is_no_store_is_named_and_nothing_is_created(tmp_path, make, cause):
    make(tmp_path / "app #1?.sqlite")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(BadInput, match=cause), open_desk(load_settings(checkpoints="app #1?.sqlite")):
        pass
    assert sorted(tmp_path.iterdir()) == before


def test_a_huge_value_is_cut_in_lists_and_whole_in_a_review(started):
    _, desk = started(chain(ask=asks("x" * 500_000)))
    [item] = listed(desk)
    assert (len(item.value), item.value_cut) == (DISPLAY_LIMIT, True)
    assert len(desk.reviews.review(ADMIN, item.id).pause.value) == 500_000


def test_nothing_of_ours_is_launched_into_another_store(make_desk):
    desk = make_desk(foreign=True)
    assert desk.launcher.graphs(DEVELOPER) == []
    with pytest.raises(BadInput, match="Refunds are off"):
        desk.refunds.samples.load(DEVELOPER)
    with pytest.raises(BadInput, match="--demos"):
        desk.launcher.launch(DEVELOPER, "refund", {"goal": "anything"})


@sqlite_only
def test_one_home_never_mixes_two_stores_even_copies(started, place, make_desk):
    graph, desk = started(chain(ask=asks("ok?")))
    place.app_sql("VACUUM INTO 'copy.sqlite'")
    [item] = listed(desk)
    decide(desk, item.id)
    copy = make_desk([Attached(name="app", graph=graph)], checkpoints="copy.sqlite")
    assert ([other.id for other in listed(copy)], listed(desk), listed(make_desk())) == ([item.id], [], [])
    with pytest.raises(NotFound):
        copy.results.latest(ADMIN, item.id)
    with pytest.raises(Refused, match="a copy of the other"):
        decide(copy, item.id)
    assert decide(copy, item.id, REJECT).status == "applied"

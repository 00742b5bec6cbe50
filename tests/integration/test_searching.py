"""Every search box takes the same texts as equal, on both databases."""

import unicodedata

import pytest
import sqlalchemy as sa

from pausedesk.errors import BadInput
from pausedesk.models.search import folded, words_of
from pausedesk.store.desk.searching import has_word
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.refunds import refund_list
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import ADMIN, add_payment, decide, listed, person, request_refund
from tests.support.records import records

pytestmark = pytest.mark.both_databases

FOUND_BY = {
    "MÜLLER-7": ["müller", "mu\u0308ller", "Muller-7"],
    "Jose\u0301phine": ["JOSÉPHINE"],
    "Straße": ["STRASSE", "STRAẞE"],
    "WEISSBIER": ["weißbier"],
    "İSTANBUL": ["istanbul"],
    "Işık": ["IŞIK", "ışık"],
    "ΟΔΟΣΤΡΩΜΑ": ["οδός", "οδόστρωμα"],
    "Жуков": ["ЖУКОВ"],
    "客户ＱＸ": ["客户qx"],
    "한국": ["한"],
    "がく": ["か\u3099く"],
    "5%_off": ["%_"],
}


def refunds(desk, **query):
    return [refund.request_id for refund in desk.refunds.book.page(ADMIN, RefundQuery(**query), limit=99).items]


def test_every_list_ignores_letter_case_accents_and_forms(desk):
    asked = []
    for number, name in enumerate(FOUND_BY):
        add_payment(desk, f"P{number}", customer=name)
        asked.append(request_refund(desk, f"R{number}", payment_id=f"P{number}", reason=name))
    searches = {word: [f"R{number}"] for number, words in enumerate(FOUND_BY.values()) for word in words}
    searches |= {"하": [], "かく": [], "m_ller": [], "müller straße": []}

    def check(find):
        assert {word: [name.removeprefix("refund-") for name in find(word)] for word in searches} == searches

    check(lambda word: refunds(desk, search=word))
    check(lambda word: refunds(desk, customer_search=word))
    check(lambda word: [item.thread_id for item in listed(desk, search=word)])
    check(lambda word: [item.thread_id for item in desk.threads.page(ADMIN, ThreadQuery(search=word), limit=99).items])
    for pause in asked:
        decide(desk, pause, who=person("i\u0307pek" if pause == asked[0] else "reviewer-1"))
    searches |= {"IPEK": ["R0"], "İpek": ["R0"]}
    check(lambda word: [item.thread_id for item in desk.inbox.decided(ADMIN, search=word).items])
    assert (refunds(desk, customer="MÜLLER-7"), refunds(desk, customer="müller-7")) == (["R0"], [])
    assert (refunds(desk, search="R11"), refunds(desk, customer_search="R11")) == (["R11"], [])


def test_the_database_folds_every_letter_as_python_does(desk):
    # PostgreSQL can have an older Unicode than Python.
    letters = [chr(code) for code in range(0x80, 0x2200) if unicodedata.ucd_3_2_0.category(chr(code)).startswith("L")]
    database = records(desk).database
    for start in range(0, len(letters), 100):
        text = "-".join(letters[start : start + 100])
        found = sa.and_(*(has_word(database, word, sa.literal(text, sa.Text)) for word in words_of(text)))
        assert database.rows(sa.select(found))[0][0], folded(text)


def test_no_search_or_total_finds_a_hidden_value_or_a_quote_of_one(desk, make_desk, monkeypatch):
    add_payment(desk, customer="MÜLLER-7")
    request_refund(desk, reason="broken, says MÜLLER-7, card=4242")
    desk = make_desk(mask=["customer", "card"])
    for query in ({"customer_search": "müller"}, {"customer": "MÜLLER-7"}, {"search": "müller"}, {"search": "4242"}):
        wanted, book = RefundQuery(**query), desk.refunds.book
        found = book.page(ADMIN, wanted, limit=0).total, book.totals(ADMIN, wanted), list(book.export(ADMIN, wanted))
        assert found == (0, [], []), query
    assert refunds(desk, search="BROKEN") == ["R1"]
    monkeypatch.setattr(refund_list, "MAX_MASKED", 0)
    with pytest.raises(BadInput, match="Narrow it"):
        refunds(desk, search="broken")

import io
import re
import zipfile
from datetime import UTC, date, datetime

import pytest
from openpyxl import Workbook

from pausedesk.errors import BadInput
from pausedesk.models.refunds import Payment
from pausedesk.refunds.files.cells import ReadOptions
from tests.support.reading import read_payments, read_requests
from tests.support.workbooks import ods, xls, xlsx
from tests.unit.test_file_kinds import refundable

# Each workbook is read in a new process.
pytestmark = pytest.mark.slow

every_format = pytest.mark.parametrize("save", [xlsx, xls, ods])
HEADER = ["Payment ID", "Customer", "Amount", "Currency", "Date"]
ROW = ["p", None, 5, "GBP"]


def workbook(cells=(), **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for place, value in cells:
            sheet[place] = value
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def with_part(data, name, chunks):
    out = io.BytesIO(data)
    with zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED) as archive, archive.open(name, "w") as part:
        part.writelines(chunks)
    return out.getvalue()


def payments(data, **options):
    return read_payments(data, "in.xlsx", ReadOptions(**options))


def test_typed_cells_read_as_the_person_sees_them():
    sheet = payments(workbook(A=[[], ["March"], HEADER, [], [536365, 17850.0, 100.1 - 100, "gbp", date(2011, 3, 4)]]))
    paid_at = datetime(2011, 3, 4, tzinfo=UTC)
    assert sheet.rows == [
        (5, Payment(payment_id="536365", customer_id="17850", amount=10, currency="GBP", paid_at=paid_at))
    ]


def test_a_number_cell_is_never_ambiguous():
    sheet = payments(workbook(A=[HEADER, ["p", None, 1.234, "KWD"], ["q", None, "12,50", "EUR"]]))
    assert [payment.amount for _, payment in sheet.rows] == [1234, 1250]


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("A2", 12345678901234567, "lost digits"),
        ("A2", date(2011, 3, 4), "format the column as text"),
        ("C2", 1.005, "more decimals"),
        ("C2", -5, "more than zero"),
        ("C2", True, "not an amount"),
        ("C2", date(2011, 3, 4), "not an amount"),
        ("C2", "#DIV/0!", "amount"),
    ],
)
def test_a_bad_cell_is_refused_by_row(place, value, cause):
    sheet = payments(workbook([(place, value)], A=[HEADER, ROW, ["q", "another", 9, *ROW[3:]]]))
    assert [line for line, _ in sheet.rows] == [3]
    assert [(error.line, cause in error.cause) for error in sheet.errors] == [(2, True)]


@pytest.mark.parametrize("column", ["Amount Refunded", "Status", "Customer", "Date", "Currency"])
@pytest.mark.parametrize(
    ("value", "cause"), [("#N/A", "error '#N/A'"), ("#VALUE!", "error '#VALUE!'"), ("=1+1", "no saved result")]
)
def test_an_error_cell_is_never_read_as_empty(column, value, cause):
    rows = [[], [None, "ID", "Amount", column], [None, "p", 5, None], [None, "q", 5, value]]
    sheet = payments(workbook(Cover=[["#N/A"] * 4] * 4, In=rows), currency="GBP")
    assert [payment.payment_id for _, payment in sheet.rows] == ["p"]
    assert [(error.line, cause in error.cause) for error in sheet.errors] == [(4, True)]


def test_a_formula_is_read_by_its_saved_result():
    saved = {
        b'<c r="C2"><f>A</f><v></v></c>': b'<c r="C2"><f>A</f><v>2</v></c>',
        b'<c r="C3"><f>A</f><v></v></c>': b'<c r="C3" t="str"><f>A</f><v></v></c>',
        b'<c r="C4"><f>A</f><v></v></c>': b'<c r="C4" t="e"><f>A</f><v>#N/A</v></c>',
    }
    data, out = workbook(A=[["ID", "Amount", "Refunded"], *([name, 5, "=A"] for name in "pqr")]), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out, "w") as archive:
        for name in source.namelist():
            content = re.sub(rb"<v ?/>", b"<v></v>", source.read(name))
            for before, after in saved.items():
                content = content.replace(before, after)
            archive.writestr(name, content)
    sheet = payments(out.getvalue(), currency="GBP")
    assert [payment.refunded_elsewhere for _, payment in sheet.rows] == [200, 0]
    assert [(e.line, e.cause) for e in sheet.errors] == [(4, "amount_refunded is the spreadsheet error '#N/A'")]


@every_format
def test_every_format_gives_its_values_and_never_reads_an_error_as_empty(save):
    sheet = payments(save([["id", "amount", "refunded"], ["007", 1250.5, ""], ["q", 5, "#N/A"]]), currency="GBP")
    assert [(payment.payment_id, payment.amount) for _, payment in sheet.rows] == [("007", 1250_50)]
    assert [(e.line, e.cause) for e in sheet.errors] == [(3, "amount_refunded is the spreadsheet error '#N/A'")]


@every_format
def test_hidden_requests_are_left_out_and_counted(save):
    rows = [["id", "payment_id", "amount", "currency"], *([name, "P", 5, "GBP"] for name in "abc")]
    sheet = read_requests(save(rows, hidden=(2, 4)), "in", ReadOptions())
    assert ([request.request_id for _, request in sheet.rows], sheet.notes) == (["b"], ["2 hidden rows were left out"])


@every_format
def test_a_hidden_row_adds_no_money_and_still_takes_it_back(save):
    rows = [["id", "amount", "type", "refund_of", "status"], *([name, 100, "", "", ""] for name in "ABCD")]
    rows += [["r", 30, "refund", "A", ""], ["c", 60, "chargeback", "B", ""], ["v", 60, "reversal", "B", ""]]
    data = save([*rows, ["C", 100, "", "", "disputed"]], hidden=range(5, 10))
    sheet = payments(data, currency="GBP", means=(("status", "", "received"),))
    assert (refundable(sheet), sheet.notes[0][:13]) == ({"A": 70_00, "B": 40_00, "C": 0}, "5 hidden rows")


def test_a_hidden_payment_that_has_a_refund_is_doubted_in_case_the_ledger_has_it():
    sheet = payments(xlsx([["id", "amount", "refunded"], ["a", 9, 4], ["b", 9, 0]], hidden=(2, 3)), currency="GBP")
    assert (sheet.rows, [(entry.payment_id, entry.kind) for _, entry in sheet.taken_back]) == ([], [("a", "doubt")])


def test_a_column_with_no_header_is_asked_about():
    with pytest.raises(BadInput, match="which column is"):
        payments(xlsx([["id", "amount", "currency"], ["a", 9, "GBP", "bounced"]]))


def test_the_other_sheets_that_hold_anything_are_named():
    sheet = payments(workbook(In=[HEADER, ROW], Refunds=[["Of", "Back"], ["p", 5]], Blank=[]))
    assert sheet.notes == ["Only the sheet 'In' was read, and not 'Refunds'"]


def test_each_reader_finds_its_own_sheet():
    data = workbook(
        Cover=[["March"]],
        Out=[["Request ID", "Payment ID", "Amount", "Currency"], ["r", "q", 1, "GBP"]],
        In=[HEADER, ROW],
    )
    assert [payment.payment_id for _, payment in payments(data).rows] == ["p"]
    assert [request.request_id for _, request in read_requests(data, "in.xlsx", ReadOptions()).rows] == ["r"]


def test_two_fitting_sheets_need_the_option():
    data = workbook(March=[HEADER, ROW], April=[HEADER, ROW, ROW])
    for options in ({}, {"sheet": "May"}):
        with pytest.raises(BadInput, match="--sheet") as refusal:
            payments(data, **options)
        assert "'March', 'April'" in str(refusal.value)
    assert len(payments(data, sheet="april").rows) == 2


def test_a_workbook_that_unpacks_to_something_huge_is_refused():
    with pytest.raises(BadInput, match="200 MB"):
        payments(with_part(workbook(A=[HEADER]), "xl/big.xml", [b" " * 2**20] * 201))


def test_a_long_string_that_is_used_many_times_counts_each_time():
    with pytest.raises(BadInput, match="200 MB"):
        payments(ods([["a" * 2**20]], repeated=15))


def test_a_small_workbook_that_would_fill_the_memory_is_refused():
    with pytest.raises(BadInput, match="5,000,000 cells"):
        payments(ods([["x"]], repeated=16000))


def test_a_far_away_cell_is_refused_before_the_sheet_is_laid_out():
    with pytest.raises(BadInput, match="5,000,000 cells"):
        payments(workbook([("Z400000", 1)], A=[HEADER, ROW]))


def test_a_damaged_or_old_workbook_says_how_to_save_it():
    for data in (workbook(A=[HEADER])[:500], b"\xd0\xcf\x11\xe0" + bytes(600)):
        with pytest.raises(BadInput, match=r"save it as \.xlsx"):
            payments(data)

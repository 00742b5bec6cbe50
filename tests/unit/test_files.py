import csv
import io
from datetime import UTC, datetime

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from pausedesk.errors import BadInput
from pausedesk.models.money import to_major
from pausedesk.models.refunds import Payment, RefundRequest
from pausedesk.refunds.files.cells import MAX_BYTES, MAX_ROWS, ReadOptions, Sheet
from tests.support.reading import read_payments, read_requests

CLEAN = """\
request_id,payment_id,amount,currency,reason,requested_at
r-1,007,1250.50,GBP,Café crème,2011-03-04 08:26:00
r-2,,22.20,EUR,,2011-03-25 18:28:00
"""
EXPECTED = [
    RefundRequest(
        request_id="r-1",
        payment_id="007",
        amount=125050,
        currency="GBP",
        reason="Café crème",
        requested_at=datetime(2011, 3, 4, 8, 26, tzinfo=UTC),
    ),
    RefundRequest(
        request_id="r-2",
        payment_id="",
        amount=2220,
        currency="EUR",
        requested_at=datetime(2011, 3, 25, 18, 28, tzinfo=UTC),
    ),
]
SEMICOLONS = CLEAN.replace(",", ";")


def requests(text, **options):
    return read_requests(text if isinstance(text, bytes) else text.encode(), "in.csv", ReadOptions(**options))


def payments(text, **options):
    return read_payments(text if isinstance(text, bytes) else text.encode(), "in.csv", ReadOptions(**options))


def amounts(*cells, currency="GBP", **options):
    return payments(
        "id;amount\n" + "".join(f"p{n};{cell}\n" for n, cell in enumerate(cells)), currency=currency, **options
    )


def dated(*cells, **options):
    return payments(
        "id;amount;date\n" + "".join(f"p{n};1;{cell}\n" for n, cell in enumerate(cells)), currency="GBP", **options
    )


def records(sheet):
    assert sheet.errors == []
    return [record for _, record in sheet.rows]


def test_a_clean_file_gives_its_records_by_line():
    assert requests(CLEAN) == Sheet([(2, EXPECTED[0]), (3, EXPECTED[1])], [], [])


@pytest.mark.parametrize(
    "variant",
    [
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=^\n" + CLEAN.replace(",", "^"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace(":00\n", ":00,\n"),
        "Refunds; March\nAmount,2 rows\n\n" + CLEAN.replace("r-2", ",,,\n  \nr-2"),
        CLEAN + "Total,,1272.70,,,\n",
        CLEAN + CLEAN.splitlines()[0],
        CLEAN.replace("request_id,payment_id,amount", "Request ID ,PaymentId,REFUND AMOUNT"),
        SEMICOLONS.replace("1250.50", "£1.250,50").replace("22.20", "22,2 €"),
        CLEAN.replace("2011-03-04", "04/03/2011").replace("2011-03-25", "25/03/2011"),
        CLEAN.replace("2011-03-04", "3/4/11").replace("2011-03-25 18:28:00", "3/25/11 6:28 PM"),
        CLEAN.replace("é", "e\u0301"),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
    ],
    ids=range(19),
)
def test_other_spellings_of_a_file_give_the_clean_result(variant):
    assert records(requests(variant)) == EXPECTED


@pytest.mark.parametrize(
    ("cell", "currency", "minor"),
    [
        ("1,234.5", "GBP", 123450),
        ("1\u202f234,50 EUR", "EUR", 123450),
        ("CHF 1'234.50", "CHF", 123450),
        ("1,234,567", "JPY", 1234567),
        ("₹1,23,456.00", "INR", 12345600),
        ("$.50", "CAD", 50),
        ("US$5", "USD", 500),
        ("12,50 kr.", "DKK", 1250),
        ("kr. 50", "DKK", 5000),
        ("0,125", "KWD", 125),
        ("12.5000", "GBP", 1250),
        ("\uff11\uff12", "GBP", 1200),
    ],
)
def test_an_amount_with_one_meaning_needs_no_option(cell, currency, minor):
    assert records(amounts(cell, currency=currency))[0].amount == minor


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *((cell, "more than zero") for cell in ("-5.00", "(5.00)", "5.00-", "£\u22125", "0.00")),
        *((cell, "not an amount") for cell in ("NaN", "inf", "#WERT!", "GBP.50", "1.2.3", "12 50", "9" * 5000)),
        *((cell, "does not stand for GBP") for cell in ("$5.00", "5.00 EUR", "5k", "5 CR", "about 5", "5²")),
        ("1.005", "more decimals"),
        ("1.25E+03", "exponent"),
        ("12,50", "--decimal"),
        ("", "empty"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_amount_is_refused_by_row(cell, cause):
    sheet = amounts("1.00", cell, "2.00")
    assert [(line, payment.amount) for line, payment in sheet.rows] == [(2, 100), (4, 200)]
    assert [(error.line, cause in error.cause) for error in sheet.errors] == [(3, True)]


def test_the_column_or_the_option_settles_the_decimal_mark():
    assert records(amounts("1,234", "5.00"))[0].amount == 123400
    assert records(amounts("1,230", "5,00"))[0].amount == 123
    assert records(amounts("1,230", decimal="comma"))[0].amount == 123


@pytest.mark.parametrize("cells", [("1,234", "5"), ("1.234",), ("1,234", "1.00", "2.00", "3,00"), ("1,50", "1.50")])
def test_an_ambiguous_amount_stops_the_file(cells):
    with pytest.raises(BadInput, match=rf"in.csv: line 2.*'{cells[0]}'.*--decimal"):
        amounts(*cells)


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2011-03-04T08:26:00.25-05:30", "2011-03-04T13:56:00.250000"),
        ("2011/3/4 12:05 AM", "2011-03-04T00:05:00"),
        ("Fri, 04 Mar 2011 08:00:00 GMT+1", "2011-03-04T07:00:00"),
        ("March 4th, 2011", "2011-03-04T00:00:00"),
        ("04-Mar-11", "2011-03-04T00:00:00"),
        ("20110304", "2011-03-04T00:00:00"),
        ("03.03.2011", "2011-03-03T00:00:00"),
        ("40606.5", "2011-03-04T12:00:00"),
    ],
)
def test_a_date_with_one_meaning_needs_no_option(cell, moment):
    assert records(dated(cell))[0].paid_at.isoformat() == moment + "+00:00"


@pytest.mark.parametrize("cell", ["31/02/2011", "March 2011", "12", "2011-03-04 08:00 EST", "03/25/2011"])
def test_a_bad_date_is_refused_by_row(cell):
    assert [error.line for error in dated("25/03/2011", cell, "26/03/2011").errors] == [3]


def test_an_ambiguous_date_stops_the_file_until_the_option_settles_it():
    with pytest.raises(BadInput, match=r"line 3: '03/04/2011'.*--date-order dmy.*--date-order mdy"):
        dated("2011-03-25", "03/04/2011")
    assert records(dated("03/04/2011", date_order="mdy"))[0].paid_at == datetime(2011, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16le", "utf-16be", "windows-1252"])
def test_the_result_names_the_encoding_and_the_layout(encoding):
    sheet = requests((("\ufeff" if "16" in encoding else "") + CLEAN).encode(encoding))
    assert (records(sheet), sheet.read_as) == (EXPECTED, f"Read as {encoding} text, in the desk's own layout")


def test_any_other_encoding_is_named_by_the_person():
    data = "id,amount,currency\nщит-1,5,EUR\n".encode("cp1251")
    assert records(payments(data, encoding="cp1251"))[0].payment_id == "щит-1"
    with pytest.raises(BadInput, match="--encoding"):
        payments("id,amount,currency,customer\np,5,JPY,これは生成された名前です、\n".encode("shift_jis"))


@pytest.mark.parametrize(
    ("name", "read"),
    [("A\tB", "A B"), ("A \r\nB", "A B"), ("A\u202eB", "AB"), *((n, n) for n in ("👩\u200d💻 ❤\ufe0f", "a\u200cb"))],
)
def test_a_customers_name_can_have_any_space_or_emoji(name, read):
    assert records(payments(f'id,amount,currency,customer\np,5,GBP,"{name}"\n'))[0].customer_id == read


def test_stripes_export_loads_as_it_is():
    sheet = payments(
        "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Status,Customer ID,amount (metadata)\n"
        'ch_1,2024-01-31 10:00,"1,792.00",20.00,usd,true,Paid,cus_1,3\n'
        ",2024-02-02 11:00,10.00,,gbp,,requires_payment_method,,\n"
        "ch_3,2024-02-03 11:00,10.00,0.00,gbp,true,Failed,cus_2,\n"
        "ch_4,2024-02-03 11:00,10.00,10.00,gbp,false,Refunded,cus_2,\n"
    )
    paid_at = datetime(2024, 1, 31, 10, tzinfo=UTC)
    assert records(sheet) == [
        Payment(
            payment_id="ch_1",
            customer_id="cus_1",
            amount=179200,
            currency="USD",
            paid_at=paid_at,
            refunded_elsewhere=2000,
        )
    ]
    assert sheet.notes == ["Columns that were not read: 'amount (metadata)'", "3 unpaid rows were skipped"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",5,GBP,,", "payment_id is empty"),
        ("x" * 201 + ",5,GBP,,", "longer than 200"),
        ("p\0,5,GBP,,", "NUL"),
        ("p\u200b,5,GBP,,", "invisible"),
        ("5.36365E+11,5,GBP,,", "lost digits"),
        ("#N/A,5,GBP,,", "spreadsheet error"),
        ("p,#DIV/0!,GBP,,", "amount is the spreadsheet error"),
        ("p,5,,,", "currency is empty"),
        ("p,5,pounds,,", "ISO 4217"),
        ("p,1,250.00,GBP,,", "more cells"),
        ('"p"x,5,GBP,,', "quotation marks"),
        ("p,5,GBP,6,", "more than the amount"),
        ("p,5,GBP,,Refunded", "how much"),
        ("--,5,GBP,,", "not an id"),
    ],
    ids=lambda value: ascii(value[:16]),
)
def test_a_bad_row_costs_only_itself(row, cause):
    text = f"id,amount,currency,refunded,status\n{row}\ngood,5,GBP,,paid\n"
    sheet = payments(text, means=(("status", "", "received"),))
    assert [(line, payment.payment_id) for line, payment in sheet.rows] == [(3, "good")]
    assert [(error.line, cause in error.cause) for error in sheet.errors] == [(2, True)]


def test_a_currency_with_no_decimals_leaves_no_doubt_about_a_separator():
    assert [payment.amount for payment in records(amounts("1,200円", "3,000", currency="JPY"))] == [1200, 3000]
    with pytest.raises(BadInput, match="--decimal"):
        payments("id;amount;currency\na;1,200;JPY\nb;1,200;KWD\n")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_no_mark_asks_for_the_encoding(encoding):
    with pytest.raises(BadInput, match="with --encoding"):
        requests(CLEAN.encode(encoding))
    assert records(requests(CLEAN.encode(encoding), encoding=encoding)) == EXPECTED


def test_lines_are_numbered_as_an_editor_shows_them():
    sheet = requests(f'Title\n\nid,payment,amount,reason\nr,p,1,"a\r\nb"\nr,p,1,{"x" * 2001}\nr,p,1,\n', currency="gbp")
    assert [(line, request.reason) for line, request in sheet.rows] == [(4, "a\nb"), (7, "")]
    assert [error.line for error in sheet.errors] == [6]


def test_an_open_quotation_mark_names_the_lines_that_it_swallowed():
    (error,) = requests(CLEAN.replace("Café", '"Café')).errors
    assert "lines 2 to 3" in error.cause


def test_an_id_that_was_written_as_a_float_is_the_whole_number():
    sheet = requests("id,payment,amount\n1.10,536365.0,5\n", currency="GBP")
    assert [(request.request_id, request.payment_id) for request in records(sheet)] == [("1.10", "536365")]


def test_a_unit_in_the_header_is_honoured():
    assert records(payments("id,Amount (EUR)\np,5\n"))[0].currency == "EUR"
    assert records(payments("id,Amount (cents),currency\np,500,EUR\n"))[0].amount == 500
    with pytest.raises(BadInput, match="which column is"):
        payments("id,Amount (thousands),currency\np,500,EUR\n")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("p,5,GBP\n", {}, "which column is payment_id, amount"),
        ("Title\nid,currency\n", {}, "which column is amount"),
        ("id,amount,Amount,currency\n", {}, "more than once"),
        ("id,amount\np,5\n", {}, "--currency"),
        ("id,amount\np,5\n", {"currency": "ABC"}, "--currency"),
        (CLEAN, {}, "import the file as refunds"),
        (b"id,amount\n\x81\x8d,5\n", {}, "--encoding"),
        (b"id,amount\n\xe9,5\n", {"encoding": "utf-8"}, "--encoding"),
        ("id,amount\n", {"encoding": "hex"}, "--encoding"),
    ],
)
def test_a_problem_with_the_whole_file_is_named(text, options, message):
    with pytest.raises(BadInput, match=message):
        payments(text, **options)


def test_a_file_past_a_limit_is_refused():
    with pytest.raises(BadInput, match="20 MB"):
        payments(b"x" * (MAX_BYTES + 1))
    with pytest.raises(BadInput, match="100,000 rows"):
        amounts(*["1"] * (MAX_ROWS + 1))


IDS = st.text("abcXYZ0189-_,;\"'é退", min_size=1, max_size=8)
REQUESTS = st.builds(
    RefundRequest,
    request_id=IDS,
    payment_id=IDS | st.just(""),
    amount=st.integers(1, 10**12),
    currency=st.sampled_from(["GBP", "JPY", "KWD"]),
    reason=st.text("ab ,;|\t\n\"'=£ü退款😀", max_size=20).map(str.strip),
    requested_at=st.integers(0, 2**31).map(lambda seconds: datetime.fromtimestamp(seconds, UTC)),
)


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(
    written=st.lists(REQUESTS, min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    numbers=st.sampled_from([("point", ",."), ("point", " ."), ("comma", ".,"), ("comma", " ,")]),
    days=st.sampled_from([("dmy", "%d/%m/%Y"), ("mdy", "%m/%d/%Y"), ("mdy", "%Y-%m-%d")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_file_reads_back_as_written_or_asks_for_an_option(written, separator, numbers, days, encoding):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator)
    writer.writerow(CLEAN.splitlines()[0].split(","))
    for request in written:
        amount = f"{to_major(request.amount, request.currency):,}".translate(str.maketrans(",.", numbers[1]))
        moment = request.requested_at.strftime(f"{days[1]} %H:%M:%S")
        writer.writerow([request.request_id, request.payment_id, amount, request.currency, request.reason, moment])
    data = out.getvalue().encode(encoding)
    assert records(requests(data, decimal=numbers[0], date_order=days[0])) == written
    try:
        assert records(requests(data)) == written
    except BadInput as error:
        assert "could be" in str(error)

"""Reads a file with no desk, so with no saved layouts and no ledger."""

from pausedesk.models.refunds import Payment, RefundRequest
from pausedesk.refunds.files.cells import Kind, ReadOptions, Sheet, errors_prefixed
from pausedesk.refunds.files.payments import payments_in
from pausedesk.refunds.files.reading import FileReading
from pausedesk.refunds.files.requests import requests_in
from pausedesk.refunds.files.table import open_file, table_in


def read_payments(data: bytes, name: str, options: ReadOptions) -> Sheet[Payment]:
    """Raises `BadInput` for a problem with the whole file."""
    with errors_prefixed(name):
        return payments_in(_reading(data, "payments", options))


def read_requests(data: bytes, name: str, options: ReadOptions) -> Sheet[RefundRequest]:
    with errors_prefixed(name):
        return requests_in(_reading(data, "refunds", options))


def _reading(data: bytes, kind: Kind, options: ReadOptions) -> FileReading:
    return FileReading(table_in(open_file(data, options), kind, options), options)

"""Read payments and refund requests from CSV and Excel files: bytes in, records and row errors out."""

from pausedesk.files.records import read_payments, read_requests
from pausedesk.files.shapes import MAX_BYTES, MAX_ROWS, ReadOptions, RowError, Sheet

__all__ = ["MAX_BYTES", "MAX_ROWS", "ReadOptions", "RowError", "Sheet", "read_payments", "read_requests"]

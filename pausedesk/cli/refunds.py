"""`refunds`."""

import typer

from pausedesk.access import OPERATOR
from pausedesk.cli.common import JsonFlag, command, opened, print_json, print_table
from pausedesk.models.money import show, to_major
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def refunds(settings: Settings, as_json: JsonFlag = False) -> None:
    """List the ledger's refunds in order of arrival."""
    with opened(settings) as desk:
        rows = desk.refunds.all(OPERATOR)
        if as_json:
            print_json(
                {
                    "request_id": refund.request_id,
                    "payment_id": refund.payment_id,
                    "amount": str(to_major(refund.amount, refund.currency)),
                    "currency": refund.currency,
                    "status": refund.status,
                    "thread_id": refund.thread_id,
                    "decided_by": refund.decided_by,
                    "provider_id": refund.provider_id,
                    "detail": refund.detail,
                }
                for refund in rows
            )
        else:
            print_table(
                ("REQUEST", "PAYMENT", "AMOUNT", "STATUS", "DETAIL"),
                ((r.request_id, r.payment_id, show(r.amount, r.currency), r.status, r.detail) for r in rows),
            )

"""`refunds`, `reconcile`, `remedy`, `void` and `lift`."""

from datetime import datetime
from operator import attrgetter
from typing import Annotated, Literal

import typer

from pausedesk.cli.common import JsonFlag, command, opened, print_json, print_table, records, say
from pausedesk.errors import Refused
from pausedesk.models.days import Days
from pausedesk.models.money import show
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer()

_DAY = ["%Y-%m-%d"]
PaymentId = Annotated[str, typer.Argument(metavar="PAYMENT")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")]


@app.command()
@command
def refunds(
    settings: Settings,
    customer: Annotated[str, typer.Option(metavar="ID", help="Only this customer's.")] = "",
    trouble: Annotated[bool, typer.Option("--trouble", help="Only those that are in trouble.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the ledger's refunds in order of arrival."""
    settings.require_refunds()
    with records(settings) as desk:
        from pausedesk.store.refunds.refund_list import RefundQuery

        query = RefundQuery(customer=customer, in_trouble=trouble)
        if as_json:
            rows = desk.book.export(OPERATOR, query)
            print_json({**row, "amount": str(row["amount"]), "requested": str(row["requested"])} for row in rows)
        else:
            found = desk.book.all(OPERATOR, query)
            print_table(
                ("REQUEST", "PAYMENT", "AMOUNT", "STATUS", "DETAIL"),
                ((r.request_id, r.payment_id, show(r.amount, r.currency), r.status, r.why or r.detail) for r in found),
            )


@app.command()
@command
def reconcile(
    settings: Settings,
    settle: Annotated[
        bool, typer.Option("--settle", help="First take over what the provider has, and say what changed.")
    ] = False,
    since: Annotated[datetime | None, typer.Option(formats=_DAY, metavar="DAY", help="The first day.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=_DAY, metavar="DAY", help="The last day.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List where the ledger and the provider differ, and exit 1 if they do. It never moves money."""
    settings.require_refunds()
    with records(settings) as desk:
        days = Days(since and since.date(), until and until.date(), desk.book.provider().zone)
        result = desk.book.reconcile(OPERATOR, settle=settle, days=days)
    if as_json:
        print_json(map(vars, result.differences))
    elif result.differences:
        cells = attrgetter("request_id", "payment_id", "provider_id", "kind", "ledger", "provider")
        print_table(
            ("REQUEST", "PAYMENT", "PROVIDER'S ID", "DIFFERENCE", "LEDGER", "PROVIDER", "--SETTLE"),
            ((*cells(each), "mends it" if each.can_settle else "cannot") for each in result.differences),
        )
    for difference in result.settled:
        say(difference.as_settled)
    say(result.summary)
    if result.differences:
        raise typer.Exit(1)


@app.command()
@command
def remedy(
    settings: Settings,
    action: Annotated[
        Literal["retry", "release", "again", "dismiss"], typer.Argument(metavar="retry|release|again|dismiss")
    ],
    request_id: Annotated[str, typer.Argument(metavar="REQUEST")],
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="Who does it.")],
) -> None:
    """Retry a refund now, release its amount, request it again, or take it off the list of troubles."""
    settings.require_refunds()
    who = settings.local_person(name)
    with opened(settings, runs=action in ("retry", "again")) as desk:
        from pausedesk.refunds.remedies import remedies_for

        if action not in (offered := remedies_for(before := desk.refunds.book.one(who, request_id))):
            new = f" It was requested again as {before.followed_by}." if before.followed_by else ""
            theirs = ", ".join(offered) or "none"
            raise Refused(f"{action} does not apply. {before.summary}.{new} Its remedies are: {theirs}")
        refund = getattr(desk.refunds.remedies, action)(who, request_id)
        source = desk.sources.named(who)
        if action == "retry":
            source.indexer.catch_up()
            source.chores["finished refunds"].run()
        if action in ("retry", "again"):
            source.applier.apply(refund.thread_id)
        say(f"{refund.request_id}: {desk.refunds.book.one(who, refund.request_id).summary}")


@app.command()
@command
def void(settings: Settings, payment_id: PaymentId, reason: Reason) -> None:
    """Remove a payment that was imported wrongly and has no refund, so that it can be imported again."""
    settings.require_refunds()
    with opened(settings) as desk:
        payment = desk.refunds.remedies.void(OPERATOR, payment_id, reason)
    say(f"The payment {payment.payment_id}, of {show(payment.amount, payment.currency)}, is voided.")


@app.command()
@command
def lift(settings: Settings, payment_id: PaymentId, reason: Reason) -> None:
    """End the hold on a payment, as when its dispute is won."""
    settings.require_refunds()
    with opened(settings) as desk:
        payment = desk.refunds.remedies.lift(OPERATOR, payment_id, reason)
    say(f"The payment {payment.payment_id} is no longer held.")

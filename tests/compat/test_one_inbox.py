"""One inbox in a browser decides a thread of each kind of source."""

import json
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect

from pausedesk_client import Desk
from tests.support.browsing import click, rows, sees, serious_faults
from tests.support.foreign import config, log_of
from tests.support.named_graphs import NAMED
from tests.support.paths import ROOT
from tests.support.places import eventually
from tests.support.servers import Application
from tests.support.shapes import ORDER

SETTINGS = """
[sources.orders-prod]
checkpoints = "orders.sqlite"
graphs.orders.target = "orders.py:graph"

[sources.billing]
checkpoints = "billing.sqlite"
resume = "application"

[sources.mail]
resume = "application"

[sources.shop]
server.url = {url}
server.headers.x-api-key = {key}
"""


def test_four_threads_of_one_name_are_each_decided_in_their_own_source(place, guarded_servers, new_page):
    shop = Application(guarded_servers["agent-server"])
    Path("orders.py").write_text('from tests.support.named_graphs import NAMED\ngraph = NAMED["asks"](None)')
    Path("pausedesk.toml").write_text(
        SETTINGS.format(url=json.dumps(shop.served.url), key=json.dumps(shop.headers["x-api-key"]))
    )
    with (
        closing(shop.http),
        SqliteSaver.from_conn_string("orders.sqlite") as orders,
        SqliteSaver.from_conn_string("billing.sqlite") as billing,
    ):
        savers = {"orders-prod": orders, "billing": billing, "mail": InMemorySaver()}
        graphs = {name: NAMED["asks"](saver) for name, saver in savers.items()}
        for graph in graphs.values():
            graph.invoke(ORDER, config("42"))
        # A server's thread ids are UUIDs.
        served = shop.start("asks")
        with (
            place.serve(env={"PYTHONPATH": str(ROOT)}) as url,
            closing(Desk(url, source="mail")) as mail,
            closing(Desk(url, source="billing")) as bills,
        ):
            mail.report(savers["mail"], "42")
            page = new_page(url)
            expect(rows(page)).to_have_count(4)
            assert serious_faults(page, ".pd-workspace") == []
            answers = {"orders-prod": True, "billing": False, "mail": True, "shop": False}
            for name, answer in answers.items():
                page.get_by_role("navigation", name="Sources").get_by_role("link", name=name).click()
                expect(rows(page)).to_have_count(1)
                sees(page, f"This decides in {name}")
                click(page, "Yes" if answer else "No")
                expect(rows(page)).to_have_count(0)
            for name, client in (("mail", mail), ("billing", bills)):
                with client.next_decision(thread_id="42", timeout=60) as decision:
                    graphs[name].invoke(decision.command, config("42"))
            eventually(lambda: log_of(graphs["orders-prod"], "42") and shop.log(served))
            logs = {name: log_of(graph, "42") for name, graph in graphs.items()} | {"shop": shop.log(served)}
            assert logs == {name: [["?", answer]] for name, answer in answers.items()}

            page.goto(f"{url}/thread?id=42")
            page.get_by_role("link", name="42 in billing").click()
            expect(page.locator(".pd-source")).to_have_text("billing")
            page.goto(f"{url}/threads")
            sees(page, "4 threads")

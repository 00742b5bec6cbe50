"""Trying a policy and re-running a thread, in Chromium."""

from playwright.sync_api import expect

from pausedesk.graphs.attached import Attached
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.integration.test_automatic import transfer
from tests.integration.test_replay import RULE, TIERS, edit
from tests.support.acting import ADMIN, APPROVE, REJECT, decide, pauses, waiting
from tests.support.agents import agent, asking_for
from tests.support.browsing import act_as, button, click, double_click, download, fill, open_section, sees
from tests.support.demos import launch
from tests.support.foreign import config


def test_a_policy_is_tried_on_the_page_and_its_misses_are_linked_and_exported(desk, url, new_page):
    decide(desk, waiting(desk, "R1", "80"), REJECT), decide(desk, waiting(desk, "R2", "60"))
    page = new_page(f"{url}/policy")
    page.get_by_text("The policy in force", exact=True).click()
    expect(page.locator(".pd-line").filter(has_text="GBP above 1,000")).to_contain_text("2 approvers")
    for text, said in (
        ("", "only an example"),
        ("[[rules", "not valid TOML"),
        (TIERS, "approved 1 case that a person did not"),
    ):
        fill(page, "Tiers and rules, as TOML", text)
        click(page, "Replay")
        sees(page, said)
    sees(page, "2 to 0 reviews")
    assert '"amount": "80.00"' in download(page, "JSON Lines")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Refund R1").click()
    sees(opened.value, "Rejected by reviewer-1")


def test_a_trial_shows_an_edit_and_its_text_outlasts_a_reload_outside_the_url(saver, make_desk, place, new_page):
    desk = make_desk([Attached(name="app", graph=(graph := agent(saver)))])
    for amount, reply in [*((amount, APPROVE) for amount in range(1, 21)), (100, edit(49.99, "<b>*b*</b>"))]:
        graph.invoke(asking_for(transfer(amount)), config(f"t{amount}"))
        decide(desk, pauses(desk, f"t{amount}")[0].id, reply)
    text = "port = 9\n" + RULE.replace("50", "100") + "# a long remark\n" * 200
    when = 'when = [{ field = "args.amount", at_least = 1 }, { field = "args.to[0]", equals = "a" }]'
    (place.folder / "pausedesk.toml").write_text(
        f'[[policy.rules]]\nname = "Pay"\ntool = "pay"\n{when}\nonly = true\nautomatic = true'
    )
    with place.serve(foreign=True) as url:
        page = new_page(f"{url}/policy")
        page.get_by_text("The policy in force", exact=True).click()
        sees(page, "tool pay; field args.amount, at least 1; field args.to[0], equals a; no other argument")
        box, adds = page.get_by_role("textbox", name="Tiers and rules"), page.get_by_role("checkbox", name="Together")
        box.fill(text)
        page.get_by_text("Together with the policy in force").click()
        click(page, "Replay")
        sees(page, "Not part of the trial: port.")
        expect(page).to_have_url(f"{url}/policy?adds=false")
        page.reload()
        expect(box).to_have_value(text)
        expect(adds).not_to_be_checked()
        click(page, "Replay")
        sees(page, "transfer(account=a, amount=100)")
        sees(page, "account from a to <b>*b*</b>; transfer's amount from 100 to 49.99")
        assert ['""amount"": 100}' in (csv := download(page)), '""amount"": 49.99}' in csv] == [True, True]
        page.get_by_role("button", name="Look for rules").click()
        sees(page, "Approved all 20 times")
        box.fill("# not yet replayed")
        page.reload()
        expect(box).to_have_value("# not yet replayed")
        open_section(page, "Audit")
        expect(box).to_have_count(0)
        open_section(page, "Policy")
        expect(box).to_have_value("# not yet replayed")


def test_a_trials_text_is_kept_though_typed_before_the_pages_scripts_arrive_and_can_be_emptied(url, new_page):
    page, held = new_page(f"{url}/audit"), []
    page.route("**/BidiComponent.*.js", lambda route: held.append(route))
    page.goto(f"{url}/policy")
    (box := page.get_by_role("textbox", name="Tiers and rules")).fill("[[rules")
    click(page, "Replay")
    sees(page, "not valid TOML")
    assert held
    page.unroute("**/BidiComponent.*.js")
    page.wait_for_function("Object.values(sessionStorage).some(kept => kept.includes('[[rules'))", timeout=20_000)
    page.reload()
    expect(box).to_have_value("[[rules")
    click(page, "Replay")
    sees(page, "not valid TOML")
    box.fill("")
    page.reload()
    click(page, "Replay")
    sees(page, "only an example")


def test_a_double_click_makes_one_rerun_and_shows_it_beside_its_original(desk, url, new_page):
    thread = launch(desk, "editorial")
    first = list(desk.history.checkpoints(ADMIN, thread.id))[1]["checkpoint_id"]
    page = new_page(f"{url}/thread?id={thread.id}&at={first}")
    act_as(page, "developer")
    page.get_by_role("button", name="Re-run from here").click()
    fill(page, "Edit (JSON)", '{"title": "generated tides"}')
    double_click(button(page, "Re-run"))
    expect(page.get_by_role("link", name="Its history")).to_have_count(2)
    sees(page, "generated tides")
    desk.indexer.catch_up()
    assert desk.threads.page(ADMIN, ThreadQuery(), limit=9).total == 2

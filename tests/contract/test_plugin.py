"""What every `Plugin` must do. A new plug-in joins by adding a branch to the `case` fixture."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from pausedesk.formats import format_of
from pausedesk.models.data import MASK
from pausedesk.plugin import Repeated
from pausedesk.refunds.audit_sentences import describe
from pausedesk.refunds.plugin import RefundPlugin
from pausedesk.rules.policy import Policy
from pausedesk.rules.terms import Terms
from pausedesk.store.desk.audit import AuditQuery
from tests.support.acting import DEVELOPER, add_payment, pauses
from tests.support.records import records


@pytest.fixture(params=["refunds"])
def case(desk):
    """A plug-in on the desk's database, a launch of one of its graphs, and the question at which that waits."""
    kept = records(desk)
    plugin = RefundPlugin(desk.settings, kept.database, kept.audit, desk.store_name, None)
    add_payment(desk)
    given = {"request_id": "R1", "payment_id": "P1", "amount": "45.00", "currency": "GBP"}
    launch = desk.launcher.launch(DEVELOPER, "refund", given)
    desk.applier.apply(launch.thread_id)
    another = replace(launch, thread_id="another", input=launch.input | {"request_id": "R2"})
    [pause] = pauses(desk, launch.thread_id)
    return SimpleNamespace(plugin=plugin, kept=kept, launch=launch, another=another, pause=pause)


def test_its_graphs_are_built_in_and_have_names_of_their_own(case):
    names = [graph.name for graph in case.plugin.graphs if graph.built_in]
    assert case.launch.graph in names
    assert len(set(names)) == len(case.plugin.graphs)


def test_a_repeated_request_names_its_first_thread(case):
    with pytest.raises(Repeated) as repeated:
        case.plugin.check_launch(case.launch.graph, case.launch.input)
    assert repeated.value.thread_id == case.launch.thread_id


def test_what_it_records_with_a_launch_goes_with_that_transaction(case):
    plugin, launch, head = case.plugin, case.another, case.kept.audit.verify().head
    with pytest.raises(Repeated), case.kept.database.write():
        plugin.record_launch(launch)
        plugin.check_launch(launch.graph, launch.input)
    plugin.check_launch(launch.graph, launch.input)
    assert case.kept.audit.verify().head == head


def test_it_gives_terms_keywords_and_facts_of_its_question_and_changes_nothing(case):
    plugin, question, head = case.plugin, format_of(case.pause), case.kept.audit.verify().head
    assert [(type(name), isinstance(terms, Terms)) for name, terms in plugin.terms(question, Policy())] == [(str, True)]
    assert {type(word) for word in plugin.keywords(question)} == {str}
    assert {type(sentence) for sentence in plugin.facts(question).shown(1).values()} == {str}
    assert case.kept.audit.verify().head == head


def test_it_has_nothing_to_say_of_a_failure_or_of_what_is_masked(case):
    failure = format_of(replace(case.pause, kind="error", value=None, error="KeyError"))
    assert (list(case.plugin.terms(failure, Policy())), list(case.plugin.keywords(failure))) == ([], [])
    assert case.plugin.facts(failure) is None
    assert list(case.plugin.keywords(format_of(replace(case.pause, value=MASK)))) == []


def test_it_describes_its_own_audit_entries_only(case):
    described = {entry.action: bool(describe(entry)) for entry in case.kept.audit.entries(AuditQuery(), None)}
    assert (described.pop("launch"), set(described.values())) == (False, {True})


def test_its_chores_and_topics_work_when_there_is_nothing_to_do(case):
    head = case.kept.audit.verify().head
    for chore in case.plugin.chores.values():
        chore.run()
    for topic in case.plugin.topics:
        assert (case.kept.database.rows(topic.items), list(topic.items.selected_columns.keys())) == ([], ["id", "team"])
    assert case.kept.audit.verify().head == head

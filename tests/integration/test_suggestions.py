"""A suggested rule, pasted in, approves nothing outside what people approved."""

import random
from copy import deepcopy
from itertools import count
from types import SimpleNamespace

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from pausedesk import ApprovalRequest
from pausedesk.formats import format_of
from pausedesk.graphs.attached import Attached
from pausedesk.history.proposals import proposal
from pausedesk.models.data import canonical, now
from pausedesk.models.threads import Pause
from pausedesk.store.desk.insights import Period
from tests.integration.test_automatic import still_waiting
from tests.support.acting import ADMIN, APPROVE, REJECT, decide, pauses
from tests.support.foreign import config


def calls(*arguments, tool="buy"):
    reviews = [{"action_name": tool, "allowed_decisions": ["approve", "reject"]}]
    return {"action_requests": [{"name": tool, "args": each} for each in arguments], "review_configs": reviews}


def request(**given):
    return ApprovalRequest(**{"title": "Top up", "currency": "GBP", "customer": "C-1"} | given).model_dump()


@pytest.fixture
def shop(saver, make_desk):
    """A graph that asks what it is given, and a desk whose people decide that."""
    builder = StateGraph(dict).add_node("ask", lambda state: {"said": interrupt(state["question"])})
    graph, numbers = builder.add_edge(START, "ask").compile(saver), count()

    def open_desk(**settings):
        return make_desk([Attached(name="app", graph=graph)], **settings)

    def ask(question):
        graph.invoke({"question": question}, config(thread_id := f"t{next(numbers)}"), durability="sync")
        return thread_id

    def decided(approved, rejected=(), **settings):
        desk = open_desk(**settings)
        for thread_id, reply in [*((ask(q), APPROVE) for q in approved), *((ask(q), REJECT) for q in rejected)]:
            decide(desk, pauses(desk, thread_id)[0].id, reply, ADMIN)
        return desk

    return SimpleNamespace(ask=ask, decided=decided, open_desk=open_desk)


def pasted(desk):
    text = "\n".join(each.toml for each in desk.suggestions.of(ADMIN, Period()))
    return proposal(text, desk.settings.policy, adds=True).policy


def approves(policy, question):
    place = {"thread_id": "t", "checkpoint_ns": "", "checkpoint_id": "c", "path": ("ask",)}
    pause = Pause(id="p", kind="question", since=now(), value=question, **place)
    return bool(
        policy.requirement(format_of(pause), SimpleNamespace(source="default", graph="app", owner=None)).automatic
    )


def test_a_desk_under_its_own_suggestion_leaves_all_else_to_people_and_suggests_it_no_more(shop):
    def order(**changes):
        return {"amount": 5, "price": 7, "currency": "GBP", "to": ["a"]} | changes

    policy = pasted(shop.decided([calls(order(amount=n, price=n + 0.5)) for n in range(1, 21)]))
    desk = shop.open_desk(policy={"rules": [rule.model_copy(update={"sample": 0}) for rule in policy.rules]})
    changes = [{"price": 250000}, {"amount": "999999.00"}, {"amount": "5"}, {"amount": -5}, {"amount": 0}]
    changes += [{"currency": "KWD"}, {"currency": "gbp"}, {"to": ["a", "b"]}, {"to": "a"}, {"urgent": True}]
    left = [shop.ask(calls(order(**each))) for each in changes]
    left += [shop.ask(calls({"amount": 5, "currency": "GBP", "to": ["a"]})), shop.ask(calls(order(), tool="sell"))]
    left.append(shop.ask(calls(order(), order())))
    shop.ask(calls(order()))
    assert (still_waiting(desk), desk.suggestions.of(ADMIN, Period())) == (sorted(left), [])


def test_nothing_is_suggested_where_an_argument_cannot_be_held(shop):
    kinds = {
        "free text": lambda n: {"amount": n, "note": f"Order {n}"},
        "numbered recipients": lambda n: {"amount": n, "to": 4000 + n},
        "amounts in text": lambda n: {"amount": f"{n}.00"},
        "masked": lambda n: {"amount": n, "bank": {"iban": "GB1"}},
        "null": lambda n: {"amount": n, "limit": None},
        "dotted": lambda n: {"a.amount": n},
        "unprintable": lambda n: {"amount": n, "to": "a\x7f"},
        "opposed": lambda n: {"quantity": n, "price": 21 - n},
        "plain": lambda n: {"amount": n},
    }
    questions = [calls(*(args(n) for args in kinds.values())) for n in range(1, 21)]
    # Twenty calls, but one decision.
    desk = shop.decided([*questions, calls(*[{"price": 1}] * 20)], mask=["iban"])
    assert [each.when for each in desk.suggestions.of(ADMIN, Period())] == [
        [{"field": "args.amount", "at_least": 1, "at_most": 20}]
    ]


def test_a_request_is_held_to_its_title_customer_currency_and_details(shop):
    policy = pasted(shop.decided([request(amount=n * 100, details={"to": "a"}) for n in range(1, 21)]))
    changes = [{"amount": 2001}, {"currency": "KWD"}, {"title": "Close"}, {"customer": "C-2"}, {"customer": None}]
    changes += [{"details": {"to": "b"}}, {"details": {"to": "a", "also": "b"}}, {"why": "It looks odd"}, {}]
    approved = [approves(policy, request(**{"amount": 500, "details": {"to": "a"}} | each)) for each in changes]
    assert approved == [False] * 8 + [True]


ODD = [None, True, False, 0, 1, -1, 3.5, 250000, -250000, "5", "", "a", "A", "JPY", [], {}, ["a"], [2, 2], {"0": "a"}]
QUANTITIES = ("amount", "unitPrice", "qty")


def drawn(chance, shape):
    """A call of this shape, in which a range stands for a quantity."""
    if isinstance(shape, dict):
        return {key: drawn(chance, each) for key, each in shape.items()}
    if isinstance(shape, list):
        return [drawn(chance, each) for each in shape]
    return chance.choice(shape) if isinstance(shape, range) else shape


def mutated(chance, value, others):
    """With one part replaced, added, doubled or left out."""
    value = holder = deepcopy(value)
    while holder:
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.8):
            break
        holder = holder[key]
    way = chance.randrange(6) if holder else 0
    if way == 0 and isinstance(holder, dict):
        holder[chance.choice(["extra", "amount", "to"])] = deepcopy(chance.choice(ODD))
    elif way == 0:
        holder.append(holder[0])
    elif way == 1:
        del holder[key]
    elif way == 2:
        holder[key] = chance.choice(others).get(key, "other")
    else:
        holder[key] = chance.randint(-40, 60) if way == 3 else deepcopy(chance.choice(ODD))
    return value


def is_no_more_than(call, seen, key=None):
    """The same in all but its quantities, which are no further from zero and on the same side."""
    if isinstance(call, dict) and isinstance(seen, dict):
        return call.keys() == seen.keys() and all(is_no_more_than(call[key], seen[key], key) for key in call)
    if isinstance(call, list) and isinstance(seen, list):
        return len(call) == len(seen) and all(map(is_no_more_than, call, seen))
    if key in QUANTITIES and {type(call), type(seen)} <= {int, float}:
        return 0 <= call <= seen or seen <= call < 0
    return canonical(call) == canonical(seen)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_a_pasted_suggestion_approves_lies_between_calls_that_people_approved(shop, seed):
    chance = random.Random(seed)
    amounts = [range(5, 20), range(20, 50), range(-30, -3), range(1, 9)]
    more = [{"lines": [{"sku": 'x"\\é[*]', "qty": range(1, 4), "unitPrice": range(3, 9)}]}, {"account": 7}]
    more += [{"to": ["a", "b"], "urgent": False}, {"to": "a", "options": {"retry": True}}, {"to": "b"}, {}]
    shapes = [
        {"amount": chance.choice(amounts), "currency": chance.choice(["GBP", "JPY"]), **each} for each in more
    ] + [{}]
    batches = [[drawn(chance, shape) for shape in shapes] for _ in range(30)]
    approved = [each for batch in batches for each in batch]
    rejected = [max((batch[at] for batch in batches), key=lambda each: abs(each["amount"])) for at in (1, 4)]
    policy = pasted(shop.decided([calls(*batch) for batch in batches], [calls(*rejected)]))

    probes = [mutated(chance, chance.choice(approved), approved) for _ in range(1500)]
    probes += [drawn(chance, shape) for shape in shapes * 40]
    let = [each for each in [*probes, *rejected] if approves(policy, calls(each))]
    assert (len(policy.rules) >= 5, 150 < len(let) < 900) == (True, True)
    for call in let:
        assert any(is_no_more_than(call, each) for each in approved), call
        assert "lines" in call or any(is_no_more_than(each, call) for each in approved), call
        assert not any(is_no_more_than(each, call) for each in rejected), call

"""`Plugin`: how a feature that has graphs and records of its own joins the desk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pausedesk.errors import AlreadyDecided
from pausedesk.formats import Approval, Format, headline, shortened
from pausedesk.formats.cards import Part
from pausedesk.models.cases import Case
from pausedesk.models.decisions import Launch, Requirement, Vote
from pausedesk.models.inbox import Headline
from pausedesk.models.people import Scope
from pausedesk.models.threads import Pause, Shows, Thread
from pausedesk.rules.policy import Policy, Whose
from pausedesk.rules.terms import NamedTerms
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.notices import Topic

if TYPE_CHECKING:
    from pausedesk.graphs.attached import Attached


class Chore(NamedTuple):
    """Work that a running desk repeats. It must be safe to run in several processes at once."""

    every_seconds: float
    run: Callable[[], None]


class Repeated(AlreadyDecided):
    """The same request was launched before, as this thread."""

    def __init__(self, message: str, thread_id: str) -> None:
        super().__init__(message)
        self.thread_id = thread_id


class Standing(NamedTuple):
    """Where a thread's business stands now, which can be otherwise than when the thread ended."""

    text: str
    is_well: bool
    named: Sequence[str] = ()
    """The people whose approval or rejection the text tells of."""


class Facts(Protocol):
    """What a plug-in's own records say of a question, at this moment."""

    def shown(self, amount: int | None) -> Mapping[str, str]:
        """By name, the sentences that a person sees before approving this amount. Their vote's entry keeps them."""


class Plugin(Protocol):
    """A plug-in is asked only about the launches and pauses of its own graphs."""

    graphs: Sequence["Attached"]
    chores: Mapping[str, Chore]
    topics: Sequence[Topic]

    def check_launch(self, graph: str, payload: Any) -> None:
        """Raise `Repeated` or another refusal, before the launch is recorded and in its transaction."""

    def record_launch(self, launch: Launch) -> None:
        """Write the plug-in's own records, in the launch's transaction."""

    def record_refusal(self, thread: Thread, by: str) -> None:
        """Someone has given the thread up for good. This is in that decision's transaction."""

    def standing(self, graph: str, thread_id: str, shown: Shows) -> Standing | None: ...

    def terms(self, question: Format, policy: Policy) -> NamedTerms:
        """What the question needs, on top of the policy's rules. It depends on nothing but these two."""

    def asked_under(self, question: Format, policy: Policy) -> Format | str:
        """The question as its graph would ask it under another policy. If it would not ask, the name of those terms."""

    def unasked(self, scope: Scope | None, period: Period) -> Iterator[Case]:
        """What its graphs approved without pausing, each with the question that they would have asked."""

    def keywords(self, question: Format) -> Sequence[str]:
        """More words by which to find a question, which may be masked."""

    def facts(self, question: Format) -> Facts | None: ...

    def details(self, question: Format) -> Mapping[str, Any]:
        """By label, what to show in the place of a masked question's details. Empty to leave them as they are."""

    def subject(self, thread: Thread) -> Headline | None:
        """What the thread is about, masked. It is the headline of a pause that asks no question, such as a failure."""


@dataclass
class Rulebook:
    """What the policy and the plug-in of a thread's graph say of a question."""

    policy: Policy
    plugins: Callable[[str], Mapping[str | None, Plugin]]
    """Gives those of a source, by the name of each of their graphs."""

    def plugin(self, thread: Whose) -> Plugin | None:
        return self.plugins(thread.source).get(thread.graph)

    def requirement(self, thread: Whose, question: Format, answer: Any = None) -> Requirement:
        plugin = self.plugin(thread)
        return self.policy.requirement(question, thread, answer, plugin.terms(question, self.policy) if plugin else ())

    def replayed(self, case: Case, question: Format) -> Requirement:
        """The terms that a question of the past would get now."""
        asked = plugin.asked_under(question, self.policy) if (plugin := self.plugin(case)) else question
        if isinstance(asked, str) and self.policy.rejecting(question, case.source, case.graph):
            return self.requirement(case, question)
        if isinstance(asked, str):
            return Requirement(sources=(asked,), automatic=(asked,), policy_digest=self.policy.digest)
        return self.requirement(case, asked)

    def lapsed(self, votes: Sequence[Vote], pause: Pause, requirement: Requirement) -> list[Vote]:
        """The votes that were cast under an earlier policy, and that this one would have refused."""
        return [
            vote
            for vote in votes
            if vote.voter in requirement.barred or not requirement.admits(vote.roles, vote.at - pause.since)
        ]

    def counting(self, thread: Thread, question: Format, votes: Sequence[Vote]) -> list[Vote]:
        """The votes that have not lapsed."""
        lapsed = self.lapsed(votes, question.pause, self.requirement(thread, question)) if votes else []
        return [vote for vote in votes if vote not in lapsed]

    def headline(self, thread: Thread, shown: Pause, votes: Sequence[Vote] = ()) -> Headline:
        """The headline of a masked pause, with the amount that its votes approve."""
        plugin = self.plugin(thread) if shown.kind not in ("question", "unreadable") else None
        if plugin and (subject := plugin.subject(thread)):
            return shortened(subject)
        return headline(shown, votes[0].answer if votes and Approval.of(shown) else None)

    def record_refusal(self, thread: Thread, by: str) -> None:
        if plugin := self.plugin(thread):
            plugin.record_refusal(thread, by)

    def standing(self, thread: Whose, thread_id: str, shown: Shows) -> Standing | None:
        return plugin.standing(thread.graph or "", thread_id, shown) if (plugin := self.plugin(thread)) else None

    def keywords(self, thread: Thread, question: Format) -> Sequence[str]:
        return plugin.keywords(question) if (plugin := self.plugin(thread)) else ()

    def facts(self, thread: Thread, question: Format) -> Facts | None:
        return plugin.facts(question) if (plugin := self.plugin(thread)) else None

    def parts(self, thread: Thread, shown: Format, head: Headline, facts: Facts | None) -> list[Part]:
        parts, plugin = shown.parts(head.title), self.plugin(thread)
        if plugin and facts and (details := plugin.details(shown)):
            parts = [part for part in parts if part.kind != "data"]
            parts += [Part("fact", label, text) for label, text in details.items() if text]
        now = facts.shown(head.amount) if facts else {}
        return [*(Part("now", label.capitalize(), text) for label, text in now.items()), *parts]

"""Finds the terms that nobody whom the settings name can meet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pausedesk.errors import Finding
from pausedesk.formats import format_of
from pausedesk.models.decisions import Requirement
from pausedesk.models.people import Person, same_name
from pausedesk.models.threads import Pause, Thread
from pausedesk.people.tokens import Tokens
from pausedesk.plugin import Rulebook
from pausedesk.rules.access import OPERATOR, Access
from pausedesk.rules.terms import Terms
from pausedesk.settings import Settings

_FIX = "Give more people the role and the team, under [people] or [groups], or change the policy."


@dataclass(frozen=True)
class Staffing:
    settings: Settings
    access: Access
    tokens: Tokens
    rulebook: Rulebook
    with_tiers: bool

    def of_policy(self) -> Iterator[Finding]:
        policy = self.settings.policy
        named: list[tuple[str, Terms]] = [
            (f"The rule “{rule.name}”", rule) for rule in policy.rules if not (rule.automatic or rule.reject)
        ]
        if self.with_tiers:
            named += [(f"A tier of {currency}", tier) for currency, tiers in policy.tiers.items() for tier in tiers]
        lacking: dict[str, list[str]] = {}
        for name, terms in named:
            roles = (terms.role,) if terms.role else ()
            if why := self._lack(Requirement(approvers=terms.approvers, roles=roles)):
                lacking.setdefault(f"needs {why}", []).append(name)
            if terms.escalate_to and (why := self._lack(Requirement(roles=(terms.escalate_to,)))):
                lacking.setdefault(f"escalates to {why}", []).append(name)
        for why, names in lacking.items():
            more = f" So do {len(names) - 1} more." if len(names) > 1 else ""
            yield Finding("problem", f"{names[0]} {why}.{more}", _FIX)

    def of_pause(self, thread: Thread, pause: Pause) -> Finding | None:
        """Several rules, a team and a barred requester can add up to terms that none of them has alone."""
        if pause.kind not in ("question", "breakpoint"):
            return None
        why = self._lack(self.rulebook.requirement(thread, format_of(pause)), thread)
        if why:
            return Finding("problem", f"The pause at {'/'.join(pause.path)} needs {why}.", _FIX)
        if thread.team is None and self.settings.gives_teams:
            key = self.settings.each_source[thread.source].team_key
            fix = f"If it belongs to one, give {key} as text: LangGraph stores no list or UUID."
            return Finding("advice", "It has no team, so everyone with a role sees it.", fix)
        return None

    def _lack(self, terms: Requirement, thread: Thread | None = None) -> str | None:
        team = thread.team if thread else None

        def can(who: Person) -> bool:
            sees = team is None or team in who.teams or who.sees_every_thread or (thread and thread.owner == who.name)
            has_roles = self.access.may(who, "decide") and who.roles.issuperset(terms.roles)
            return bool(sees) and has_roles and who.name not in terms.barred

        anyone, people = self._people()
        able = len({who.name for who in people if can(who)})
        if can(anyone) or able >= terms.approvers:
            return None
        wanted = f"{terms.approvers} people" if terms.approvers > 1 else "someone"
        wanted += f" in the team {team}" if team else ""
        wanted += f" with the role {' and '.join(terms.roles)}" if terms.roles else ""
        return f"{wanted}, and the settings name {f'only {able}' if able else 'nobody'} who could decide so"

    def _people(self) -> tuple[Person, list[Person]]:
        """The most that a stranger could be, and everyone who is named. Only the sign-in knows who is in a group."""
        settings = self.settings
        if not settings.has_sign_in:
            return settings.local_person("anyone at all"), [*map(settings.local_person, settings.people)]
        people = [settings.person(name, settings.groups) for name in settings.people]
        people += [
            replace(OPERATOR, name=same_name(token.person), roles=frozenset(token.roles), teams=frozenset(token.teams))
            for token in self.tokens.all(OPERATOR)
            if token.status == "active"
        ]
        return settings.person("anyone at all", settings.groups), people

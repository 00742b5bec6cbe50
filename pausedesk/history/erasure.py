"""An admin's erasure: finds a subject's threads in every source, and has each source erase its own."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain

from pausedesk.errors import Ambiguous, BadInput, DeskError, NotFound, Stale, Unavailable
from pausedesk.history.eraser import Books, Eraser, batches
from pausedesk.models.data import ERASED, NAME_LIMIT, cut, storable
from pausedesk.models.erasure import Erasure, Spared, Subject
from pausedesk.models.people import Person, same_name
from pausedesk.people.permits import Permits
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.finding import Finder, every_store
from pausedesk.store.desk.shelves import Shelves, sources_by_store

_NO_SOURCE = "its store is not among the sources now. Erase it with the settings or options that name that store"


@dataclass(frozen=True)
class Erasures:
    permits: Permits
    database: Database
    shelves: Shelves
    books_of: Callable[[str], Books]
    """By the store's name."""
    eraser_of: Callable[[str], Eraser]
    catch_up: Callable[[str], None]
    """These two are by the source's name."""

    def erase(self, who: Person, subject: Subject, *, dry_run: bool = False, confirmed: str | None = None) -> Erasure:
        """`confirmed` is the `mark` of the dry run that the person saw."""
        with self.permits.attempt(who, "administer", "erase"):
            subject = _checked(subject)
        if confirmed and self.erase(who, subject, dry_run=True).mark != confirmed:
            raise Stale("What would be erased has changed since it was counted, so nothing was erased. Count it again")
        result, sources = Erasure(dry_run), sources_by_store(self.shelves.of(who, subject.source))
        down = self._index(sources, subject)
        stores = sources if subject.source or who.source else [*sources, *every_store(self.database)]
        found = {store: self._find(store, subject) for store in dict.fromkeys(stores)}
        _check_named(subject, {sources.get(store, store): found[store] for store in stores}, [*sources.values()], down)
        # A customer's records in the books are of no source, so the first to come by erases them.
        customer = subject.customer
        for store, thread_ids in found.items():
            if (source := sources.get(store)) is None:
                result.spared += (Spared(store, thread_id, _NO_SOURCE) for thread_id in sorted(thread_ids))
            elif source not in down and (thread_ids or not subject.thread_ids):
                eraser = self.eraser_of(source)
                for batch in batches(sorted(self._with_copies(store, thread_ids))):
                    eraser.erase(who.name, subject.kind, batch, result)
                eraser.erase_rest(who.name, result, owner=subject.owner, customer=customer)
                customer = None
                try:
                    if not dry_run:
                        eraser.finish()
                except Unavailable as error:
                    result.spared.append(Spared(source, None, f"its files still hold the text. {error}"))
        result.spared += (Spared(source, None, why) for source, why in down.items())
        return result

    def _index(self, sources: dict[str, str], subject: Subject) -> dict[str, str]:
        """Bring the index up to date, so that it has the newest threads. Gives the sources that are down, with why."""
        named = {store: self._find(store, subject) for store in sources if subject.thread_ids}
        is_placed = subject.thread_ids and set(subject.thread_ids) <= set(chain(*named.values()))
        down = {}
        for source in (source for store, source in sources.items() if not is_placed or named[store]):
            try:
                self.catch_up(source)
            except DeskError as error:
                down[source] = f"it cannot be read. {error}"
        return down

    def _find(self, store: str, subject: Subject) -> set[str]:
        finder = Finder(self.database, store)
        if subject.owner:
            return set(finder.of_owner(subject.owner))
        if subject.customer:
            return {*finder.of_customer(subject.customer), *self.books_of(store).of_customer(subject.customer)}
        return {thread_id for batch in batches(subject.thread_ids) for thread_id in finder.known(batch)}

    def _with_copies(self, store: str, thread_ids: Iterable[str]) -> set[str]:
        copies, found = defaultdict(list), set(waiting := list(thread_ids))
        for original, copy in chain(Finder(self.database, store).copies(), self.books_of(store).copies()):
            copies[original].append(copy)
        while waiting:
            waiting += (more := set(copies.get(waiting.pop(), ())) - found)
            found |= more
        return found


def _checked(subject: Subject) -> Subject:
    """With the names spelled as the desk stores them."""
    owner, customer = ((name or "").strip() for name in (subject.owner, subject.customer))
    given = [subject.thread_ids or None, subject.owner, subject.customer]
    if given.count(None) != 2 or not (subject.thread_ids or owner or customer) or ERASED in (owner, customer):
        raise BadInput("Name what to erase in one way: threads by their ids, an owner, or a customer")
    return replace(
        subject,
        thread_ids=tuple(dict.fromkeys(map(storable, subject.thread_ids))),
        owner=storable(cut(same_name(owner), NAME_LIMIT)) or None,
        customer=storable(customer) or None,
    )


def _check_named(subject: Subject, found: dict[str, set[str]], sources: list[str], down: dict[str, str]) -> None:
    """A mistyped id, or one that could mean two threads, stops the erasure before it begins."""
    for thread_id in subject.thread_ids:
        places = [name for name, thread_ids in found.items() if thread_id in thread_ids]
        if len(here := [name for name in places if name in sources]) > 1:
            raise Ambiguous(f"Nothing was erased. Several sources have a thread {cut(thread_id, 64)!r}", here)
        if not (places or down):
            raise NotFound(f"Nothing was erased. The desk has no thread {cut(thread_id, 64)!r}")
        for name in places if here else ():
            if name not in sources:
                found[name].remove(thread_id)

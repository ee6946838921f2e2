"""The check on every write: across a group's states, no object vanishes or multiplies.

It counts the objects in the old and in the new bytes, and does not care how the new were made.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace

from msgspec import Struct, structs

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic, StatekitError, some, warning
from statekit.state.balance import Balance
from statekit.state.identity import (
    Identity,
    Tracked,
    identities_by_key,
    is_by_attributes,
    short_hash,
    tracked,
)
from statekit.state.matcher import Matcher, Renaming, successors
from statekit.store.records import StateSummary
from statekit.store.renamings import matcher_since
from statekit.store.stored_state import CurrentState, last_recorded
from statekit.write.context import Allow
from statekit.write.proposal import Edit, Objection, Proposal, Replacement

MOST_NAMED = 30
STILL_EXIST = "The real objects would go on existing, and Terraform would not know of them."


class Transfer(Struct, frozen=True, kw_only=True):
    """What one write does to the objects of its state."""

    sources: Set[str] = frozenset()  # The states that lose an object which this one gains.
    partners: Set[str] = frozenset()  # Those, and the states that gain one which it loses.
    forgotten: Sequence[InstanceAddress] = ()  # Objects that go, though nothing named them.
    returning: Sequence[Tracked] = ()  # Objects that a replacement adds.
    brought_back: Sequence[Tracked] = ()  # Objects that a partner may hold by now.
    new_ids: Sequence[Tracked] = ()  # Objects whose new ID may be another object's.
    renaming: Renaming = {}  # Of the objects that get another ID or type.
    reimports: Sequence[tuple[str, str]] = ()  # Old and new addresses of objects that keep an ID.
    findings: Sequence[Diagnostic] = ()


def conserve(proposals: Sequence[Proposal]) -> dict[str, Transfer]:
    """By the state's identity. Raises if an edit loses or gains an object that it did not name."""
    writing = [each for each in proposals if isinstance(each, Edit | Replacement)]
    edits = [each for each in writing if isinstance(each, Edit)]
    balances = {each.identity: each.old.balance_with(each.new) for each in writing}
    transfers = {each.identity: Transfer() for each in proposals}
    meant: defaultdict[str, Counter[Identity]] = defaultdict(Counter)
    for edit in edits:
        transfers[edit.identity], explained = _what_was_meant(edit, balances)
        for identity, counts in explained.items():
            meant[identity].update(counts)
    balances = {identity: each.without(meant[identity]) for identity, each in balances.items()}
    # An object that only moves within the group counts once as lost and once as gained.
    total: Counter[Identity] = Counter()
    for balance in balances.values():
        total.update(balance.counts)
    for each in writing:
        balance = balances[each.identity]
        if isinstance(each, Replacement):
            transfers[each.identity] = _of_a_replacement(each, balance, total)
        elif unexplained := balance.lost(total) + balance.gained(total):
            raise _fault(f"it would lose or double {some(e.address for e in unexplained)}")
    if any(total.values()) and len(edits) == len(writing):
        raise _fault("it does not make every change that it lists")
    sources = _sources(balances)
    for identity, found in sources.items():
        destinations = {other for other, theirs in sources.items() if identity in theirs}
        transfers[identity] = structs.replace(
            transfers[identity], sources=found, partners=found | destinations
        )
    return transfers


def destinations_first(
    proposals: Sequence[Proposal], transfers: Mapping[str, Transfer]
) -> list[Proposal]:
    """The order of writing. A state that gains an object comes before the one that loses it, so a
    crash between the two leaves the object in both and never in neither. Where two states swap
    objects no order can do that, and only the store has the object until `recover` has run."""
    waiting = {each.identity: each for each in proposals if each.new}
    ordered: list[Proposal] = []
    while waiting:
        # Goes from a state to one that gains from it, until none does or the way leads in a circle.
        name, seen = next(iter(waiting)), set()
        while name not in seen:
            seen.add(name)
            name = next((other for other in waiting if name in transfers[other].sources), name)
        ordered.append(waiting.pop(name))
    return [*ordered, *(each for each in proposals if not each.new)]


def shared_ids(proposal: Proposal, transfer: Transfer) -> Iterator[Objection]:
    """IDs may repeat, and no plan shows whether these do by chance, so the user must say."""
    changed = {each.identity for each in transfer.new_ids if not is_by_attributes(each.identity)}
    holders: defaultdict[Identity, list[InstanceAddress]] = defaultdict(list)
    types = {kind for kind, _ in changed}
    for identity, address in proposal.new.objects(types) if proposal.new and changed else ():
        if identity in changed:
            holders[identity].append(address)
    if shared := [address for found in holders.values() if len(found) > 1 for address in found]:
        text = f"these now share a type and an ID with one another: {some(shared, MOST_NAMED)}"
        hint = "If they are one real object, destroying either destroys both."
        yield Objection(naming(Diagnostic(text, hint, code="shared-id"), shared), Allow.NO_VERIFY)


def naming(finding: Diagnostic, addresses: Iterable[InstanceAddress]) -> Diagnostic:
    return replace(finding, addresses=tuple(dict.fromkeys(map(str, addresses))))


def _fault(problem: str) -> StatekitError:
    return StatekitError(
        f"the new state does not conserve objects: {problem}",
        "Nothing was written. This is a fault in statekit; please report it.",
    )


def _what_was_meant(
    edit: Edit, balances: Mapping[str, Balance]
) -> tuple[Transfer, Mapping[str, Counter[Identity]]]:
    """Also gives, for each state, the differences in its counts that the edit's intent explains."""
    intent, old, new = edit.intent, balances[edit.identity].old, edit.new.state
    explained: defaultdict[str, Counter[Identity]] = defaultdict(Counter)
    own, findings = explained[edit.identity], []
    if old and (named := tracked(old, intent.forgets)):
        own.subtract(each.identity for each in named)
        if crowded := [a for a, n in Counter(each.address for each in named).items() if n > 1]:
            text = f"the deposed objects of {some(crowded, MOST_NAMED)} are forgotten too"
            findings.append(naming(warning(text), crowded))
    if old and intent.forgets_deposed:
        own.subtract(
            identities_by_key(old, address)[key] for address, key in intent.forgets_deposed
        )
        objects = (f"{address} (deposed {key})" for address, key in intent.forgets_deposed)
        text = f"this forgets {some(objects, MOST_NAMED)}"
        findings.append(naming(warning(text, STILL_EXIST), dict(intent.forgets_deposed)))
    own.update(each.identity for each in tracked(new, intent.adds))
    brought_back, new_ids, renaming = _restored(edit)
    for source, was_at, address in intent.rewrites:
        first = balances[source].old
        was = identities_by_key(first, was_at) if first else {}
        for key, after in identities_by_key(new, address).items():
            if was.get(key, after) != after:
                renaming[short_hash(was[key])] = short_hash(after)
                new_ids.append(Tracked(after, address))
                explained[source][was[key]] -= 1  # As if it had always had its new identity.
                explained[source][after] += 1
    transfer = Transfer(
        brought_back=brought_back,
        new_ids=new_ids,
        renaming=renaming,
        reimports=[] if renaming else _reimports(edit),
        findings=findings,
    )
    return transfer, explained


def _restored(edit: Edit) -> tuple[list[Tracked], list[Tracked], dict[str, str]]:
    """The objects that come back, those of them that later steps gave another identity, and the
    renaming that leads to what they all have now."""
    brought_back, new_ids, renaming = [], [], {}
    for address, origin in edit.intent.restores.items():
        for key, now in identities_by_key(edit.new.state, address).items():
            came_as = origin.identities.get(key, now)
            brought_back.append(Tracked(came_as, address))
            if came_as != now:
                new_ids.append(Tracked(now, address))
                renaming[short_hash(came_as)] = short_hash(now)
            if origin.matcher:
                renaming[origin.matcher.hash_today(came_as)] = short_hash(now)
    return brought_back, new_ids, _without_bystanders(renaming, edit.old)


def _without_bystanders(renaming: Renaming, live: CurrentState) -> dict[str, str]:
    """An object that comes back takes up the identity that it last had, unless another has it."""
    changes = {old: new for old, new in renaming.items() if old != new}
    held = {short_hash(each.identity) for each in live.objects()} if changes else set()
    return {old: new for old, new in changes.items() if old not in held}


def _reimports(edit: Edit) -> list[tuple[str, str]]:
    imported = {change.address for change in edit.changes if change.action == "import"}
    return [
        (str(old), str(new))
        for state, old, new in (edit.intent.rewrites if imported else ())
        if state == edit.identity and str(new) in imported and old != new
    ]


def _of_a_replacement(
    replacement: Replacement, balance: Balance, total: Counter[Identity]
) -> Transfer:
    """An object that the content lacks is forgotten, unless it is there under another identity, or
    was brought in by a run that is being undone."""
    live, source = replacement.old, replacement.entry.source
    lost, gained = _lost(live, balance, total), balance.gained(total)
    renaming: dict[str, str] = {}
    if source:
        matcher = matcher_since(source.summary, live) if lost else Matcher()
        pairing = matcher.pair(lost, gained)
        new_ids, lost, gained = pairing.on_both_sides, pairing.only_today, pairing.only_earlier
    else:
        held = {each.identity for each in live.objects()} if gained else set()
        new_ids = [each for each in gained if each.identity in held]
        fresh = [each for each in gained if each.identity not in held]
        changed, lost = successors(lost, fresh, ids_may_change=replacement.was_edited)
        renaming = _back_to_earlier_identities(replacement, fresh)
        renaming |= {short_hash(old): short_hash(new) for old, new in changed}
    may_go = replacement.brought_in() if lost else Counter()
    taken_back, forgotten = list[InstanceAddress](), list[InstanceAddress]()
    for identity, address in lost:
        may_go[identity] -= 1
        (forgotten if may_go[identity] < 0 else taken_back).append(address)
    text = f"this forgets what the run brought in: {some(taken_back, MOST_NAMED)}"
    is_worth_a_note = taken_back and not replacement.entry.moved_to
    has_partners = live.history.latest.partners or (source and source.partners)
    return Transfer(
        forgotten=forgotten,
        returning=gained,
        brought_back=gained if has_partners else (),
        new_ids=new_ids,
        renaming=renaming,
        findings=[naming(Diagnostic(text, severity="info"), taken_back)] if is_worth_a_note else (),
    )


def _back_to_earlier_identities(replacement: Replacement, fresh: list[Tracked]) -> dict[str, str]:
    """A content of the user's has no known age, so every recorded change may lie after it."""
    if not (fresh and (matcher := matcher_since(StateSummary(), replacement.old))):
        return {}
    matcher = matcher.only_if_distinct(each.identity for each in replacement.new.objects())
    renaming = {matcher.hash_today(identity): short_hash(identity) for identity, _ in fresh}
    return _without_bystanders(renaming, replacement.old)


def _lost(live: CurrentState, balance: Balance, total: Counter[Identity]) -> list[Tracked]:
    """What no state of the group gets. A missing or damaged state goes by its last record."""
    if live.readable_state:
        return balance.lost(total)
    last = last_recorded(live.backend, live.history)
    recorded = Balance.between(last.readable_state, balance.new, is_sound=bool(last.sound_state))
    counts = Counter(total)
    counts.subtract(balance.counts)
    counts.update(recorded.counts)
    return recorded.lost(counts)


def _sources(balances: Mapping[str, Balance]) -> dict[str, set[str]]:
    """For each state, those that lose an object which it gains."""
    losers: defaultdict[Identity, set[str]] = defaultdict(set)
    for name, balance in balances.items():
        for identity in -balance.counts:
            losers[identity].add(name)
    return {
        name: {source for identity in +balance.counts for source in losers.get(identity, ())}
        for name, balance in balances.items()
    }

"""The check on every write: across a transaction's states, no object vanishes or multiplies.

It counts the objects in the old and in the new bytes, and does not care how the new were made.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic, StatekitError, some, warning
from statekit.state.identity import (
    Identity,
    Tracked,
    identities_by_key,
    is_by_attributes,
    tracked,
)
from statekit.state.model import State
from statekit.transaction.balance import MOST_NAMED, STILL_EXIST, Balance, naming
from statekit.transaction.model import PlannedWrite
from statekit.transaction.replacements import judge_push, judge_restore
from statekit.transaction.stored_state import CurrentState


def check_conservation(states: Sequence[CurrentState], writes: list[PlannedWrite]) -> None:
    """Notes what each write forgets and brings back, and puts destinations before their sources."""
    old = {live.backend.identity: live for live in states}
    writing = {p.backend.identity: p for p in writes if p.new}
    balances = {
        identity: Balance(old[identity], planned.new.readable_state)
        for identity, planned in writing.items()
        if planned.new
    }
    for identity, planned in writing.items():
        _excuse_what_was_asked(planned, balances[identity], balances)
    total: Counter[Identity] = Counter()
    for balance in balances.values():
        balance.counts = Counter({each: n for each, n in balance.counts.items() if n})
        total.update(balance.counts)
    for identity, planned in writing.items():
        if planned.restored:
            judge_restore(old[identity], planned, balances[identity], total)
        elif planned.pushed:
            judge_push(old[identity], planned, balances[identity], total)
        elif unexplained := balances[identity].lost(total) + balances[identity].gained(total):
            raise _fault(f"it would lose or double {some(e.address for e in unexplained)}")
        if new := balances[identity].new:
            _report_shared_identities(planned, new)
    if any(total.values()) and not any(p.restored or p.pushed for p in writing.values()):
        raise _fault("it does not make every change that it lists")
    sources = _sources(balances)
    for destination, found in sources.items():
        writing[destination].partners |= found
        for source in found:
            writing[source].partners.add(destination)
    order = _destinations_first(sources)
    writes.sort(key=lambda planned: order.get(planned.backend.identity, len(order)))


def _fault(problem: str) -> StatekitError:
    return StatekitError(
        f"the new state does not conserve objects: {problem}",
        "Nothing was written. This is a fault in statekit; please report it.",
    )


def _excuse_what_was_asked(
    planned: PlannedWrite, balance: Balance, balances: Mapping[str, Balance]
) -> None:
    intent, old, new = planned.intent, balance.old, balance.new
    if old and (named := tracked(old, intent.forgets)):
        balance.counts.update(each.identity for each in named)
        if crowded := [a for a, n in Counter(each.address for each in named).items() if n > 1]:
            text = f"the deposed objects of {some(crowded, MOST_NAMED)} are forgotten too"
            planned.result.findings.append(naming(warning(text), crowded))
    if old and intent.forgets_deposed:
        balance.counts.update(identities_by_key(old, a)[key] for a, key in intent.forgets_deposed)
        objects = (f"{address} (deposed {key})" for address, key in intent.forgets_deposed)
        text = f"this forgets {some(objects, MOST_NAMED)}"
        planned.result.findings.append(
            naming(warning(text, STILL_EXIST), dict(intent.forgets_deposed))
        )
    if new is None:
        return
    balance.counts.subtract(each.identity for each in tracked(new, intent.adds))
    for source, was_at, address in intent.rewrites:
        first = balances[source]
        was = identities_by_key(first.old, was_at) if first.old else {}
        for key, after in identities_by_key(new, address).items():
            if was.get(key, after) != after:
                planned.new_identities.append((was[key], after))
                planned.new_ids.append(Tracked(after, address))
                first.counts[was[key]] += 1  # As if it had always had its new identity.
                first.counts[after] -= 1


def _report_shared_identities(planned: PlannedWrite, new: State) -> None:
    """IDs may repeat, and no plan shows whether these do by chance, so the user must say."""
    changed = {each.identity for each in planned.new_ids if not is_by_attributes(each.identity)}
    holders: defaultdict[Identity, list[InstanceAddress]] = defaultdict(list)
    for identity, address in tracked(new) if changed else ():
        holders[identity] += [address] * (identity in changed)
    if shared := [address for found in holders.values() if len(found) > 1 for address in found]:
        text = f"these now share a type and an ID with one another: {some(shared, MOST_NAMED)}"
        hint = "If they are one real object, destroying either destroys both."
        planned.risk(naming(Diagnostic(text, hint, code="shared-id"), shared))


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


def _destinations_first(sources: Mapping[str, set[str]]) -> dict[str, int]:
    """So that a crash doubles an object and never loses it. Where two states swap objects no order
    is safe, and `recover` closes the gap."""

    def in_order(waiting: dict[str, set[str]]) -> Iterator[str]:
        while waiting:
            still_needed = {source for found in waiting.values() for source in found}
            yield (name := next((n for n in waiting if n not in still_needed), next(iter(waiting))))
            del waiting[name]

    return {name: number for number, name in enumerate(in_order(dict(sources)))}

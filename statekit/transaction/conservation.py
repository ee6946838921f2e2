"""The check on every write: across a transaction's states, no object vanishes or multiplies.

It counts the objects in the old and in the new bytes, and does not care how the new were made.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic, StatekitError, note, plural, some, warning
from statekit.state.identity import Identity, Tracked, differing, identities_at, tracked
from statekit.state.model import State
from statekit.transaction.model import PlannedWrite
from statekit.transaction.stored_state import CurrentState, StoredState, last_recorded

MOST_NAMED = 30


class Balance:
    """How the objects of one state differ between two contents."""

    def __init__(self, old: StoredState, new: State | None) -> None:
        self.old, self.new = old.readable_state, new
        self.left, self.arrived = differing(self.old, new)
        self.counts = Counter(each.identity for each in self.arrived)
        self.counts.subtract(Counter(each.identity for each in self.left))
        if self.old and new and not old.sound_state:
            for each in tracked(new):  # A damaged state may store one object twice.
                self.counts[each.identity] = max(self.counts[each.identity], 0)

    def lost(self, counts: Mapping[Identity, int]) -> list[Tracked]:
        """Its own objects among those that `counts` is short of."""
        short = {i: min(-n, -self.counts[i]) for i, n in counts.items() if n < 0}
        return _likeliest(self.left, short, self.new)

    def gained(self, counts: Mapping[Identity, int]) -> list[Tracked]:
        extra = {i: min(n, self.counts[i]) for i, n in counts.items() if n > 0}
        return _likeliest(self.arrived, extra, self.old)


def _likeliest(
    candidates: list[Tracked], wanted: dict[Identity, int], other: State | None
) -> list[Tracked]:
    """Where an ID repeats, those whose address does not hold it on the other side too."""
    found = [each for each in candidates if wanted.get(each.identity, 0) > 0]
    found.sort(key=lambda e: bool(other and e.identity in identities_at(other, e.address)))
    chosen = []
    for each in found:
        wanted[each.identity] -= 1
        chosen += [each] if wanted[each.identity] >= 0 else []
    return chosen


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
            _judge_restore(old[identity], planned, balances[identity], total)
        elif unexplained := balances[identity].lost(total) + balances[identity].gained(total):
            raise _fault(f"it would lose or double {some(e.address for e in unexplained)}")
    if any(total.values()) and not any(planned.restored for planned in writing.values()):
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
            planned.result.findings.append(_naming(warning(text), crowded))
    if new is None:
        return
    balance.counts.subtract(each.identity for each in tracked(new, intent.adds))
    for source, was_at, address in intent.rewrites:
        first = balances[source]
        was = identities_at(first.old, was_at) if first.old else []
        for before, after in zip(was, identities_at(new, address), strict=False):
            first.counts[before] += 1  # As if it had always had its new identity.
            first.counts[after] -= 1


def _judge_restore(
    live: CurrentState, planned: PlannedWrite, balance: Balance, total: Counter[Identity]
) -> None:
    """All that a restored content holds is an addition, but nothing that it lacks was named."""
    assert planned.restored is not None
    if live.is_unsupported:
        text = "statekit cannot read this state, so it cannot tell which objects would be forgotten"
        planned.objections.append(Diagnostic(text, "`statekit validate` says why."))
    lost = balance.lost(total)
    if not live.readable_state:
        lost = _lost_since_last_record(live, balance, total)
    may_go = planned.restored.brought_in() if lost else Counter()
    taken_back, others = list[InstanceAddress](), list[InstanceAddress]()
    for identity, address in lost:
        may_go[identity] -= 1
        (taken_back if may_go[identity] >= 0 else others).append(address)
    if taken_back:
        text = f"this forgets what the run brought in: {some(taken_back, MOST_NAMED)}"
        planned.result.findings.append(_naming(note(text), taken_back))
    if others and not live.readable_state:
        _report_incomplete_restore(live, planned, others)
    elif others:
        text = f"would forget {plural(len(others), 'live object')}: {some(others, MOST_NAMED)}"
        hint = "The real objects would go on existing, and Terraform would not know of them."
        planned.objections.append(_naming(Diagnostic(f"the restore {text}", hint), others))
    if live.history.latest.partners or planned.restored.partners:
        planned.brings_back = balance.gained(total)


def _lost_since_last_record(
    live: CurrentState, balance: Balance, total: Counter[Identity]
) -> list[Tracked]:
    """What a missing or damaged state last held, and no state of the transaction gets back."""
    recorded = Balance(last_recorded(live.backend, live.history), balance.new)
    counts = Counter(total)
    counts.subtract(balance.counts)
    counts.update(recorded.counts)
    return recorded.lost(counts)


def _report_incomplete_restore(
    live: CurrentState, planned: PlannedWrite, lacking: list[InstanceAddress]
) -> None:
    """If it has partners, those objects may be another state's half of a move."""
    text = f"the restored content lacks {some(lacking, MOST_NAMED)}, which the state last held"
    hint = "`statekit history` shows its later runs and snapshots."
    if live.history.latest.partners:
        planned.objections.append(_naming(Diagnostic(text, hint), lacking))
    else:
        planned.result.findings.append(_naming(warning(text, hint), lacking))


def _naming(finding: Diagnostic, addresses: Iterable[InstanceAddress]) -> Diagnostic:
    return replace(finding, addresses=tuple(dict.fromkeys(map(str, addresses))))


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

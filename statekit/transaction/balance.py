"""How the objects of one state differ between two contents."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic
from statekit.state.identity import (
    Identity,
    Tracked,
    differing,
    identities_at,
    tracked,
)
from statekit.state.model import State
from statekit.transaction.stored_state import StoredState

MOST_NAMED = 30
STILL_EXIST = "The real objects would go on existing, and Terraform would not know of them."


class Balance:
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


def naming(finding: Diagnostic, addresses: Iterable[InstanceAddress]) -> Diagnostic:
    return replace(finding, addresses=tuple(dict.fromkeys(map(str, addresses))))

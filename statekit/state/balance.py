"""How the objects of one state differ between two contents."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from statekit.state.identity import Identity, Tracked, differing, identities_at, tracked
from statekit.state.model import State


class Balance(Struct, frozen=True):
    old: State | None
    new: State | None
    left: list[Tracked]  # Those of each side that the other does not store alike.
    arrived: list[Tracked]
    counts: Counter[Identity]  # How many more the new content has. Negative if it has fewer.

    @classmethod
    def between(cls, old: State | None, new: State | None, *, is_sound: bool = True) -> "Balance":
        left, arrived = differing(old, new)
        counts = Counter(each.identity for each in arrived)
        counts.subtract(Counter(each.identity for each in left))
        if old and new and not is_sound:
            for each in tracked(new):  # A damaged state may store one object twice.
                counts[each.identity] = max(counts[each.identity], 0)
        return cls(old, new, left, arrived, counts)

    def without(self, explained: Mapping[Identity, int]) -> "Balance":
        counts = Counter(self.counts)
        counts.subtract(explained)
        return replace(self, counts=Counter({each: n for each, n in counts.items() if n}))

    def lost(self, counts: Mapping[Identity, int]) -> list[Tracked]:
        """This state's objects among those that `counts` is short of."""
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
        if wanted[each.identity] >= 0:
            chosen.append(each)
    return chosen

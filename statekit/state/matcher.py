"""Which object of today is the one that an earlier content had, though its ID or type changed.

Such a change is an event. It counts only between the two contents that it lies between, so an ID
that was corrected, undone or used again never makes two objects one.
"""

from collections.abc import Iterable, Mapping, Sequence

from statekit.state.identity import Identity, short_hash

Renaming = Mapping[str, str]  # The changes of one write, by the short hashes of the identities.


class Matcher:
    def __init__(self, renamings: Sequence[Renaming] = ()) -> None:
        """They lead from the earlier content to today's, in order."""
        self._today: dict[str, str] = {}
        for renaming in reversed(renamings):
            self._today |= {old: self._today.get(new, new) for old, new in renaming.items()}

    def __bool__(self) -> bool:
        return bool(self._today)

    def name(self, identity: Identity) -> object:
        """Of one of today's objects."""
        return short_hash(identity) if self._today else identity

    def name_today(self, earlier: Identity) -> object:
        """Of an object of the earlier content."""
        if not self._today:
            return earlier
        name = short_hash(earlier)
        return self._today.get(name, name)

    def only_if_distinct(self, earlier: Iterable[Identity]) -> "Matcher":
        """Without the changes that gave an object the identity of another of these, since nothing
        then shows which of the two is left."""
        holders: dict[str, set[str]] = {}
        for name in map(short_hash, earlier):
            holders.setdefault(self._today.get(name, name), set()).add(name)
        shared = {name for names in holders.values() if len(names) > 1 for name in names}
        return Matcher([{old: old if old in shared else new for old, new in self._today.items()}])

"""Which changes concern a pattern: those of its objects, at any address that they have had."""

from collections.abc import Hashable

from msgspec import Struct, field

from statekit.address.pattern import Pattern, parse_instance
from statekit.commands.log.entries import Entry
from statekit.errors import StatekitError
from statekit.playbook.edit.outputs import select_outputs
from statekit.results import Change
from statekit.state.identity import identities_at
from statekit.state.model import State


class _Track(Struct):
    """The changes of one object that have not been chosen, each with its entry's number."""

    is_wanted: bool = False
    changes: list[tuple[int, int, Change]] = field(default_factory=list)


class ChangeFilter:
    """Takes entries newest first. A move to a wanted address makes the earlier changes wanted, and
    a move from one the later changes."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.has_matched = False
        self.named: set[str | None] = (
            set()
        )  # The removed addresses that the pattern itself matches.
        self._chosen: dict[int, dict[int, Change]] = {}
        self._by_address: dict[str | None, _Track] = {}
        self._returned: dict[Hashable, _Track] = {}  # Objects that may have been forgotten earlier.

    def __len__(self) -> int:
        return len(self._chosen)

    def changes_in(self, number: int) -> list[Change]:
        return [change for _, change in sorted(self._chosen.get(number, {}).items())]

    def take(self, number: int, entry: Entry) -> None:
        new, old = entry.content.stored.state, entry.older
        now, then = self._matches(new), self._matches(old)
        self.has_matched |= bool(now or then)
        followed = {name for name, track in self._by_address.items() if track.is_wanted}
        earlier: dict[str | None, _Track] = {}
        for place, change in enumerate(entry.changes):
            was_at, is_at = _ends(change)
            if is_at:
                track = self._by_address.setdefault(is_at, _Track())
            else:
                track = self._returned.pop(_identity(old, was_at), _Track())
            if change.action in ("move", "remove") and was_at:
                earlier[was_at] = track
            elif change.action == "add":
                self._returned[_identity(new, is_at)] = track
            self.named |= {was_at} & then if change.action == "remove" else set()
            track.changes.append((number, place, change))
            is_named = is_at in now or (was_at in then and change.action in ("move", "remove"))
            if track.is_wanted or is_named or _is_for(change, now | followed):
                self._choose(track)
        for change in entry.changes:
            if change.action in ("move", "add"):
                self._by_address.pop(_ends(change)[1], None)
        self._by_address |= earlier

    def _choose(self, track: _Track) -> None:
        for number, place, change in track.changes:
            self._chosen.setdefault(number, {})[place] = change
        track.is_wanted, track.changes = True, []

    def _matches(self, state: State | None) -> set[str | None]:
        found = [*state.select(self.pattern), *select_outputs(state, self.pattern)] if state else []
        return {str(match.address) for match in found}


def _ends(change: Change) -> tuple[str | None, str | None]:
    """Its addresses in this state, before and after."""
    if change.action == "move":
        return (
            None if change.from_state else change.source,
            None if change.to_state else change.target,
        )
    return (
        None if change.action == "add" else change.address,
        None if change.action == "remove" else change.address,
    )


def _is_for(change: Change, instances: set[str | None]) -> bool:
    """A change of provider names a whole resource."""
    prefix = f"{change.address}["
    return change.action == "replace_provider" and any(
        (n or "").startswith(prefix) for n in instances
    )


def _identity(state: State | None, text: str | None) -> Hashable:
    """Equal to no other where there is none."""
    try:
        address = parse_instance(text or "")
    except StatekitError:  # A state may hold a resource whose name no address can spell.
        return object()
    return next(iter(identities_at(state, address) if state else ()), object())

"""One write of one state, and whether the state shows that it landed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from statekit.state.objects import objects_of, outputs_of
from statekit.store.records import StateSummary
from statekit.store.stored_state import StoredState

# The fields that every binary which knows them keeps through `state push`.
_KEPT_FIELDS = ("create_before_destroy", "identity", "identity_schema_version")

Details = dict[tuple[str, ...], Any]


class Attempt:
    """A pulled state is compared by its attributes, since the binary rewrites the rest. Where the
    write changes none of those, its other details and its serial have to tell before from after."""

    def __init__(
        self, before: StateSummary, after: StateSummary, content: Callable[[StateSummary], bytes]
    ) -> None:
        """`content` gives the bytes of either."""
        self.before, self.after, self._content = before, after, content

    @cached_property
    def data(self) -> bytes:
        return self._content(self.after)

    def has_landed(self, live: StoredState) -> bool:
        if not self._fits_both(live):
            return live.is_same_as(self.after)
        is_newer = (live.summary.serial or 0) >= (self.after.serial or 0)
        return is_newer and self._has_details_of(live, self.after)

    def has_left_alone(self, live: StoredState) -> bool:
        if not self._fits_both(live):
            return live.is_same_as(self.before)
        return not self.has_landed(live) and self._has_details_of(live, self.before)

    def _fits_both(self, live: StoredState) -> bool:
        """Only a pulled state can, since its fingerprint covers no more than its attributes."""
        return live.is_same_as(self.after) and live.is_same_as(self.before)

    def _has_details_of(self, live: StoredState, side: StateSummary) -> bool:
        """Only those that the write changes count."""
        old, new = (
            _details(StoredState(live.backend, self._content(each)))
            for each in (self.before, self.after)
        )
        found, wanted = _details(live), new if side is self.after else old
        changed = (key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
        return all(found.get(key) == wanted.get(key) for key in changed)


def _details(stored: StoredState) -> Details:
    """Without empty ones, which a binary may write or leave out."""
    if (state := stored.sound_state) is None:
        return {}
    found: Details = {}
    for address, instance in state.instances():
        for each in objects_of(state, instance):
            own = {name: each.fields.get(name) for name in _KEPT_FIELDS}
            own |= {"schema_version": each.schema_version, "private": each.private}
            own["dependencies"] = set(map(str, each.fields.get("dependencies") or ()))
            own["sensitive"] = set(map(repr, each.sensitive))
            found |= {(str(address), each.deposed or "", name): own[name] for name in own}
    for name, output in outputs_of(state).items():
        found |= {(name, field): output.get(field) for field in ("sensitive", "type")}
    return {key: value for key, value in found.items() if value}

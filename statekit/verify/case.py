"""One state of a run as the proof sees it, and the addresses that the run touched there."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic
from statekit.playbook.edit.draft import Draft, Origin
from statekit.playbook.model import Allowance
from statekit.results import Change, Verdict
from statekit.state.objects import outputs_of
from statekit.store.stored_state import StoredState, to_stored
from statekit.verify.scratch_workspace import ScratchWorkspace


class Proof(Struct, frozen=True):
    """What was found out about one state's new content. Without a verdict, nothing was to prove."""

    verdict: Verdict | None = None
    unchecked: str | None = None  # What the verdict does not cover and why, in sentences.
    findings: Sequence[Diagnostic] = ()
    changes_left: int | None = None  # How many changes the real plan shows, if one was run.
    destructions_left: int = 0

    @property
    def is_by_a_plan(self) -> bool:
        return self.verdict in ("verified", "no-harm")


class Case:
    """A draft, the state that it would replace, and the configuration to hold it to."""

    def __init__(
        self, draft: Draft, live: StoredState, scratch: ScratchWorkspace, *, is_named: bool
    ) -> None:
        self.draft, self.live, self.scratch = draft, live, scratch
        self.is_named = is_named  # Otherwise it only receives objects, or reads another state.
        self.new: StoredState | None = None  # None if the run leaves the state alone.
        self.changes: Sequence[Change] = ()
        self.allowances: Sequence[Allowance] = ()
        self.is_whole_change = True  # False for a one-step command, which may be one of several.
        self.is_a_reader = False
        self.has_had_steps = False  # Then it is verified even if they changed nothing.
        self._outputs_before_sync: dict[str, Any] | None = None

    @property
    def content(self) -> bytes:
        """The bytes that would be written."""
        if self.new:
            return self.new.require()
        return to_stored(self.draft.state, self.live.encryption)

    def keep_outputs(self) -> None:
        """Call it before `sync_outputs`, which would hide what a plan does to them."""
        self._outputs_before_sync = outputs_of(self.draft.state)

    @property
    def outputs_before_sync(self) -> dict[str, Any]:
        kept = self._outputs_before_sync
        return outputs_of(self.draft.state) if kept is None else kept

    @cached_property
    def footprint(self) -> "Footprint":
        return Footprint(self.changes)

    @cached_property
    def moved(self) -> dict[InstanceAddress, Origin]:
        """Where each managed object that the run moved came from, by its new address."""
        return {
            address: origin
            for address, origin in self.draft.origins.items()
            if isinstance(origin, Origin) and origin != (self.draft, address)
            if address.resource.mode == "managed"
        }

    def allows(self, address: InstanceAddress, action: str) -> list[Allowance]:
        return [a for a in self.allowances if a.action == action and a.address.covers(address)]


class Footprint:
    """The addresses of a run's changes, as text."""

    def __init__(self, changes: Sequence[Change]) -> None:
        moves = [change for change in changes if change.action == "move"]

        def named_by(*actions: str) -> set[str | None]:
            return {change.address for change in changes if change.action in actions}

        self.is_total = any(change.action in ("upgrade", "downgrade") for change in changes)
        self._removed = named_by("remove")
        self._left = self._removed | {move.source for move in moves if not move.from_state}
        self._filled = named_by("add", "import") | {m.target for m in moves if not m.to_state}
        self._edited = named_by("update")
        self._given_a_provider = named_by("replace_provider")  # Mostly whole resources.

    def has_left(self, address: InstanceAddress) -> bool:
        return _is_among(address, self._left)

    def has_filled(self, address: InstanceAddress) -> bool:
        return _is_among(address, self._filled)

    def has_edited(self, address: InstanceAddress) -> bool:
        return _is_among(address, self._edited)

    def has_new_provider(self, address: InstanceAddress) -> bool:
        names = self._given_a_provider
        return bool(names) and not names.isdisjoint((str(address), str(address.resource)))

    def has_only_removed(self, address: InstanceAddress) -> bool:
        return _is_among(address, self._removed) and not self.has_filled(address)

    def has_touched(self, address: InstanceAddress, *, is_stored: bool) -> bool:
        """An upgrade or a new provider concerns only the objects that the state holds."""
        is_rewritten = self.is_total or self.has_new_provider(address)
        is_named = self.has_left(address) or self.has_filled(address) or self.has_edited(address)
        return is_named or (is_stored and is_rewritten)


def spellings(address: InstanceAddress) -> list[InstanceAddress]:
    """Terraform takes an instance with no key for the first one, and the reverse."""
    if address.key not in (None, 0):
        return [address]
    return [address, address._replace(key=0 if address.key is None else None)]


def _is_among(address: InstanceAddress, names: set[str | None]) -> bool:
    return bool(names) and any(str(each) in names for each in spellings(address))

"""What a command wants done to a state, computed before anything is written."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import replace

from msgspec import Struct, field

from statekit.address.model import InstanceAddress
from statekit.backends.base import Backend
from statekit.edit.draft import Draft
from statekit.errors import Diagnostic, StatekitError, located
from statekit.locate.targets import Target
from statekit.results import Compared
from statekit.state.encryption import Encryption
from statekit.state.identity import Identity, Tracked
from statekit.state.model import State
from statekit.store.records import Applied, AppliedInRun, Concealed, InEffect, StateSummary
from statekit.transaction.stored_state import CurrentState, StoredState

LARGEST_SERIAL = 2**64 - 1


class Intent(Struct, frozen=True):
    """The objects that a command means to forget, add or rewrite. All others must be conserved."""

    forgets: Collection[InstanceAddress] = ()  # In the old content.
    forgets_deposed: Collection[tuple[InstanceAddress, str]] = ()  # Likewise, with their keys.
    adds: Collection[InstanceAddress] = ()  # In the new content.
    # One object under two identities: the state and the address that it had, and its address now.
    rewrites: Collection[tuple[str, InstanceAddress, InstanceAddress]] = ()


class Restored(Struct, frozen=True):
    """The earlier content, or the other state's content, that a write puts in place."""

    summary: StateSummary
    in_effect: InEffect
    copied_from: str | None = None  # The identity of the other state.
    partners: Collection[str] = ()  # The states that its objects may have moved to since.
    # The objects that the undone runs brought into their states, and which may therefore go.
    brought_in: Callable[[], Counter[Identity]] = Counter


class Pushed(Struct, frozen=True):
    """A content that the user gave whole, to `push` or in an editor."""

    may_forget: bool
    was_edited: bool  # Then an address that holds another ID still holds the same object.


class PlannedWrite(Struct):
    backend: Backend
    result: Compared
    before: StateSummary
    after: StateSummary | None = None  # None leaves the state alone.
    fetch: Callable[[], bytes] = bytes
    # These two are at hand only until the objects have been counted.
    new: StoredState | None = None  # What would be written.
    draft: Draft | None = None  # What steps made of the state, if it was edited by steps.
    intent: Intent = Intent()
    objections: list[Diagnostic] = field(default_factory=list)  # Only --force overrules these.
    playbooks: list[Applied] = field(default_factory=list)
    doubtful: list[AppliedInRun] = field(default_factory=list)  # Playbooks to mark as in doubt.
    restored: Restored | None = None
    pushed: Pushed | None = None
    reverted: str | None = None
    inherited: list[AppliedInRun] = field(default_factory=list)
    concealed: list[Concealed] = field(default_factory=list)
    takes_risks: bool = True  # False for steps, unless the user gave --no-verify.
    applied_in: str | None = None  # The run that already did to this state all that is asked.
    sources: list[str] = field(default_factory=list)  # The hashes of what `restore` steps read.
    # The conservation check finds these four, though steps say what they bring back.
    partners: set[str] = field(default_factory=set)
    brings_back: list[Tracked] = field(default_factory=list)
    new_identities: list[tuple[Identity, Identity]] = field(default_factory=list)  # Old and new.
    new_ids: list[Tracked] = field(default_factory=list)  # They must not be another object's.

    def release_states(self) -> None:
        """A fleet's states must not pile up in memory."""
        if self.draft:
            self.draft.close()
        self.new = self.draft = None

    def risk(self, danger: Diagnostic) -> None:
        """Refuses the write, unless the user has taken such risks."""
        if self.takes_risks:
            self.result.findings.append(replace(danger, severity="warning"))
        else:
            hint = f"{danger.hint} If you are sure, --no-verify takes that risk."
            self.objections.append(replace(danger, hint=hint))

    @property
    def is_verified(self) -> bool:
        return self.result.verdict in ("verified", "no-harm")

    @property
    def is_mark(self) -> bool:
        """It changes what is recorded as applied, and leaves the state alone."""
        return not self.after and bool(self.playbooks or self.doubtful or self.inherited)

    @classmethod
    def unchanged(cls, live: StoredState) -> "PlannedWrite":
        result = Compared(live.backend.location, "unchanged", serial=live.summary.serial)
        return cls(live.backend, result, live.summary)

    def write(
        self,
        plain: bytes,
        serial: int,
        lineage: str,
        encryption: Encryption | None,
        state: State | None = None,
    ) -> None:
        """`state` is what `plain` loads as, if that is known."""
        if serial > LARGEST_SERIAL:
            raise StatekitError(
                f"the new serial would be {serial}, which is more than Terraform can read",
                "Nothing was written. Correct the serial, and put the state in a new place.",
                code="serial-too-large",
            )
        data = encryption.encrypt(plain, serial, lineage) if encryption else plain
        self.new = StoredState(self.backend, data, state)
        self.after, self.fetch = self.new.summary, lambda: data
        self.result.status, self.result.serial = "changed", serial


class Transaction(Struct):
    """A state, or a group of states that exchange objects and are written together."""

    targets: list[Target]
    compute: Callable[[list[CurrentState]], list[PlannedWrite]]
    may_be_missing: set[str] = field(default_factory=set)  # By identity.
    overwrites: bool = False  # It does not build on the content, so a stale digest does not matter.
    hint_if_missing: str | None = None
    is_forced: bool | None = None  # None for a command that has no --force.
    planned_after: set[str] = field(default_factory=set)  # The states whose new outputs it needs.
    is_a_reader: bool = False  # If its plan fails, those states are not written either.
    is_a_check: bool = False  # It is a reader and no more, so it writes nothing.

    @property
    def backends(self) -> list[Backend]:
        return [target.backend for target in self.targets]

    def naming(self, backend: Backend) -> AbstractContextManager[None]:
        """Errors inside the block name the state, if there is more than one."""
        return located(backend.location if len(self.targets) > 1 else None)

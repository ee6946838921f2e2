"""What a command gives to the write path: a job, its groups of states, and a proposal for each."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from msgspec import Struct, structs

from statekit.address.model import InstanceAddress
from statekit.backends.base import Backend
from statekit.backends.keys import StateKey
from statekit.errors import Diagnostic, StatekitError, located
from statekit.locate.targets import Target
from statekit.playbook.edit.draft import Draft, EarlierOrigin
from statekit.results import Change
from statekit.state.encryption import Encryption
from statekit.state.identity import Identity
from statekit.state.model import State
from statekit.store.records import Applied, AppliedInRun, Concealed, InEffect, StateSummary
from statekit.store.stored_state import CurrentState, StoredState
from statekit.verify.verifier import Prover, Verifier
from statekit.write.context import Allow

LARGEST_SERIAL = 2**64 - 1


class Group(Struct, frozen=True, eq=False):
    """One state, or several that exchange objects. A group is written as one transaction."""

    targets: Sequence[Target]
    may_be_missing: Collection[str] = ()  # By identity.
    hint_if_missing: str | None = None
    overwrites: bool = False  # The job does not build on the content, so a stale digest is no bar.
    moves: Mapping[str, str] = {}  # Where a state goes whole. Its old place stays frozen.
    thaws: Collection[str] = ()  # States whose freeze the run may work through, since it ends it.

    @property
    def backends(self) -> list[Backend]:
        return [target.backend for target in self.targets]

    def naming(self, backend: Backend) -> AbstractContextManager[None]:
        """Errors inside the block name the state, if there is more than one."""
        return located(backend.location if len(self.targets) > 1 else None)


class Objection(Struct, frozen=True):
    """A reason not to write, and the permission that lifts it, if any does."""

    problem: Diagnostic
    lifted_by: Allow | None = None

    def at(self, where: str | None) -> "Objection":
        return Objection(replace(self.problem, where=where), self.lifted_by)


class Provenance(Struct, frozen=True):
    """The earlier content, or the other state's content, that a replacement puts in place."""

    summary: StateSummary
    in_effect: InEffect
    copied_from: str | None = None  # The identity of the other state.
    partners: Collection[str] = ()  # The states that its objects may have moved to since.
    key: StateKey | None = None  # That of the other state.


class HistoryEntry(Struct, frozen=True, kw_only=True):
    """What the state's history will say of the run, beside its contents and its changes."""

    playbooks: Sequence[Applied] = ()
    doubtful: Sequence[AppliedInRun] = ()  # Playbooks to mark as in doubt.
    inherited: Sequence[AppliedInRun] = ()  # From the state's other places.
    concealed: Sequence[Concealed] = ()
    source: Provenance | None = None
    reverted: str | None = None  # The run that this one reverts.
    moved_to: str | None = None


class Intent(Struct, frozen=True):
    """The objects that an edit means to forget, add or rewrite. All others must be conserved."""

    forgets: Collection[InstanceAddress] = ()  # In the old content.
    forgets_deposed: Collection[tuple[InstanceAddress, str]] = ()  # Likewise, with their keys.
    adds: Collection[InstanceAddress] = ()  # In the new content.
    restores: Mapping[InstanceAddress, EarlierOrigin] = {}  # Those that an earlier content had.
    # One object under two identities: the state and the address that it had, and its address now.
    rewrites: Collection[tuple[str, InstanceAddress, InstanceAddress]] = ()


class _Proposal(Struct, frozen=True, kw_only=True):
    old: CurrentState
    changes: Sequence[Change] = ()
    findings: Sequence[Diagnostic] = ()
    objections: Sequence[Objection] = ()  # Those that only the command knows of.
    entry: HistoryEntry = HistoryEntry()
    draft: Draft | None = None  # What steps made of the state, if any ran on it.
    applied_in: str | None = None  # The run that already did to this state all that is asked.
    contents_read: Sequence[str] = ()  # The hashes of what `restore` steps read.

    @property
    def identity(self) -> str:
        return self.old.backend.identity


class Unchanged(_Proposal, frozen=True, kw_only=True):
    """Nothing is written, and nothing is recorded."""

    new: None = None

    def recording(self, entry: HistoryEntry) -> "Unchanged | Mark":
        if not (entry.playbooks or entry.doubtful or entry.inherited):
            return self
        return Mark(**structs.asdict(structs.replace(self, entry=entry)))


class Mark(_Proposal, frozen=True, kw_only=True):
    """The state stays as it is, and its history learns of playbooks."""

    new: None = None


class Edit(_Proposal, frozen=True, kw_only=True):
    """Steps changed the state, and said what they meant to do to each object."""

    new: StoredState
    intent: Intent


class Replacement(_Proposal, frozen=True, kw_only=True):
    """A whole content takes the state's place: that of `entry.source`, or one that the user made.
    No object was named, so each that the content lacks needs the user's permission."""

    new: StoredState
    may_change_lineage: bool = False  # It makes the state, or undoes the run that gave it its own.
    was_edited: bool = False  # Then an address that holds another ID still holds the same object.
    # The objects that the undone runs brought into the state, and which may therefore go.
    brought_in: Callable[[], Counter[Identity]] = Counter


Proposal = Unchanged | Mark | Edit | Replacement
Propose = Callable[[list[CurrentState], Verifier], Sequence[Proposal]]


class Job(Struct, frozen=True):
    """What a command wants done. `propose` gets the states of one group, and writes nothing."""

    groups: Sequence[Group]
    propose: Propose
    prover: Prover | None = None  # If the job had to know which states read which.
    batch: str | None = None  # Knows an earlier run of it that was only partly done.


def new_content(
    old: CurrentState,
    plain: bytes,
    serial: int,
    lineage: str,
    encryption: Encryption | None,
    state: State | None = None,
) -> StoredState:
    """The bytes as they would be stored. `state` is what `plain` loads as, if that is known."""
    if serial > LARGEST_SERIAL:
        raise StatekitError(
            f"the new serial would be {serial}, which is more than Terraform can read",
            "Nothing was written. Correct the serial, and put the state in a new place.",
            code="serial-too-large",
        )
    data = encryption.encrypt(plain, serial, lineage) if encryption else plain
    return StoredState(old.backend, data, state)

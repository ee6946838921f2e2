"""The stored formats. Every later release must read what any earlier one wrote.

Records hold addresses and hashes, and never the value of an attribute or a variable.
"""

import hashlib
import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.keys import StateKey
from statekit.errors import StatekitError
from statekit.results import Action, Change
from statekit.store.process import Process

T = TypeVar("T", bound="Versioned")


class Versioned(Struct, kw_only=True):
    NEWEST_FORMAT: ClassVar[int] = 1
    format_version: int = 1


class StateRef(Struct):
    identity: str
    location: str
    reference: dict[str, Any]
    folder: str | None = None
    workspace: str = "default"


class StateSummary(Struct, frozen=True):
    """About a state's bytes. A missing state has no hash; a damaged one has nothing else."""

    sha256: str | None = None
    size: int = 0
    serial: int | None = None
    lineage: str | None = None
    content: str | None = None  # A checksum of the resources and outputs alone.
    encrypted: bool | None = None  # By OpenTofu. Earlier records do not say.
    exact: bool | None = None  # True in a history that began with bytes from `state pull`.
    blank: bool | None = None  # True if it has neither resources nor outputs.


class StoredChange(Struct, omit_defaults=True, frozen=True):
    action: Action
    address: str | None = None
    source: str | None = None
    target: str | None = None
    from_state: str | None = None
    to_state: str | None = None

    @classmethod
    def of(cls, change: Change, identities: dict[str, str]) -> "StoredChange":
        """The other state of a move is stored by its identity."""
        source, destination = (
            identities.get(name or "") for name in (change.from_state, change.to_state)
        )
        return cls(change.action, change.address, change.source, change.target, source, destination)


def moves_an_output(change: Change | StoredChange) -> bool:
    return change.action == "move" and (change.source or "").startswith("output.")


class Applied(Struct, frozen=True, omit_defaults=True):
    name: str
    fingerprint: str
    series: str | None = None  # The folder of its file. Releases 0.1 and 0.2 did not keep it.


class AppliedInRun(Struct, frozen=True, omit_defaults=True):
    """One time that a playbook was applied, or marked as applied."""

    name: str
    fingerprint: str
    run: str
    series: str | None = None


class Concealed(Struct, frozen=True, array_like=True):
    """An attribute that a step set to a secret. A mark in the state would make Terraform plan an
    update."""

    address: str
    identity: str  # A short hash, which finds the object after a move.
    path: str


class Write(Struct, omit_defaults=True):
    state: StateRef
    before: StateSummary
    after: StateSummary | None = None  # None in a backup and in a mark.
    changes: list[StoredChange] = []
    playbooks: list[Applied] = []
    restored: StateSummary | None = None  # What a rollback or a copy put there.
    reverted: str | None = None  # The run that a revert undid.
    # For each object that got another ID or type, short hashes of its old and its new identity.
    new_identities: list[tuple[str, str]] = []
    inherited: list[AppliedInRun] = []  # In effect for `before`, by another place's history.
    concealed: list[Concealed] = []
    reimports: list[tuple[str, str]] = []  # Old and new addresses, where each object kept its ID.
    key: StateKey | None = None  # The state's.
    protection: str | None = None  # What the store encrypted this write's snapshots under.
    # A backup found the blank state that `terraform init` makes in the place of a lost one.
    is_stand_in: bool = False
    moved_to: str | None = None  # Where `copy --move` took the state, and left this place empty.

    @property
    def result(self) -> StateSummary:
        return self.after or self.before

    @property
    def net_changes(self) -> list[StoredChange]:
        """To forget an object and import it at another address is to move it."""
        parts = {("remove", old) for old, _ in self.reimports}
        parts |= {("import", new) for _, new in self.reimports}
        moves = [StoredChange("move", source=old, target=new) for old, new in self.reimports]
        return [c for c in self.changes if (c.action, c.address) not in parts] + moves


class RolledBack(Struct, frozen=True, array_like=True):
    """The writes before a stamp that left a serial above this one were taken back."""

    above_serial: int
    before_stamp: int


class InEffect(Struct, frozen=True, omit_defaults=True):
    """What one content of a state is the result of."""

    playbooks: tuple[AppliedInRun, ...] = ()
    doubtful: tuple[AppliedInRun, ...] = ()  # An abandoned run may have applied or undone these.
    rolled_back: tuple[RolledBack, ...] = ()
    reverted: tuple[str, ...] = ()  # Run IDs.
    newest_run: str | None = None

    @property
    def applied(self) -> list[Applied]:
        """Each playbook once, whichever runs applied it."""
        found = {
            (e.name, e.fingerprint): Applied(e.name, e.fingerprint, e.series)
            for e in self.playbooks
        }
        return list(found.values())

    def has(self, playbook: Applied) -> bool:
        wanted = playbook.name, playbook.fingerprint
        return any((each.name, each.fingerprint) == wanted for each in self.playbooks)


class Version(Struct, frozen=True, array_like=True):
    """As much of `StateSummary` as places a content in the history."""

    lineage: str | None = None
    serial: int | None = None
    content: str | None = None

    @classmethod
    def of(cls, summary: StateSummary) -> "Version":
        return cls(summary.lineage, summary.serial, summary.content)


class Checkpoint(Struct, frozen=True, array_like=True):
    """A record at which what is in effect changed. Without `after`, it wrote nothing."""

    transaction: str
    before: Version
    after: Version | None


class History(Struct, frozen=True, omit_defaults=True):
    """All that is known of a state once a record has taken effect, so that no older one is read."""

    version: Version = Version()
    in_effect: InEffect = InEffect()
    in_effect_before: InEffect = InEffect()  # For the content that this record found.
    highest_serial: int = 0
    partners: tuple[str, ...] = ()  # The identities of the states that it exchanged objects with.
    new_identities_in: tuple[str, ...] = ()  # The transactions whose write has `new_identities`.
    last_edit: str | None = None  # The newest run that wrote it, rollbacks aside.
    checkpoints: tuple[Checkpoint, ...] = ()  # They lead to what was in effect for older content.
    recent: tuple[Version, ...] = ()  # Newest first, to recognise one that comes back.
    # How many commits and marks it accounts for. Backups and marks take no lock, so one of them
    # and a run can overlap; then the later record counts too few, and is worked out afresh.
    covers: int = 0
    concealed: tuple[Concealed, ...] = ()

    @property
    def is_known(self) -> bool:
        """False for the stand-in that `upgraded` gives a record which has none."""
        return self.covers >= 0


class RunRecord(Versioned):
    """A backup, a mark, or the commit point of a transaction. Filed under each of its states."""

    NEWEST_FORMAT: ClassVar[int] = 3  # Format 2 has no encrypted snapshots.

    run: str
    command: str
    time: str
    who: str
    writes: list[Write]  # In the order in which they are made.
    tags: list[str] = []
    batch: str | None = None  # A hash of all the run's states, to know it when it is resumed.
    states_due: int | None = None  # How many states the run must write to be complete.
    history: History | None = None  # Of the state that it is filed under.


class Note(Versioned):
    """Ends a transaction, or says that its snapshot was deleted. Its name says which."""

    time: str
    who: str


class OpenTransaction(Versioned):
    """A transaction that may hold locks. Deleted once they are free."""

    transaction: str
    run: str
    process: Process
    lock_id: str
    states: list[StateRef]
    lock_record: str = ""  # Release 0.1 did not keep it.


class BlobList(Versioned):
    """The blobs that a process is about to store, or about to delete."""

    process: Process
    time: str
    blobs: list[str]


class Freeze(Versioned):
    state: StateRef
    lock_id: str
    reason: str
    time: str
    who: str
    run: str | None = None  # The `copy --move` that left it, and whose rollback ends it.


class Alias(Versioned):
    """The identity that a state's records are filed under. Its file is named by the state's own."""

    identity: str


class Claim(Versioned):
    """The sole right to write a frozen state."""

    transaction: str
    run: str


class RecordKind(StrEnum):
    # A RunRecord.
    BACKUP = "backup"
    MARK = "mark"
    COMMIT = "commit"
    # A Note, beside one of those.
    WRITTEN = "written"
    UNWRITTEN = "unwritten"
    ABANDONED = "abandoned"
    PRUNED = "pruned"  # Both contents are gone: the one that the run found, and the one it left.
    OLD_PURGED = "old-purged"
    NEW_PURGED = "new-purged"


class RunOutcome(StrEnum):
    """What became of a run in one state."""

    STORED = "stored"
    MARKED = "marked"
    WRITTEN = "written"
    UNWRITTEN = "unwritten"
    ABANDONED = "abandoned"
    UNFINISHED = "unfinished"


RUN_RECORD_KINDS = (RecordKind.BACKUP, RecordKind.MARK, RecordKind.COMMIT)
ENDINGS = {
    RecordKind.WRITTEN: RunOutcome.WRITTEN,
    RecordKind.UNWRITTEN: RunOutcome.UNWRITTEN,
    RecordKind.ABANDONED: RunOutcome.ABANDONED,
}
_NAME = re.compile(
    rf"records/([0-9a-f]+)/([0-9]+)_([0-9a-f-]+)_([0-9a-f]+)\.({'|'.join(RecordKind)})\.json"
)


class RecordName(NamedTuple):
    """The name alone orders the history, and shows what is unfinished."""

    state: str
    stamp: int
    run: str
    transaction: str
    kind: RecordKind

    @classmethod
    def parse(cls, name: str) -> "RecordName | None":
        found = _NAME.fullmatch(name)
        return found and cls(found[1], int(found[2]), found[3], found[4], RecordKind(found[5]))

    @property
    def snapshot_id(self) -> str:
        return hashlib.sha256(f"{self.state}/{self.transaction}".encode()).hexdigest()[:12]

    def __str__(self) -> str:
        return (
            f"records/{self.state}/{self.stamp:019}_{self.run}_{self.transaction}.{self.kind}.json"
        )


def names_by_state(names: Iterable[RecordName]) -> dict[str, list[RecordName]]:
    found: dict[str, list[RecordName]] = {}
    for name in names:
        found.setdefault(name.state, []).append(name)
    return found


def state_key(identity: str) -> str:
    return hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:24]


def upgraded(record: RunRecord, state: str) -> RunRecord:
    """A record of any release as today's code reads it. `state` is the key that it is filed under.

    Every other field that an earlier release left out has a default that means "not known". The
    records of release 0.1 have no history, which is then replayed from those before. Only the
    partners must be inferred, and its rollbacks do not say which objects went where."""
    if record.history is not None:
        return record
    write = next(each for each in record.writes if state_key(each.state.identity) == state)
    partners = {name for c in write.changes for name in (c.from_state, c.to_state) if name}
    if write.restored:
        partners = {other.state.identity for other in record.writes} - {write.state.identity}
    return replace(record, history=History(partners=tuple(sorted(partners)), covers=-1))


class _AnyVersion(Struct):
    format_version: int


def decode(data: bytes, kind: type[T], where: str, hint: str) -> T:
    try:
        version = msgspec.json.decode(data, type=_AnyVersion).format_version
        if version > kind.NEWEST_FORMAT:
            raise StatekitError(
                f"this file is in format {version}, from a newer statekit", "Upgrade it.", where
            )
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StatekitError(
            f"the file is damaged, or of another kind: {error}", hint, where
        ) from None

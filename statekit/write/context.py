"""A run, and what the user chose and permitted for it."""

from collections.abc import Sequence
from enum import Flag, auto

from msgspec import Struct, field

from statekit.backends.lock import now, whoami
from statekit.diff.secrets import Values
from statekit.errors import Diagnostic
from statekit.services import Notes, Services
from statekit.store.records import RunRecord, Write
from statekit.store.store import Store, new_run_id
from statekit.verify.options import VerifyOptions


class Allow(Flag):
    """The permissions that lift an objection. Each has one flag, and one meaning everywhere."""

    NOTHING = 0
    FORGET = auto()  # A replacement may drop live objects.
    OTHER_LINEAGE = auto()  # A replacement may be a different state.
    FORCE = auto()  # A replacement may lose later writes, or add what another state holds.
    NO_VERIFY = auto()  # A write may take a risk that no plan has ruled out.

    @property
    def flags(self) -> list[str]:
        return [f"--{each.name}".lower().replace("_", "-") for each in self]


class WriteOptions(Struct, frozen=True, kw_only=True):
    dry_run: bool = False
    lock_timeout: float = 0
    allow_unlocked: bool = False
    allow_plaintext: bool = False
    during_freeze: bool = False
    keep_going: bool = False
    allow: Allow = Allow.NOTHING
    force_gives: Allow = Allow.NOTHING  # What this command's --force includes.
    verification: VerifyOptions = field(default_factory=VerifyOptions)
    values: Values = Values.HIDDEN


class Run(Struct, frozen=True):
    """One use of a command that locks a state or files a record."""

    command: str
    services: Services
    options: WriteOptions = field(default_factory=WriteOptions)
    tags: Sequence[str] = ()
    notes: Notes = field(default_factory=list)
    id: str = field(default_factory=new_run_id)  # That of an earlier run, if this one finishes it.
    batch: str | None = None  # A hash of the states that were named.
    states_due: int | None = None  # How many states the run must write to be complete.

    @property
    def store(self) -> Store:
        return self.services.store

    @property
    def is_only_a_plan(self) -> bool:
        """A dry run refuses what its real run would. `plan` has none, and takes any state."""
        return self.command == "plan"

    def record(self, writes: list[Write]) -> RunRecord:
        head = self.id, self.command, now(), whoami()
        rest = [*self.tags], self.batch, self.states_due
        return RunRecord(*head, writes, *rest, format_version=RunRecord.NEWEST_FORMAT)

    def note_once(self, found: Diagnostic) -> None:
        if found not in self.notes:
            self.notes.append(found)

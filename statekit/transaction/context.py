"""What a command works with: its services, the user's choices, and the run that it records."""

from collections.abc import Callable, Sequence

from msgspec import Struct, field

from statekit.backends.lock import now, whoami
from statekit.errors import Diagnostic, StatekitError
from statekit.locate.locator import Locator
from statekit.locate.targets import Selection, Target, find_targets, take_shard
from statekit.parallel import Workers
from statekit.results import Result, StateResult, Verdict, weakest_verdict
from statekit.store.records import RunRecord, Write
from statekit.store.store import Store, new_run_id

Notes = list[Diagnostic]  # About the command as a whole, and no one state.


class DeclinedError(StatekitError):
    """The user said no, or could not be asked. It concerns the command, and no one state."""


class Services(Struct, frozen=True):
    locator: Locator
    workers: Workers = field(default_factory=Workers)
    confirm: Callable[[Result], bool] = lambda _: True

    @property
    def store(self) -> Store:
        return self.locator.store

    def unsharded_targets(self, selection: Selection, notes: Notes) -> list[Target]:
        return find_targets(selection, self.locator, self.workers, notes)

    def targets(self, selection: Selection, notes: Notes) -> list[Target]:
        return take_shard(self.unsharded_targets(selection, notes), selection.shard, {})

    def named_targets(self, selection: Selection, notes: Notes) -> dict[str, Target]:
        """By identity, for a command whose states come from the store unless some are named."""
        targets = self.targets(selection, notes) if selection.is_given else []
        return {target.backend.identity: target for target in targets}

    def ask(self, states: list[StateResult], notes: Notes) -> None:
        if not self.confirm(Result(states, diagnostics=notes, verdict=_verdict_of(states))):
            raise DeclinedError("cancelled, and nothing was changed")


def _verdict_of(states: list[StateResult]) -> Verdict | None:
    return weakest_verdict(states) if any(state.verdict for state in states) else None


class WriteOptions(Struct, frozen=True):
    dry_run: bool = False
    lock_timeout: float = 0
    allow_unlocked: bool = False
    during_freeze: bool = False
    keep_going: bool = False
    # A dry run refuses what its real run would. `plan` has no real run, and takes any state.
    accepts_read_only: bool = False


class Run(Struct):
    """One use of a command that locks a state or files a record."""

    command: str
    tags: Sequence[str] = ()
    id: str = field(default_factory=new_run_id)  # That of an earlier run, if this one finishes it.
    batch: str | None = None
    states_due: int | None = None
    notes: Notes = field(default_factory=list)

    def record(self, writes: list[Write]) -> RunRecord:
        head = self.id, self.command, now(), whoami()
        rest = [*self.tags], self.batch, self.states_due
        return RunRecord(*head, writes, *rest, format_version=RunRecord.NEWEST_FORMAT)

    def note_once(self, found: Diagnostic | None) -> None:
        if found and found not in self.notes:
            self.notes.append(found)

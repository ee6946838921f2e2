"""What one command works with: the store, the user's choices, and a way to ask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from statekit.backends.lock import now, whoami
from statekit.errors import Diagnostic, StatekitError
from statekit.locate.locator import Locator
from statekit.locate.targets import Selection, Target, find_targets, take_shard
from statekit.parallel import Workers
from statekit.results import Result, StateResult
from statekit.store.records import RunRecord, Write
from statekit.store.store import Store, new_run_id

Confirm = Callable[[Result], bool]


@dataclass
class Session:
    command: str
    locator: Locator
    workers: Workers = field(default_factory=Workers)
    confirm: Confirm = lambda _: True
    dry_run: bool = False
    lock_timeout: float = 0
    allow_unlocked: bool = False
    during_freeze: bool = False
    keep_going: bool = False
    tags: Sequence[str] = ()
    run: str = field(default_factory=new_run_id)
    batch: str | None = None
    states_due: int | None = None
    notes: list[Diagnostic] = field(default_factory=list)

    @property
    def store(self) -> Store:
        return self.locator.store

    def all_targets(self, selection: Selection) -> list[Target]:
        return find_targets(selection, self.locator, self.workers, self.notes)

    def targets(self, selection: Selection) -> list[Target]:
        return take_shard(self.all_targets(selection), selection.shard, {})

    def named_targets(self, selection: Selection) -> dict[str, Target]:
        """By identity, for a command whose states come from the store unless some are named."""
        targets = self.targets(selection) if selection.is_given else []
        return {target.backend.identity: target for target in targets}

    def entry(self, writes: list[Write]) -> RunRecord:
        head = self.run, self.command, now(), whoami()
        return RunRecord(*head, writes, [*self.tags], self.batch, self.states_due)

    def note_once(self, found: Diagnostic) -> None:
        if found not in self.notes:
            self.notes.append(found)

    def ask(self, states: list[StateResult]) -> None:
        if not self.confirm(Result(states, diagnostics=self.notes)):
            raise DeclinedError("cancelled, and nothing was changed")


class DeclinedError(StatekitError):
    """The user said no, or could not be asked. It concerns the command, and no one state."""

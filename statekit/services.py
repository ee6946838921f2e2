"""What every command works with: the store, the locator, the workers, and a way to ask."""

from collections.abc import Callable

from msgspec import Struct, field

from statekit.errors import DeclinedError, Diagnostic
from statekit.locate.locator import Locator
from statekit.locate.targets import Among, Selection, Target, find_targets, take_shard
from statekit.results import Result, StateResult, weakest_verdict
from statekit.state.schemas import SharedSchemas
from statekit.store.history import StateHistory
from statekit.store.past_secrets import PastSecrets
from statekit.store.store import Store
from statekit.store.stored_state import StoredState
from statekit.workers import Workers

Notes = list[Diagnostic]  # About the command as a whole, and no one state.


class Services(Struct, frozen=True):
    locator: Locator
    workers: Workers = field(default_factory=Workers)
    confirm: Callable[[Result], bool] = lambda _: True
    schemas: SharedSchemas = field(default_factory=SharedSchemas)

    @property
    def store(self) -> Store:
        return self.locator.store

    def unsharded_targets(self, selection: Selection, notes: Notes) -> list[Target]:
        return find_targets(selection, self.locator, self.workers, notes)

    def targets(
        self, selection: Selection, notes: Notes, among: Among = Among.LIVE
    ) -> list[Target]:
        found = find_targets(selection, self.locator, self.workers, notes, among)
        return take_shard(found, selection.shard, {})

    def named_targets(self, selection: Selection, notes: Notes) -> dict[str, Target]:
        """By identity, for a command whose states come from the store unless some are named."""
        targets = (
            self.targets(selection, notes, Among.BOTH_IF_POSSIBLE) if selection.is_given else []
        )
        return {target.backend.identity: target for target in targets}

    def ask(self, states: list[StateResult], notes: Notes) -> None:
        verdict = weakest_verdict(states) if any(state.verdict for state in states) else None
        if not self.confirm(Result(states, diagnostics=notes, verdict=verdict)):
            raise DeclinedError("cancelled, and nothing was changed")

    def recall_secrets(self, *contents: StoredState) -> None:
        """For contents that a command only reads, which may be snapshots or kept versions."""
        for content in contents:
            history = StateHistory.of(self.store, self.locator.state_of(content.backend).identity)
            PastSecrets(history, content.summary.sha256).mask_in(content.state)

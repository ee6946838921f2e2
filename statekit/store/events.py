"""Records read together with their outcomes, and found by their IDs."""

from collections.abc import Callable, Container, Iterable, Sequence

from msgspec import Struct

from statekit.backends.urls import without_secrets
from statekit.errors import PartlyDoneError, StatekitError
from statekit.store.records import (
    ENDINGS,
    RUN_RECORD_KINDS,
    History,
    RecordKind,
    RecordName,
    RunOutcome,
    RunRecord,
    StateSummary,
    Write,
    state_key,
)
from statekit.store.store import Store
from statekit.workers import Workers

NO_HISTORY = (
    "Check --state and --store; `statekit snapshots list` shows every state in the store. "
    "A GitLab project counts as two if it was named once by number and once by path."
)
_DELETIONS = RecordKind.PRUNED, RecordKind.OLD_PURGED, RecordKind.NEW_PURGED
Wanted = Callable[[RecordName], bool]


def may_have_snapshot(name: RecordName) -> bool:
    return name.kind != RecordKind.MARK


class Event(Struct, frozen=True, eq=False):
    name: RecordName
    record: RunRecord
    write: Write  # This state's part of the record.
    outcome: RunOutcome
    is_pruned: bool  # The content that it found was deleted from the store.
    is_result_pruned: bool

    @property
    def history(self) -> History:
        assert self.record.history is not None  # The store upgrades each record that it reads.
        return self.record.history

    @property
    def has_snapshot(self) -> bool:
        has_bytes = self.write.before.sha256 is not None
        return has_bytes and may_have_snapshot(self.name) and not self.is_pruned

    @property
    def is_edit(self) -> bool:
        """It was written, and did not replace the state whole."""
        return self.outcome == RunOutcome.WRITTEN and not self.write.restored

    @property
    def result(self) -> StateSummary:
        return self.write.result


class EventReader:
    """Fetches each record at most once, and several at a time."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._cache: dict[RecordName, RunRecord | None] = {}

    def read(self, names: Sequence[RecordName], wanted: Wanted = bool) -> list[Event]:
        """Oldest first for each state. `names` must hold the endings of the wanted records."""
        present = set(names)
        chosen = [name for name in names if name.kind in RUN_RECORD_KINDS and wanted(name)]
        self._fetch([name for name in chosen if name not in self._cache])
        return [event for name in chosen if (event := self.one(name, present))]

    def one(self, name: RecordName, present: Container[RecordName]) -> Event | None:
        """None if it was pruned since the listing."""
        if name not in self._cache:
            self._fetch([name])
        record = self._cache[name]
        if record is None:
            return None
        write = next(w for w in record.writes if state_key(w.state.identity) == name.state)
        both, old, new = (name._replace(kind=kind) in present for kind in _DELETIONS)
        is_result_pruned = both or (new if write.after else old)
        return Event(name, record, write, outcome_of(name, present), both or old, is_result_pruned)

    def _fetch(self, names: list[RecordName]) -> None:
        records = Workers().map(self.store.read_record, names, "Reading")
        self._cache.update(zip(names, records, strict=True))


def read_events(store: Store, names: Sequence[RecordName], wanted: Wanted = bool) -> list[Event]:
    return EventReader(store).read(names, wanted)


def outcome_of(name: RecordName, present: Container[RecordName]) -> RunOutcome:
    if name.kind != RecordKind.COMMIT:
        return RunOutcome.STORED if name.kind == RecordKind.BACKUP else RunOutcome.MARKED
    ended = (outcome for kind, outcome in ENDINGS.items() if name._replace(kind=kind) in present)
    return next(ended, RunOutcome.UNFINISHED)


def unfinished(names: Iterable[RecordName]) -> list[RecordName]:
    present = dict.fromkeys(names)
    return [
        name
        for name in present
        if name.kind == RecordKind.COMMIT and outcome_of(name, present) == RunOutcome.UNFINISHED
    ]


def refuse_unfinished(names: Iterable[RecordName]) -> None:
    for name in unfinished(names):
        raise PartlyDoneError(
            f"run {name.run} began to write this state and has not ended",
            f"Run `statekit recover {name.run}`.",
        )


def events_of_run(store: Store, names: list[RecordName], run: str) -> list[Event]:
    mine = [name for name in names if name.run == run]
    if not mine:
        hint = (
            "`statekit log` shows runs, and `statekit snapshots list` snapshots. Check --store too."
        )
        raise StatekitError(
            f"the store {store.location} has no run or snapshot {without_secrets(run)}",
            f"{hint} A serial is written @41. A state goes after --state, and a version after "
            "--to-version.",
        )
    refuse_unfinished(mine)
    return read_events(store, mine)


def find_snapshot(store: Store, names: list[RecordName], prefix: str) -> Event | None:
    if len(prefix) < 4:
        return None
    found = read_events(store, names, lambda name: name.snapshot_id.startswith(prefix))
    if len(found) > 1:
        raise StatekitError(f"several snapshots begin with {prefix}", "Give more of the ID.")
    return found[0] if found else None


def require_snapshot(store: Store, names: list[RecordName], prefix: str) -> Event:
    found = find_snapshot(store, names, prefix)
    if found is None or not found.has_snapshot:
        raise StatekitError(
            f"the store {store.location} has no snapshot {prefix}",
            "`statekit snapshots list` shows the IDs. Check --store too.",
        )
    return found

"""The earlier contents of a state, and the secrets that they reveal."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from statekit.address.paths import parse_path
from statekit.address.pattern import parse_instance
from statekit.backends.versions import newest_contents
from statekit.diff.secrets import Secrets
from statekit.errors import StatekitError
from statekit.files import read_bytes
from statekit.state import codec
from statekit.state.encryption import decrypt
from statekit.state.identity import identities_at, short_hash
from statekit.state.model import State
from statekit.store.history import StateHistory
from statekit.store.records import Concealed, RecordKind
from statekit.store.stored_state import CurrentState, StoredState

MOST_READ = 30  # Of each kind: runs, backups, and the versions that the backend kept.


class PastContent(NamedTuple):
    source: str  # As `restore --from` takes it.
    state: State


def earlier_contents(live: CurrentState) -> Iterator[PastContent]:
    """Those of its lineage that can be read: from the store, then from the backend."""

    def kept() -> Iterator[tuple[str | None, bytes | None]]:
        yield from ((None, data) for data in _snapshots(live.history, live.summary.sha256))
        with suppress(StatekitError):  # Reading them may be denied.
            if live.backend.is_local_file:  # Terraform keeps the content before its last write.
                path = f"{live.backend.location}.backup"
                yield path, read_bytes(Path(path), "state", 1024)
            elif live.backend.versions:
                yield from (
                    (None, v.data) for v in newest_contents(live.backend.versions, MOST_READ)
                )

    for path, data in kept():
        state = StoredState(live.backend, data).sound_state
        if state and state.lineage == live.state.lineage:
            yield PastContent(path or f"@{state.serial}", state)


def _snapshots(history: StateHistory, but: str | None = None) -> Iterator[bytes]:
    seen = {but, None}
    for kind in (RecordKind.COMMIT, RecordKind.BACKUP):
        names = (name for name in reversed(history.names) if name.kind == kind)
        for event in filter(None, map(history.event, islice(names, MOST_READ))):
            for digest in (event.result.sha256, event.write.before.sha256):
                if digest not in seen and not event.is_pruned:
                    seen.add(digest)
                    with suppress(StatekitError):  # `snapshots verify` reports a damaged one.
                        yield history.store.read_blob(digest or "")


class PastSecrets:
    """What the store knows of a state's secrets: where a step set one, and those that the state
    once held, whose copies may outlast them. `but` is a snapshot that need not be read."""

    def __init__(self, history: StateHistory, but: str | None = None) -> None:
        self._history, self._but = history, but
        self._values = cache(lambda: Secrets.of_each(self._states()).values)

    def mask_in(self, *states: State) -> None:
        """From now on, whatever shows these contents masks those secrets too."""
        for state in states:
            _conceal(state, self._history.latest.concealed)
            state.earlier_secrets = self._values

    def _states(self) -> Iterator[State]:
        for data in _snapshots(self._history, self._but):
            with suppress(StatekitError):
                state = codec.load(decrypt(data)[0])
                _conceal(state, self._history.latest.concealed)
                yield state


def recall_secrets(live: CurrentState, *states: State) -> None:
    """For contents of a state that a transaction works on."""
    PastSecrets(live.history, live.summary.sha256).mask_in(*states)


def _conceal(state: State, concealed: Iterable[Concealed]) -> None:
    """An object is found by its identity, or else by the address that it had."""
    marks = [(parse_instance(each.address), each) for each in concealed]
    types = {address.resource.type for address, _ in marks}
    by_mark: dict[object, list[str]] = {}
    for address, each in marks:
        by_mark.setdefault(address, []).append(each.path)
        by_mark.setdefault(each.identity, []).append(each.path)
    others = {resource for resource in state.resources if resource.type not in types}
    for address, instance in list(state.instances(but=others)) if marks else ():
        names = [address, *map(short_hash, identities_at(state, address))]
        if paths := {path for name in names for path in by_mark.get(name, ())}:
            marked = replace(instance, concealed=tuple(map(parse_path, sorted(paths))))
            state.resources[address.resource].instances[address.key] = marked

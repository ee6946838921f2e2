"""The secrets that a state's earlier contents and its records reveal."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from statekit.address.paths import parse_path
from statekit.address.pattern import parse_instance
from statekit.diff.secrets import Secrets
from statekit.errors import StatekitError
from statekit.state import codec
from statekit.state.encryption import decrypt
from statekit.state.identity import identities_at, short_hash
from statekit.state.model import State
from statekit.store.history import StateHistory
from statekit.store.records import Concealed
from statekit.store.stored_state import CurrentState
from statekit.store.timeline import StoredTimeline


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
        for data in StoredTimeline(self._history).recent_snapshots(self._but):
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

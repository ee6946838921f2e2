"""Every state that the store has a record of, from one listing. No backend is asked."""

from contextlib import suppress
from functools import cached_property

from statekit.errors import StatekitError
from statekit.store.history import StateHistory
from statekit.store.records import RUN_RECORD_KINDS, StateRef, names_by_state, state_key
from statekit.store.store import Store
from statekit.workers import Workers


class Catalogue:
    def __init__(self, store: Store) -> None:
        by_state = names_by_state(store.record_names())
        self._store = store
        self.histories = {key: StateHistory(store, names) for key, names in by_state.items()}

    def history_of(self, identity: str) -> StateHistory:
        return self.histories.get(state_key(identity)) or StateHistory(self._store, [])

    @cached_property
    def states(self) -> list[StateRef]:
        """Each as its newest record names it."""
        found = Workers().map(_newest_reference, [*self.histories.values()], "Reading")
        return sorted(filter(None, found), key=lambda state: state.location)


def _newest_reference(history: StateHistory) -> StateRef | None:
    for name in reversed(history.names):
        with suppress(StatekitError):  # A damaged record must not stop the work on other states.
            if name.kind in RUN_RECORD_KINDS and (event := history.event(name)):
                return event.write.state
    return None

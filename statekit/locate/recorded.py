"""The states under a prefix or a folder that the store knows of, which may be gone by now."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from statekit.backends.base import Backend
from statekit.backends.kinds import is_prefix, kind_of_location
from statekit.backends.local import state_file
from statekit.errors import StatekitError
from statekit.locate.aliases import is_native_record_of
from statekit.locate.locator import Locator
from statekit.store.records import StateRef

_ANY_NAME = "state.tfstate"


class Recorded(NamedTuple):
    name: str  # Beneath the prefix or the folder.
    state: StateRef


def recorded_beneath(locator: Locator, place: str, but: Container[str]) -> Iterator[Recorded]:
    """`but` has identities."""
    states = [state for state in locator.catalogue.states if state.identity not in but]
    if is_prefix(place):
        sample = kind_of_location(place).open_beneath(place, _ANY_NAME)
        start = sample.location.removesuffix(_ANY_NAME)
        for state in (state for state in states if state.location.startswith(start)):
            yield Recorded(sample.kind.name_in(state.location.removeprefix(start)), state)
        return
    root = Path(place).resolve()
    for state in states:
        is_file = "path" in state.reference and ".terragrunt-cache" not in state.location
        if is_file and Path(state.location).is_relative_to(root):
            yield Recorded(os.path.relpath(state.location, root), state)
        elif state.folder and Path(state.folder).is_relative_to(root):
            file = state_file({}, state.workspace, Path(state.folder))
            yield Recorded(os.path.relpath(file, root), state)


def open_recorded(locator: Locator, place: str, found: Recorded) -> Backend | None:
    """With the prefix's own options. None if it is in a bucket of that name at another endpoint."""
    if not is_prefix(place):
        return locator.reopen(found.state)
    with suppress(StatekitError):
        backend = kind_of_location(place).open_beneath(place, found.name)
        if backend.identity != found.state.identity and is_native_record_of(found.state, backend):
            backend.former_identity = found.state.identity
        if backend.identity == found.state.identity:
            return backend
    return None

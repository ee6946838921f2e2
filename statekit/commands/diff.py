"""`diff`: the changes between two states, or between the states of two prefixes or trees."""

import os
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.kinds import is_prefix
from statekit.diff.compare import compare
from statekit.diff.secrets import Values
from statekit.diff.sizes import sizes_of_sources
from statekit.errors import StatekitError, located, note, warning
from statekit.locate.locator import lacks_its_state
from statekit.locate.targets import Selection, Target, owner_of_serials
from statekit.outcomes import for_each
from statekit.results import Compared, Result, StateResult
from statekit.services import Notes, Services
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.store.stored_state import StoredState, missing


class DiffOptions(Struct, frozen=True):
    values: Values
    with_bookkeeping: bool


def diff(services: Services, selection: Selection, options: DiffOptions) -> Result:
    owner = owner_of_serials(selection.locations)
    sides = list(selection.locations)
    if len(sides) == 3 and owner:  # It only says whose serials are meant.
        sides.remove(owner)
    if len(sides) != 2:
        raise StatekitError("diff takes two states", "Write `statekit diff A B`.")
    if selection.recursive or any(map(is_prefix, sides)):
        return _diff_many(services, selection, sides, options)
    locator = services.locator
    named = None if owner is None else locator.open(owner)
    old, new = (
        _read(locator.open(text, named if lacks_its_state(text) else None)) for text in sides
    )
    return Result([_compared(services, old, new, options)])


def _read(backend: Backend) -> StoredState:
    with located(backend.location):
        stored = StoredState.read(backend)
        _ = stored.state
    return stored


def _compared(
    services: Services, old: StoredState, new: StoredState, options: DiffOptions
) -> StateResult:
    if options.values is Values.MASKED:
        services.recall_secrets(old, new)
    before, after = old.state, new.state
    changes = compare(before, after, options.values, with_bookkeeping=options.with_bookkeeping)
    result = Compared(new.backend.location, "changed" if changes else "unchanged")
    result.serial, result.changes = after.serial, changes
    result.sizes = sizes_of_sources(before, changes)
    if before.lineage != after.lineage:
        result.findings.append(note("the two states have different lineages"))
    return result


def _diff_many(
    services: Services, selection: Selection, sides: Sequence[str], options: DiffOptions
) -> Result:
    """States of the same name are compared."""
    if not all(is_prefix(text) or os.path.isdir(text) for text in sides):
        raise StatekitError(
            "diff cannot compare many states with one", "Name two prefixes, or two folders."
        )
    notes: Notes = []
    old, new = (
        {
            t.name: t
            for t in services.targets(replace(selection, locations=[text], recursive=True), notes)
        }
        for text in sides
    )
    either = old | new
    work = partial(_diff_pair, services, old, new, options)
    return for_each(services.workers, [either[n] for n in sorted(either)], work, "Comparing", notes)


def _diff_pair(
    services: Services,
    old: dict[str, Target],
    new: dict[str, Target],
    options: DiffOptions,
    target: Target,
) -> StateResult:
    sides: list[StoredState | None] = []
    for found in (old.get(target.name), new.get(target.name)):
        with located(found.backend.location if found else None):
            stored = found and StoredState.read(found.backend)
        sides.append(stored if stored and stored.exists else None)
    first, second = sides
    if first and second and first.data == second.data:  # That needs no passphrase.
        return StateResult(second.backend.location, "unchanged", serial=second.summary.serial)
    if first and second:
        for side in (first, second):
            with located(side.backend.location):
                _ = side.state
        return _as_a_copy(_compared(services, first, second, options), first.state, second.state)
    only = first or second
    if only is None:
        raise missing(target.backend)
    result = StateResult(only.backend.location, "changed", serial=only.summary.serial)
    result.findings.append(
        warning(f"only the {'first' if first else 'second'} side has this state")
    )
    if state := only.sound_state:
        empty = new_state(state, state.lineage)
        result.changes = compare(state, empty) if first else compare(empty, state)
    return result


def _as_a_copy(result: StateResult, old: State, new: State) -> StateResult:
    """Terraform takes a state with another lineage for a different one, whatever it holds."""
    if old.lineage != new.lineage:
        result.status = "changed"
    if old.serial != new.serial:
        result.findings.append(note(f"the serials differ: {old.serial} and {new.serial}"))
    return result

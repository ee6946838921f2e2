"""Finding out which states of a run a configuration reads, without reading them."""

from pathlib import Path

from msgspec import Struct, field

from statekit.backends.base import Backend
from statekit.errors import StatekitError
from statekit.locate.locator import Locator
from statekit.locate.readings import StateIndex
from statekit.state.remote_state import Reading
from statekit.terraform.mirror import Mirror
from statekit.verify.scratch_workspace import ScratchWorkspace


class Sources(Struct):
    readings: dict[Reading, Backend] = field(default_factory=dict)
    units: dict[Path, Backend] = field(default_factory=dict)  # Its Terragrunt dependencies.
    further_units: dict[Path, Backend] = field(default_factory=dict)  # And theirs.

    @property
    def identities(self) -> set[str]:
        found = *self.readings.values(), *self.units.values(), *self.further_units.values()
        return {backend.identity for backend in found}


def find_sources(scratch: ScratchWorkspace, index: StateIndex) -> Sources:
    """What this misses is caught after the plan, which lists all that it read."""
    sources = Sources()
    if scratch.folder is None:
        return sources
    mirror = scratch.mirror
    if mirror.unit:
        _add_units(scratch.services.locator, mirror, index, sources)
    blocks = mirror.remote_state_blocks()
    readings = [block.literal for block in blocks if block.literal]
    if len(readings) < len(blocks):
        scratch.services.workers.announce(
            f"Finding the states that {scratch.backend.location} reads"
        )
        readings += _evaluated(mirror)
    for reading in readings:
        if found := index.find(reading, mirror.working_folder):
            sources.readings[reading] = found
    return sources


def _evaluated(mirror: Mirror) -> list[Reading]:
    """At first no state is read. One that is named by another's outputs needs a second try."""
    mirror.load(None)
    asked, readings = mirror.remote_state_blocks(), list[Reading]()
    while asked:
        reports = mirror.reports_of(asked)
        readings += [reading for _, reading in reports if reading]
        unknown = {address for address, reading in reports if reading is None}
        left = [block for block in asked if unknown.intersection(block.addresses)]
        asked = left if left != asked else []
    return readings


def _add_units(locator: Locator, mirror: Mirror, index: StateIndex, sources: Sources) -> None:
    """Terragrunt reads a dependency's own dependencies too, if it must parse that unit whole."""
    assert mirror.unit is not None
    direct = mirror.unit.read_units
    waiting, seen = list(direct), set[Path]()
    while waiting:
        if (folder := waiting.pop()) in seen:
            continue
        seen.add(folder)
        try:
            backend = locator.open_folder(folder, mirror.workspace)
            is_in_run = backend.identity in index.by_identity
            if not is_in_run and mirror.workspace != "default" and not backend.exists():
                backend = locator.open_folder(folder, "default")
        except StatekitError as error:
            if folder not in direct:
                continue
            cause = error.diagnostics[0]
            problem = f"cannot tell which state the dependency {folder} has: {cause.message}"
            raise StatekitError(problem, cause.hint) from error
        waiting += locator.unit(folder).read_units
        if found := index.by_identity.get(backend.identity):
            (sources.units if folder in direct else sources.further_units)[folder] = found

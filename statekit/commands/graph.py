"""`graph`: the parts of one state and their dependencies, or which state of a fleet reads which."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from statekit.address.model import ResourceAddress
from statekit.errors import note
from statekit.locate.readings import StateIndex, folder_of, state_read_by
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each
from statekit.results import Listing, Result, StateResult
from statekit.services import Notes, Services
from statekit.state.model import Instance, State
from statekit.state.remote_state import recorded_readings
from statekit.store.stored_state import StoredState

Edges = Counter[tuple[str, str]]


def graph(services: Services, selection: Selection, depth: int) -> Result:
    notes: Notes = []
    targets = services.targets(selection, notes)
    work = partial(_parts, depth)
    if len(targets) > 1 or any(target.is_discovered for target in targets):
        work = partial(_reads, StateIndex(services.locator, (t.backend for t in targets)))
        hint = "A root that has not been applied since it began to read a state has no arrow yet."
        notes.append(note("a state shows what it read at its last apply", hint))
    return for_each(services.workers, targets, work, "Reading", notes)


def _listing(target: Target, state: State, sizes: dict[str, int], edges: Edges) -> Listing:
    details = {
        "nodes": [{"name": name, "instances": size} for name, size in sorted(sizes.items())],
        "edges": [{"from": a, "to": b, "count": count} for (a, b), count in sorted(edges.items())],
    }
    return Listing(target.backend.location, serial=state.serial, details=details)


def _parts(depth: int, target: Target) -> StateResult:
    """An edge counts the pairs of resources, whatever their number of instances."""
    state = StoredState.read(target.backend).state
    sizes: Counter[str] = Counter()
    pairs: set[tuple[str, str]] = set()
    for (resource, _), instance in state.instances():
        sizes[_part(resource.in_configuration, depth)] += 1
        pairs.update((resource.in_configuration, name) for name in _needed(resource, instance))
    ends = ((_part(dependant, depth), _part(needed, depth)) for dependant, needed in pairs)
    edges = Counter((a, b) for a, b in ends if a != b and b in sizes)
    return _listing(target, state, sizes, edges)


def _part(name: str, depth: int) -> str:
    """The module at that depth, or the resource itself if it lies higher."""
    words = name.split(".")
    is_inside = words[: 2 * depth : 2] == ["module"] * depth
    return ".".join(words[: 2 * depth]) if is_inside else name


def _needed(resource: ResourceAddress, instance: Instance) -> Iterator[str]:
    yield from instance.dependencies
    module = resource.in_configuration.removesuffix(resource.local)
    for reference in instance.depends_on:  # Such as aws_vpc.main.*, relative to the module.
        words = reference.partition("[")[0].split(".")
        yield module + ".".join(words[: 3 if words[0] == "data" else 2])


def _reads(index: StateIndex, target: Target) -> StateResult:
    backend, folder = target.backend, folder_of(target.backend)
    state = StoredState.read(backend).state
    sources = [
        index.by_identity[name].location for name in target.needs if name in index.by_identity
    ]
    for _, reading in recorded_readings(state):
        found = index.find(reading, folder) or state_read_by(reading, folder)
        sources.append(found.location if found else f"a state in the {reading.backend} backend")
    edges = Counter((backend.location, source) for source in sources)
    return _listing(target, state, {backend.location: state.count()}, edges)

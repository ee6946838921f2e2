"""`copy`: a whole state, or every state under a prefix, to another place."""

from functools import partial

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.readonly import Earlier, ReadOnly
from statekit.commands.copy.move import move_states
from statekit.commands.copy.proposal import destination_of, propose_copy
from statekit.errors import StatekitError, located, warning
from statekit.locate.locator import Locator, SnapshotBackend, lacks_its_state
from statekit.locate.targets import Selection, Target
from statekit.results import Result
from statekit.store.events import refuse_unfinished
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState, StoredState
from statekit.verify.verifier import Verifier
from statekit.write.context import Run
from statekit.write.plaintext import key_of
from statekit.write.proposal import (
    Group,
    Job,
    Proposal,
    Provenance,
)
from statekit.write.run import execute


def copy(run: Run, selection: Selection, destination: str, *, move: bool) -> Result:
    services = run.services
    if lacks_its_state(selection.locations[0]) and _holds_a_state(services.locator, destination):
        selection = replace(selection, locations=[*selection.locations, destination])
    pairs = [
        (source, Target(destination_of(services.locator, destination, source)))
        for source in services.targets(selection, run.notes)
    ]
    if {target.identity for _, target in pairs} & {source.identity for source, _ in pairs}:
        raise StatekitError("the source and the destination overlap", "Choose another destination.")
    if move:
        return move_states(run, pairs)
    origins = {target.identity: source.backend for source, target in pairs}
    groups = [Group([target], origins, overwrites=True) for _, target in pairs]
    return execute(run, Job(groups, partial(_propose, run, origins)))


def _holds_a_state(locator: Locator, location: str) -> bool:
    """Then it is the one other state that is named, and so `@SERIAL` is one of its own."""
    backend = locator.open(location)
    with located(backend.location):
        return backend.exists()


def _propose(
    run: Run, origins: dict[str, Backend], states: list[CurrentState], _: Verifier
) -> list[Proposal]:
    (live,) = states
    origin = origins[live.backend.identity]
    with located(origin.location):
        content, source = _read_source(run.store, origin)
    proposal = propose_copy(run, live, content, replace(source, key=key_of(origin)))
    if isinstance(origin, ReadOnly) or not (content.is_opaque or content.objects()):
        return [proposal]
    both = warning(
        f"this state and {origin.location} will both manage the same real objects",
        "Destroying them in either destroys them for both. To retire the old one, add --move.",
    )
    return [replace(proposal, findings=[*proposal.findings, both])]


def _read_source(store: Store, origin: Backend) -> tuple[StoredState, Provenance]:
    """With the playbooks in effect for it. A snapshot or a kept version has those of its time."""
    if isinstance(origin, SnapshotBackend):
        source, identity = StoredState.read(origin), origin.event.write.state.identity
        in_effect = StateHistory.of(store, identity).in_effect_for_snapshot(origin.event)
        return source, Provenance(source.summary, in_effect, identity)
    identity = (origin.current if isinstance(origin, Earlier) else origin).identity
    history = StateHistory.of(store, identity)
    source = StoredState.read_checked(origin)
    since = StateHistory.of(store, identity)
    refuse_unfinished(since.names)
    if since.revision != history.revision:
        raise StatekitError("the state was written while it was being read", "Run it again.")
    return source, Provenance(source.summary, history.in_effect_for(source.summary), identity)

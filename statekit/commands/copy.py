"""`copy`: a whole state, or every state under a prefix, to another place."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.kinds import kind_of_location
from statekit.backends.readonly import Earlier
from statekit.diff.compare import compare
from statekit.errors import Diagnostic, StatekitError, located, note, plural
from statekit.locate.locator import Locator, SnapshotBackend, lacks_its_state
from statekit.locate.targets import Selection, Target
from statekit.results import Result
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.state.text import to_utf8
from statekit.store.events import refuse_unfinished
from statekit.store.history import StateHistory
from statekit.store.records import StateSummary
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState, StoredState
from statekit.verify.verifier import Verifier
from statekit.write.context import Allow, Run
from statekit.write.plaintext import loss_of_encryption
from statekit.write.proposal import (
    Group,
    HistoryEntry,
    Job,
    Objection,
    Proposal,
    Provenance,
    Replacement,
    Unchanged,
    new_content,
)
from statekit.write.replacements import already_has_it, propose_replacement
from statekit.write.run import execute


def copy(run: Run, selection: Selection, destination: str) -> Result:
    services = run.services
    if len(selection.locations) != 1 or selection.fleet:
        raise StatekitError("copy takes one source and one destination", "For many, name a prefix.")
    if lacks_its_state(selection.locations[0]) and _holds_a_state(services.locator, destination):
        selection = replace(selection, locations=[*selection.locations, destination])
    pairs = [
        (
            source.backend,
            services.locator.with_history(
                kind_of_location(destination).open_beneath(destination, source.name)
            ),
        )
        if source.is_discovered
        else (source.backend, services.locator.open(destination))
        for source in services.targets(selection, run.notes)
    ]
    if {target.identity for _, target in pairs} & {source.identity for source, _ in pairs}:
        raise StatekitError("the source and the destination overlap", "Choose another destination.")
    origins = {target.identity: source for source, target in pairs}
    groups = [Group([Target(target)], origins, overwrites=True) for _, target in pairs]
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
        # An envelope can go to a new place unopened; replacing a state needs its serial changed.
        stays_closed = content.is_undecrypted and (not live.data or live.data == content.data)
        state = None if stays_closed else content.state
    is_protected = content.is_undecrypted or content.encryption
    if not (run.options.allow_plaintext or is_protected) and (
        loss := loss_of_encryption(content, live)
    ):
        raise StatekitError.of([loss])
    concealed = StateHistory.of(run.store, source.copied_from or "").latest.concealed
    proposal: Replacement | Unchanged
    if live.data == content.data:
        proposal = already_has_it(live)
    elif live.data:
        proposal = propose_replacement(live, content, source, run.options.values)
    else:
        proposal = _in_a_new_place(live, content, state, origin)
    if isinstance(
        proposal, Unchanged
    ):  # It was copied by other means, and its history follows now.
        theirs, ours = source.in_effect, live.in_effect
        playbooks = [each for each in theirs.applied if not ours.has(each)]
        doubtful = [each for each in theirs.doubtful if each not in ours.doubtful]
        entry = HistoryEntry(playbooks=playbooks, doubtful=doubtful, concealed=concealed)
        return [proposal.recording(entry)]
    objections = list(_against_replacing(live.summary, content.summary, run.options.allow))
    entry = HistoryEntry(source=source, concealed=concealed)
    return [replace(proposal, entry=entry, objections=objections)]


def _in_a_new_place(
    live: CurrentState, content: StoredState, state: State | None, origin: Backend
) -> Replacement:
    """The exact bytes, with their serial."""
    serial, lineage = content.summary.serial or 0, content.summary.lineage or ""
    size = f", {plural(state.count(), 'instance')}" if state else ""
    return Replacement(
        old=live,
        new=new_content(live, to_utf8(content.require()), serial, lineage, None, state),
        changes=compare(new_state(state, state.lineage), state) if state else (),
        findings=[note(f"a copy of {origin.location}{size}")],
        may_change_lineage=True,
    )


def _against_replacing(
    live: StateSummary, source: StateSummary, allow: Allow
) -> Iterator[Objection]:
    """Each of the three permissions shows that the user knows of the state that is there."""
    if live.size and not allow & (Allow.FORCE | Allow.FORGET | Allow.OTHER_LINEAGE):
        hint = "It would be replaced, after a snapshot is taken."
        yield Objection(
            Diagnostic("there is a state here already", hint, code="exists"), Allow.FORCE
        )
    if live.lineage == source.lineage and (source.serial or 0) < (live.serial or 0):
        text = (
            f"the source is older: its serial is {source.serial}, and the state's is {live.serial}"
        )
        hint = "What was written since would be lost. `statekit diff` shows it."
        yield Objection(Diagnostic(text, hint, code="stale"), Allow.FORCE)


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

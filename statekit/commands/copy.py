"""`copy`: a whole state, or every state under a prefix, to another place."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.kinds import kind_of_location
from statekit.backends.readonly import Earlier
from statekit.diff.compare import compare
from statekit.errors import Diagnostic, StatekitError, located, note, plural, warning
from statekit.locate.locator import Locator, SnapshotBackend, lacks_its_state
from statekit.locate.targets import Selection, Target
from statekit.results import Result
from statekit.state.codec import new_state
from statekit.state.text import to_utf8
from statekit.store.events import refuse_unfinished
from statekit.store.history import StateHistory
from statekit.store.records import StateSummary
from statekit.store.store import Store
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.execute import execute
from statekit.transaction.from_content import plan_restore
from statekit.transaction.model import PlannedWrite, Restored, Transaction
from statekit.transaction.plaintext import loss_of_encryption
from statekit.transaction.stored_state import CurrentState, StoredState


def copy(
    services: Services,
    options: WriteOptions,
    run: Run,
    selection: Selection,
    destination: str,
    *,
    force: bool,
    allow_plaintext: bool,
) -> Result:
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
    transactions = [
        Transaction(
            [Target(target)],
            partial(_plan, services.store, source, force, allow_plaintext),
            {target.identity},
            overwrites=True,
            is_forced=force,
        )
        for source, target in pairs
    ]
    return execute(services, options, run, transactions)


def _holds_a_state(locator: Locator, location: str) -> bool:
    """Then it is the one other state that is named, and so `@SERIAL` is one of its own."""
    backend = locator.open(location)
    with located(backend.location):
        return backend.exists()


def _plan(
    store: Store, origin: Backend, force: bool, allow_plaintext: bool, states: list[CurrentState]
) -> list[PlannedWrite]:
    (live,) = states
    with located(origin.location):
        source, restored = _read_source(store, origin)
        # An envelope can go to a new place unopened; replacing a state needs its serial changed.
        state = (
            None
            if source.is_undecrypted and (not live.data or live.data == source.data)
            else source.state
        )
    # An envelope stays closed on the way, and so keeps its protection.
    is_enveloped = source.is_undecrypted or source.encryption
    if not (allow_plaintext or is_enveloped) and (loss := loss_of_encryption(source, live)):
        raise StatekitError.of([loss])
    planned = PlannedWrite.unchanged(live)
    if live.data == source.data:
        planned.result.findings.append(note("the state already has that content"))
    elif live.data:
        planned = plan_restore(live, source, restored)
        if planned.after and not force:
            hint = "It would be replaced, after a snapshot is taken."
            planned.objections.append(Diagnostic("there is a state here already", hint))
        if planned.after:
            planned.result.findings += _signs_of_a_wrong_source(live.summary, source.summary)
    else:
        summary = source.summary
        planned.write(
            to_utf8(source.require()), summary.serial or 0, summary.lineage or "", None, state
        )
        planned.restored = restored
        planned.result.changes = compare(new_state(state, state.lineage), state) if state else []
        size = f", {plural(state.count(), 'instance')}" if state else ""
        planned.result.findings.append(note(f"a copy of {origin.location}{size}"))
    planned.concealed = list(StateHistory.of(store, restored.copied_from or "").latest.concealed)
    if not planned.after:  # It was copied by other means, and its history follows now.
        planned.playbooks = [e for e in restored.in_effect.applied if not live.in_effect.has(e)]
        planned.doubtful = [
            each for each in restored.in_effect.doubtful if each not in live.in_effect.doubtful
        ]
    return [planned]


def _signs_of_a_wrong_source(live: StateSummary, source: StateSummary) -> Iterator[Diagnostic]:
    hint = "`statekit push` refuses that unless you allow it."
    if live.lineage and source.lineage and live.lineage != source.lineage:
        text = f"the state has the lineage {live.lineage}, and the source has {source.lineage}"
        yield warning(text, hint)
    elif live.serial is not None and source.serial is not None and source.serial < live.serial:
        text = (
            f"the source is older: its serial is {source.serial}, and the state's is {live.serial}"
        )
        yield warning(text, hint)


def _read_source(store: Store, origin: Backend) -> tuple[StoredState, Restored]:
    """With the playbooks in effect for it. A snapshot or a kept version has those of its time."""
    if isinstance(origin, SnapshotBackend):
        source, identity = StoredState.read(origin), origin.event.write.state.identity
        in_effect = StateHistory.of(store, identity).in_effect_for_snapshot(origin.event)
        return source, Restored(source.summary, in_effect, identity)
    identity = (origin.current if isinstance(origin, Earlier) else origin).identity
    history = StateHistory.of(store, identity)
    source = StoredState.read_checked(origin)
    since = StateHistory.of(store, identity)
    refuse_unfinished(since.names)
    if since.revision != history.revision:
        raise StatekitError("the state was written while it was being read", "Run it again.")
    return source, Restored(source.summary, history.in_effect_for(source.summary), identity)

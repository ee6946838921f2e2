"""`rollback`: a new run that puts back a snapshot, a kept version, or what a run replaced."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from statekit.backends.base import versions_of
from statekit.commands.rollback.refusals import judge_undo
from statekit.commands.rollback.restore_points import Group, PointFinder, RestorePoint
from statekit.diff.secrets import Values
from statekit.errors import StatekitError, located, note, some, warning
from statekit.locate.targets import Selection, connected
from statekit.parallel import Workers
from statekit.results import Result
from statekit.state import codec
from statekit.state.identity import Identity
from statekit.state.objects import main_object
from statekit.state.text import encode
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.transaction.conservation import Balance
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.execute import execute
from statekit.transaction.from_content import propose_restore, refuse_other_lineage
from statekit.transaction.model import PlannedWrite, Restored, Transaction
from statekit.transaction.stored_state import CurrentState, StoredState


@dataclass(frozen=True)
class RollbackOptions:
    force: bool = False
    other_lineage: bool = False
    values: Values = Values.HIDDEN


def rollback(
    services: Services,
    write_options: WriteOptions,
    run: Run,
    selection: Selection,
    options: RollbackOptions,
    identifier: str | None = None,
    tag: str | None = None,
    version: str | None = None,
) -> Result:
    if sum(choice is not None for choice in (identifier, tag, version)) > 1:
        raise StatekitError("an ID, --tag and --to-version exclude each other", "Give one.")
    from_store = (identifier is not None or tag is not None) and not selection.is_given
    targets = None if from_store else services.targets(selection, run.notes)
    if targets is not None and version is not None:
        if len(targets) != 1:
            raise StatekitError("--to-version takes one state", "Versions differ between states.")
        groups = [[RestorePoint(targets[0], version=version)]]
    else:
        groups = PointFinder(services.locator, services.workers, targets, run.notes).find(
            identifier, tag
        )
    if len(groups) > 1 and not groups[0][0].undoes:
        groups = _joined_by_moved_objects(services.store, services.workers, groups)
    transactions = [_transaction(services.store, options, group) for group in groups]
    return execute(services, write_options, run, transactions)


def _transaction(store: Store, options: RollbackOptions, group: Group) -> Transaction:
    targets = [point.target for point in group]
    return Transaction(
        targets,
        partial(_compute, store, options, group),
        may_be_missing={target.backend.identity for target in targets},
        overwrites=True,
        is_forced=options.force,
    )


def _compute(
    store: Store, options: RollbackOptions, group: Group, states: list[CurrentState]
) -> list[PlannedWrite]:
    by_identity = {live.backend.identity: live for live in states}
    undo = judge_undo((event for point in group for event in point.undoes), by_identity)
    writes = []
    for point, live in zip(group, states, strict=True):
        if taken_back := undo.taken_back.get(live.backend.identity):
            point = replace(point, snapshot=taken_back[-1], undoes=tuple(reversed(taken_back)))
        elif point.undoes and not undo.objections and (undo.taken_back or not options.force):
            writes.append(_already_undone(point, live))
            continue
        with located(live.backend.location if len(group) > 1 else None):
            planned = _propose(store, options, point, live)
        if objection := undo.objections.get(live.backend.identity):
            # Under --force, advice on what to do instead would come too late.
            planned.objections.append(replace(objection, hint=None) if options.force else objection)
        writes.append(planned)
    return writes


def _already_undone(point: RestorePoint, live: CurrentState) -> PlannedWrite:
    planned, run = PlannedWrite.unchanged(live), point.undoes[-1].record.run
    earlier, hint = live.history.commit_of(live.in_effect.newest_run), None
    if earlier and earlier.name.stamp < point.undoes[0].name.stamp:
        hint = f"To go further back: statekit rollback {earlier.record.run}"
    if names := [each.name for each in live.in_effect.playbooks if each.run == run]:
        hint = f"A later edit undid it, so {some(names)} still counts as applied. --again runs it."
    planned.result.findings.append(note(f"run {run} is already undone", hint))
    return planned


def _propose(
    store: Store, options: RollbackOptions, point: RestorePoint, live: CurrentState
) -> PlannedWrite:
    source = _source(store, point)
    with located("the snapshot" if point.snapshot else f"version {point.version}"):
        old = source.state
    last = point.undoes[-1] if point.undoes else None
    if not options.other_lineage and not (last and live.summary.lineage == last.result.lineage):
        refuse_other_lineage(live, old)
    restored = _restored(store, point, source, live)
    planned = propose_restore(live, source, restored, options.values)
    kept = {each.name for each in restored.in_effect.playbooks}
    if planned.after and (gone := {each.name for each in live.in_effect.playbooks} - kept):
        text = f"these playbooks no longer count as applied: {some(sorted(gone))}"
        planned.result.findings.append(note(text))
    newest = live.in_effect.newest_run if last and not live.sound_state else None
    if last and newest not in (None, last.record.run):
        text = f"run {newest} wrote this state later, and the snapshot lacks its changes"
        planned.result.findings.append(warning(text, "`statekit history` shows later snapshots."))
    return planned


def _source(store: Store, point: RestorePoint) -> StoredState:
    backend, event = point.target.backend, point.snapshot
    if event is None:
        return StoredState(backend, versions_of(backend).read(point.version or ""))
    if event.is_pruned:
        raise StatekitError(
            f"the snapshot of run {event.record.run} was deleted",
            f"`statekit revert {event.record.run}` or `statekit versions` may still help.",
        )
    before, after = event.write.before, event.write.after
    if before.size or after is None:
        return StoredState(backend, store.read_blob(before.sha256 or ""))
    created = StoredState(backend, store.read_blob(after.sha256 or "")).state
    return StoredState(backend, codec.dump(codec.new_state(created, created.lineage)))


def _restored(
    store: Store, point: RestorePoint, source: StoredState, live: CurrentState
) -> Restored:
    event = point.snapshot
    if event is None:
        return Restored(source.summary, live.history.in_effect_for(source.summary))
    owner = event.write.state.identity
    if owner != live.backend.identity:
        theirs = StateHistory.of(store, owner)
        in_effect = theirs.in_effect_for_snapshot(event)
        return Restored(source.summary, in_effect, owner, theirs.latest.partners)
    in_effect = live.history.in_effect_for_snapshot(event)
    return Restored(source.summary, in_effect, brought_in=partial(_brought_in, store, point))


def _brought_in(store: Store, point: RestorePoint) -> Counter[Identity]:
    """From the bytes that the runs found and left, whatever the state holds today."""
    counts: Counter[Identity] = Counter()
    backend = point.target.backend
    for event in (event for event in point.undoes if not event.is_pruned):
        before, after = event.write.before, event.result
        found = StoredState(backend, store.read_blob(before.sha256) if before.sha256 else None)
        left = StoredState(backend, store.read_blob(after.sha256 or ""))
        counts.update(Balance(found, left.readable_state).counts)
    return +counts


def _joined_by_moved_objects(
    store: Store, workers: Workers, groups: Sequence[Group]
) -> list[Group]:
    """A backup of several states is restored as one: where an object goes back from one of them
    to another, the two become one transaction. The others stay apart, to keep memory low."""
    found = workers.map(partial(_moving_objects, store), groups, "Comparing")
    losing: defaultdict[int, list[str]] = defaultdict(list)
    gaining: defaultdict[int, list[str]] = defaultdict(list)
    for number, (lost, gained) in enumerate(found):
        for side, marks in ((losing, lost), (gaining, gained)):
            for mark in marks:
                side[mark].append(str(number))
    links = [losing[mark] + gaining[mark] for mark in losing.keys() & gaining.keys()]
    roots = connected([*links, *([str(number)] for number in range(len(groups)))])
    joined: defaultdict[str, Group] = defaultdict(list)
    for number, group in enumerate(groups):
        joined[roots[str(number)]] += group
    return list(joined.values())


def _moving_objects(store: Store, group: Group) -> tuple[set[int], set[int]]:
    """Hashes of the objects that the group would lose, and of those that it would gain."""
    lost: set[Hashable] = set()
    gained: set[Hashable] = set()
    for point in group:
        with suppress(StatekitError):  # Planning reports it.
            backend = point.target.backend
            live = StoredState.read(backend)
            if point.snapshot and live.is_same_as(point.snapshot.write.before):
                continue
            balance = Balance(live, _source(store, point).state)
            has_partners = StateHistory.of(store, backend.identity).latest.partners
            for marks, state, objects in (
                (lost, balance.old, balance.lost(balance.counts)),
                (gained, balance.new, balance.gained(balance.counts)),
            ):
                # Environments share IDs, so with no move on record all attributes must agree.
                for identity, address in objects if state else ():
                    assert state is not None
                    marks.add((identity, encode(main_object(state, state[address]).attributes)))
                    marks.update([identity] if has_partners else [])
            if has_partners:  # Two partners that both regain an object must be checked together.
                lost.update(each.identity for each in balance.gained(balance.counts))
    return set(map(hash, lost)), set(map(hash, gained))

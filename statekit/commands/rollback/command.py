"""`rollback`: a new run that puts back a snapshot, a kept version, or what a run replaced."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from statekit.backends.readonly import Earlier, at_version
from statekit.commands.rollback.moved_objects import joined_by_moved_objects
from statekit.commands.rollback.refusals import judge_undo
from statekit.commands.rollback.restore_points import Group, PointFinder, RestorePoint, content_of
from statekit.diff.secrets import Values
from statekit.errors import Diagnostic, StatekitError, located, note, plural, some
from statekit.locate.targets import Selection, Target
from statekit.results import Result
from statekit.state.identity import Identity
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.transaction.balance import Balance
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.execute import execute
from statekit.transaction.from_content import plan_restore, refuse_other_lineage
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
    if earlier := _earlier_content(services, run, selection, identifier, version):
        groups = [[RestorePoint(Target(earlier.current), earlier=earlier)]]
    else:
        from_store = (identifier is not None or tag is not None) and not selection.is_given
        targets = None if from_store else services.targets(selection, run.notes)
        groups = PointFinder(services.locator, services.workers, targets, run.notes).find(
            identifier, tag
        )
    if len(groups) > 1 and not groups[0][0].undoes:
        groups = joined_by_moved_objects(services.store, services.workers, groups)
    transactions = [_transaction(services.store, options, group) for group in groups]
    return execute(services, write_options, run, transactions)


def _earlier_content(
    services: Services, run: Run, selection: Selection, identifier: str | None, version: str | None
) -> Earlier | None:
    """What --to-version or a serial names. No run or snapshot has an @ or a ? in its ID."""
    if version is None and not {"@", "?"} & set(identifier or ""):
        return None
    targets = (
        services.targets(selection, run.notes) if version is not None or selection.is_given else []
    )
    if len(targets) > 1 or (version is not None and not targets):
        raise StatekitError("a version or a serial takes one state", "They differ between states.")
    named = targets[0].backend if targets else None
    found = (
        at_version(named, version)
        if named and version is not None
        else services.locator.open(identifier or "", named)
    )
    if not isinstance(found, Earlier):
        return None
    if named and named.identity != found.current.identity:
        raise StatekitError(
            f"{found.location} is not a content of {named.location}",
            "Leave out --state. To put it in another state's place, use `statekit copy`.",
        )
    found.current = named or found.current  # That one may name more locks.
    return found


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
            planned = _plan(store, options, point, live)
        if planned.after:
            planned.result.findings[1:1] = _moves_back(point, by_identity)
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


def _plan(
    store: Store, options: RollbackOptions, point: RestorePoint, live: CurrentState
) -> PlannedWrite:
    source = content_of(store, point)
    with located(point.earlier.location if point.earlier else "the snapshot"):
        old = source.state
    last = point.undoes[-1] if point.undoes else None
    owner = point.snapshot.write.state if point.snapshot else None
    if owner and owner.identity != live.backend.identity and not live.exists:
        assert point.snapshot is not None
        command = ["statekit", "copy", f"snapshot:{point.snapshot.name.snapshot_id}"]
        raise StatekitError(
            f"there is no state here, and the snapshot is one of {owner.location}",
            "A second state would own the same objects. Check --state, or leave it out.\n"
            f"To make a new state on purpose: {shlex.join([*command, live.backend.location])}",
            code="no-state",
        )
    if not options.other_lineage and not (last and live.summary.lineage == last.result.lineage):
        refuse_other_lineage(live, old)
    restored = _restored(store, point, source, live)
    planned = plan_restore(live, source, restored, options.values)
    if planned.after:
        planned.result.findings.insert(0, note(_what_it_does(point, old.serial, live)))
    kept = {each.name for each in restored.in_effect.playbooks}
    if planned.after and (gone := {each.name for each in live.in_effect.playbooks} - kept):
        text = f"these playbooks no longer count as applied: {some(sorted(gone))}"
        planned.result.findings.append(note(text))
    newest = live.in_effect.newest_run if last and not live.sound_state else None
    if last and newest not in (None, last.record.run):
        text = f"run {newest} wrote this state later, and the snapshot lacks its changes"
        hint = "`statekit history` shows later snapshots."
        planned.objections += [Diagnostic(text, hint, code="later-run")] if planned.after else []
    return planned


def _what_it_does(point: RestorePoint, serial: int, live: CurrentState) -> str:
    runs = some(f"{event.record.run} ({event.record.command})" for event in point.undoes)
    text = f"this undoes run {runs}" if runs else f"this puts back the state of serial {serial}"
    return text if live.sound_state else f"{text}, over a state that is missing or damaged"


def _moves_back(point: RestorePoint, states: dict[str, CurrentState]) -> Iterator[Diagnostic]:
    """Each state is compared on its own, so a move back to another reads as a removal."""
    sources = Counter(c.from_state for event in point.undoes for c in event.write.changes)
    for identity, source in states.items():
        if number := sources[identity]:
            text = f"this takes back {plural(number, 'move')} from {source.backend.location}"
            yield note(text, "They are listed as removed here and added there. None is forgotten.")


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

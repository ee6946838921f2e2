"""`rollback`: a new run that puts back a snapshot, a kept version, or what a run replaced."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from msgspec import structs

from statekit.backends.base import Backend
from statekit.backends.readonly import Earlier, at_version
from statekit.commands.doubles import Holder, doubles
from statekit.commands.freeze import end_freeze
from statekit.commands.rollback.moved_objects import joined_by_moved_objects
from statekit.commands.rollback.refusals import judge_undo
from statekit.commands.rollback.restore_points import (
    PointFinder,
    RestorePoint,
    content_of,
)
from statekit.errors import (
    Diagnostic,
    PartlyDoneError,
    StatekitError,
    located,
    note,
    plural,
    some,
    warning,
    with_advice,
)
from statekit.locate.targets import Among, Selection, Target
from statekit.results import Result
from statekit.state.identity import Identity
from statekit.store.events import Event
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState, StoredState
from statekit.store.timeline.recorded import in_effect_for
from statekit.verify.verifier import Verifier
from statekit.write.context import Allow, Run
from statekit.write.plaintext import key_of
from statekit.write.proposal import (
    Group,
    Job,
    Objection,
    Proposal,
    Provenance,
    Replacement,
    Unchanged,
)
from statekit.write.replacements import propose_replacement
from statekit.write.run import execute


def rollback(
    run: Run,
    selection: Selection,
    identifier: str | None = None,
    tag: str | None = None,
    version: str | None = None,
) -> Result:
    services = run.services
    if sum(choice is not None for choice in (identifier, tag, version)) > 1:
        raise StatekitError("an ID, --tag and --to-version exclude each other", "Give one.")
    if earlier := _earlier_content(run, selection, identifier, version):
        groups = [[RestorePoint(Target(earlier.current), earlier=earlier)]]
    else:
        from_store = (identifier is not None or tag is not None) and not selection.is_given
        targets = (
            None if from_store else services.targets(selection, run.notes, Among.BOTH_IF_POSSIBLE)
        )
        groups = PointFinder(services.locator, services.workers, targets, run.notes).find(
            identifier, tag
        )
    if len(groups) > 1 and not groups[0][0].undoes:
        groups = joined_by_moved_objects(services.store, services.workers, groups)
    points = {point.target.backend.identity: point for group in groups for point in group}
    _refuse_doubles_of_older_copies(run, points)
    frozen = {identity for identity, point in points.items() if _is_frozen_by_it(run.store, point)}
    job = Job(
        [
            Group([point.target for point in group], points, overwrites=True, thaws=frozen)
            for group in groups
        ],
        partial(_propose, run, points),
    )
    result = execute(run, job)
    if not run.options.dry_run:
        _thaw(run.store, [points[identity].target.backend for identity in frozen], result)
    return result


def _refuse_doubles_of_older_copies(run: Run, points: dict[str, RestorePoint]) -> None:
    """The states of one backup fit together. One that needs an older copy may not."""

    def holder(point: RestorePoint) -> Holder:
        location, older = point.target.backend.location, point.older
        with located(location):
            return Holder.of(location, content_of(run.store, point), older.event if older else None)

    every = [*points.values()]
    if len(every) == 1 or Allow.FORCE in run.options.allow or not any(p.older for p in every):
        return
    if found := doubles(run.services.workers.map(holder, every, "Comparing")):
        advice = (
            "The backup has no good copy of that state, and these have moved since its last one. "
            "Nothing was written. Name the other states with --state. Then restore that one alone, "
            "and forget these in it with `statekit rm`."
        )
        raise StatekitError.of(with_advice((problem for _, problem in found), advice))


def _is_frozen_by_it(store: Store, point: RestorePoint) -> bool:
    moves = {event.record.run for event in point.undoes if event.write.moved_to}
    freeze = store.freezes.get(point.target.backend.identity) if moves else None
    return bool(freeze and freeze.run in moves)


def _thaw(store: Store, backends: list[Backend], result: Result) -> None:
    """The places that `copy --move` froze, once they have their states again."""
    done = {s.location: s for s in result.states if s.status in ("changed", "unchanged")}
    for backend in (backend for backend in backends if backend.location in done):
        findings = done[backend.location].findings
        try:
            if freeze := store.freezes.get(backend.identity):
                end_freeze(store, backend, freeze)
            findings.append(note("it is no longer frozen"))
        except StatekitError as error:
            text = f"it is still frozen: {error.diagnostics[0].message}"
            findings.append(Diagnostic(text, "Run `statekit unfreeze` on it."))
            result.exit_code = PartlyDoneError.exit_code


def _earlier_content(
    run: Run, selection: Selection, identifier: str | None, version: str | None
) -> Earlier | None:
    """What --to-version or a serial names. No run or snapshot has an @ or a ? in its ID."""
    if version is None and not {"@", "?"} & set(identifier or ""):
        return None
    services = run.services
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


def _propose(
    run: Run, points: dict[str, RestorePoint], states: list[CurrentState], _: Verifier
) -> list[Proposal]:
    by_identity = {live.backend.identity: live for live in states}
    undo = judge_undo((e for identity in by_identity for e in points[identity].undoes), by_identity)
    is_forced, proposals = Allow.FORCE in run.options.allow, list[Proposal]()
    for identity, live in by_identity.items():
        point = points[identity]
        if taken_back := undo.taken_back.get(identity):
            point = structs.replace(
                point, snapshot=taken_back[-1], undoes=tuple(reversed(taken_back))
            )
        elif point.undoes and not undo.objections and (undo.taken_back or not is_forced):
            proposals.append(_already_undone(point, live))
            continue
        with located(live.backend.location if len(states) > 1 else None):
            proposal = _going_back(run, point, live, by_identity)
        if problem := undo.objections.get(identity):
            # Under --force, advice on what to do instead would come too late.
            objection = Objection(
                replace(problem, hint=None) if is_forced else problem, Allow.FORCE
            )
            proposal = structs.replace(proposal, objections=[*proposal.objections, objection])
        proposals.append(proposal)
    return proposals


def _already_undone(point: RestorePoint, live: CurrentState) -> Unchanged:
    run = point.undoes[-1].record.run
    earlier, hint = live.history.commit_of(live.in_effect.newest_run), None
    if earlier and earlier.name.stamp < point.undoes[0].name.stamp:
        hint = f"To go further back: statekit rollback {earlier.record.run}"
    if names := [each.name for each in live.in_effect.playbooks if each.run == run]:
        hint = f"A later edit undid it, so {some(names)} still counts as applied. --again runs it."
    return Unchanged(old=live, findings=[note(f"run {run} is already undone", hint)])


def _going_back(
    run: Run, point: RestorePoint, live: CurrentState, group: dict[str, CurrentState]
) -> Replacement | Unchanged:
    content = content_of(run.store, point)
    if not content.is_opaque:
        with located(point.earlier.location if point.earlier else "the snapshot"):
            _ = content.state
    _refuse_a_second_owner(point, live)
    source = _source(run.store, point, content, live)
    _refuse_a_plain_place(run, source, live)
    findings = list(_second_owner_again(point))
    if point.older:
        time = point.older.event.record.time
        text = f"the backup's copy is damaged or empty, so the last good one is used, of {time}"
        findings.append(warning(text))
    proposal = propose_replacement(live, content, source, run.options.values)
    if isinstance(proposal, Unchanged):
        return structs.replace(proposal, findings=[*findings, *proposal.findings])
    findings += [
        note(_what_it_does(point, content.summary.serial, live)),
        *_moves_back(point, group),
    ]
    kept = {each.name for each in source.in_effect.playbooks}
    if gone := {each.name for each in live.in_effect.playbooks} - kept:
        findings.append(note(f"these playbooks no longer count as applied: {some(sorted(gone))}"))
    last = point.undoes[-1] if point.undoes else None
    return structs.replace(
        proposal,
        findings=findings,
        objections=[
            *proposal.objections,
            *_later_run(last, content, live),
            *_never_had_the_run(point.undoes_elsewhere, live),
        ],
        may_change_lineage=last is not None and live.summary.lineage == last.result.lineage,
        brought_in=partial(_brought_in, run.store, point),
    )


def _refuse_a_plain_place(run: Run, source: Provenance, live: CurrentState) -> None:
    is_kept = key_of(live.backend) or live.encryption or source.summary.encrypted
    if source.copied_from and source.key and not (is_kept or run.options.allow_plaintext):
        raise StatekitError(
            "the snapshot is one of an encrypted state, and this state is not encrypted",
            "Encrypt it first, or pass --allow-plaintext.",
            code="plaintext",
        )


def _second_owner_again(point: RestorePoint) -> Iterator[Diagnostic]:
    """A move onto an earlier copy did not write the new place, so its undo does not empty it."""
    for event in point.undoes:
        if event.write.moved_to and len(event.record.writes) == 1:
            text = f"{event.write.moved_to} had these objects before the move, and keeps them too"
            yield warning(text, "Destroying them in either state destroys them for both.")


def _refuse_a_second_owner(point: RestorePoint, live: CurrentState) -> None:
    event = point.snapshot
    if event and event.write.state.identity != live.backend.identity and not live.exists:
        command = ["statekit", "copy", f"snapshot:{event.name.snapshot_id}", live.backend.location]
        raise StatekitError(
            f"there is no state here, and the snapshot is one of {event.write.state.location}",
            "A second state would own the same objects. Check --state, or leave it out.\n"
            f"To make a new state on purpose: {shlex.join(command)}",
            code="no-state",
        )


def _never_had_the_run(event: Event | None, live: CurrentState) -> Iterator[Objection]:
    """A state that was moved by other means still holds what the run left."""
    if event and live.summary.content not in (None, event.result.content):
        text = f"run {event.record.run} wrote {event.write.state.location}, and not this state"
        hint = "What was written here would be lost. Leave out --state to undo that run."
        yield Objection(Diagnostic(text, hint, code="run-elsewhere"), Allow.FORCE)


def _later_run(
    undone: Event | None, content: StoredState, live: CurrentState
) -> Iterator[Objection]:
    """A state that is missing or damaged cannot show it, but its history can."""
    newest = None if live.sound_state else live.in_effect.newest_run
    if newest is None or (undone and newest == undone.record.run):
        return
    hint = "`statekit log` shows its later contents."
    if not undone:
        event, serial = live.history.commit_of(newest), content.summary.serial
        if event is None or serial is None or (event.result.serial or 0) <= serial:
            return
        hint += f" The one that this run left is @{event.result.serial}."
    text = f"run {newest} wrote this state later, and the snapshot lacks its changes"
    yield Objection(Diagnostic(text, hint, code="later-run"), Allow.FORCE)


def _what_it_does(point: RestorePoint, serial: int | None, live: CurrentState) -> str:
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


def _source(
    store: Store, point: RestorePoint, content: StoredState, live: CurrentState
) -> Provenance:
    event = point.older.event if point.older else point.snapshot
    if event is None:
        return Provenance(content.summary, live.history.in_effect_for(content.summary))
    owner, key = event.write.state.identity, event.write.key
    is_own = owner == live.backend.identity
    history = live.history if is_own else StateHistory.of(store, owner)
    in_effect = (
        in_effect_for(store, point.older) if point.older else history.in_effect_for_snapshot(event)
    )
    if is_own:
        return Provenance(content.summary, in_effect, key=key)
    return Provenance(content.summary, in_effect, owner, history.latest.partners, key)


def _brought_in(store: Store, point: RestorePoint) -> Counter[Identity]:
    """From the bytes that the runs found and left, whatever the state holds today."""
    counts: Counter[Identity] = Counter()
    backend = point.target.backend
    for event in (
        event for event in point.undoes if not (event.is_pruned or event.is_result_pruned)
    ):
        before, after = event.write.before, event.result
        found = StoredState(backend, store.blobs.read(before.sha256) if before.sha256 else None)
        left = StoredState(backend, store.blobs.read(after.sha256 or ""))
        counts.update(found.balance_with(left).counts)
    return +counts

"""`copy --from-backup`: each state from its newest good snapshot, with no need of its backend."""

import glob
import os
import shlex
from collections.abc import Container, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.lock import age
from statekit.backends.readonly import ReadOnly
from statekit.commands.copy.proposal import destination_of, propose_copy
from statekit.commands.doubles import Holder, doubles
from statekit.errors import (
    Diagnostic,
    PartlyDoneError,
    StatekitError,
    located,
    note,
    warning,
    with_advice,
)
from statekit.locate.locator import is_path
from statekit.locate.targets import Among, Selection, Target
from statekit.outcomes import Outcome, failure, skipped
from statekit.results import Result
from statekit.store.events import Event
from statekit.store.records import RecordKind, RunOutcome
from statekit.store.stored_state import CurrentState, StoredState
from statekit.store.timeline import StoredTimeline
from statekit.store.timeline.recorded import RecordedContent, in_effect_for
from statekit.verify.verifier import Verifier
from statekit.write.context import Allow, Run
from statekit.write.proposal import Group, Job, Proposal, Provenance, Replacement
from statekit.write.run import execute


class _Restoration(Struct, frozen=True):
    source: Target
    destination: Target
    content: RecordedContent | None = None  # None if nothing is restored, and `outcome` says why.
    outcome: Outcome | None = None
    findings: Sequence[Diagnostic] = ()
    holder: Holder | None = None
    has_no_copy: bool = False


def copy_from_backup(run: Run, selection: Selection, destination: str, as_of: str | None) -> Result:
    services = run.services
    pairs = _pairs(run, selection, destination)
    every = services.workers.map(lambda pair: _choose(run, *pair, as_of), pairs, "Reading backups")
    if all(each.has_no_copy for each in every):
        raise StatekitError(
            f"the store {run.store.location} has no copy of these states{_before(as_of)}",
            "`statekit snapshots list` shows what it has.",
        )
    due = {each.destination.identity: each for each in every if each.content}
    if due and pairs[0][0].is_discovered:
        _refuse_doubles(due, _staying(run, destination, due))
    left = [each.outcome for each in every if each.outcome]
    result = Result(diagnostics=run.notes)
    if due:
        groups = [Group([each.destination], due, overwrites=True) for each in due.values()]
        result = execute(run, Job(groups, partial(_propose, run, due)))
    result.states += [state for outcome in left for state in outcome.states]
    if any(outcome.exit_code for outcome in left):
        result.exit_code = PartlyDoneError.exit_code if result.changed else result.exit_code or 1
    return result


def _pairs(run: Run, selection: Selection, destination: str) -> list[tuple[Target, Target]]:
    """A folder may have had several backends. The one that statekit saw last counts."""
    locator, (place,) = run.services.locator, selection.locations
    found, catalogue = run.services.targets(selection, run.notes, Among.RECORDED), locator.catalogue
    oldest_first = sorted(found, key=lambda each: catalogue.history_of(each.identity).last_stamp)
    newest = {each.name: each for each in oldest_first}
    sources = [each for each in found if newest[each.name] is each]
    if is_path(place) and os.path.realpath(place) == os.path.realpath(destination):
        return [(each, Target(each.backend)) for each in sources]  # Wherever its backend is.
    return [(each, Target(destination_of(locator, destination, each))) for each in sources]


def _before(as_of: str | None) -> str:
    return f" from before {as_of}" if as_of else ""


def _choose(run: Run, source: Target, destination: Target, as_of: str | None) -> _Restoration:
    try:
        return _newest_good(run, source, destination, as_of)
    except StatekitError as error:
        return _Restoration(source, destination, outcome=failure([destination], error))


def _newest_good(run: Run, source: Target, destination: Target, as_of: str | None) -> _Restoration:
    def is_early_enough(event: Event) -> bool:
        return as_of is None or event.record.time <= as_of

    def left_out(reason: str, hint: str | None = None) -> _Restoration:
        return _Restoration(source, destination, outcome=skipped([destination], reason, hint))

    timeline = StoredTimeline(run.services.locator.catalogue.history_of(source.identity))
    findings, good = [], None
    for found in timeline.restorable(source.backend, is_early_enough):
        if not found.damage:
            good = found
            break
        time = found.recorded.event.record.time
        findings.append(warning(f"the copy of {time} is damaged: {found.damage.message}"))
    if good is None and source.is_discovered and not findings:
        return replace(left_out(f"the store has no copy of it{_before(as_of)}"), has_no_copy=True)
    if good is None:
        raise StatekitError(
            f"the store {run.store.location} has no good copy of {source.backend.location}",
            "`statekit snapshots list` shows what it has. Check --store and --as-of too. "
            "For the states beneath a folder, add --recursive.",
        )
    commits = filter(is_early_enough, timeline.history.newest_first([RecordKind.COMMIT]))
    last = next((event for event in commits if event.outcome == RunOutcome.WRITTEN), None)
    if last and last.write.moved_to and not good.content.objects():
        return left_out(
            f"left out, because {source.backend.location} moved to {last.write.moved_to}"
        )
    live = StoredState.read(destination.backend)
    if _is_in_use(live, good.content) and Allow.FORCE not in run.options.allow:
        return left_out("left alone, because there is a sound state here", "--force replaces it.")
    time = good.recorded.event.record.time
    findings = [*findings[:1], note(f"this copy is {age(time)} old: it is from {time}")]
    if (gone := timeline.found_gone()) and is_early_enough(gone):
        findings.append(note(f"the backup of {gone.record.time} found the state gone"))
    holder = Holder.of(destination.backend.location, good.content, good.recorded.event)
    return _Restoration(source, destination, good.recorded, findings=findings, holder=holder)


def _is_in_use(live: StoredState, copy: StoredState) -> bool:
    """`terraform init` may already have put a blank state of its own in the place."""
    if live.summary.blank and live.summary.lineage != copy.summary.lineage:
        return False
    return bool(live.data) and not live.damage


def _staying(run: Run, destination: str, due: Container[str]) -> list[Holder]:
    """The live states at the destination that are not replaced, with backups or without."""
    if is_path(destination) and not os.path.isdir(destination):
        return []

    def holder(target: Target) -> Holder:
        with located(target.backend.location):
            return Holder.of(target.backend.location, StoredState.read(target.backend))

    try:
        live = run.services.targets(Selection([destination], recursive=True), [])
        others = [target for target in live if target.identity not in due]
        return run.services.workers.map(holder, others, "Reading the live states")
    except StatekitError as error:
        if (cause := error.diagnostics[0]).code != "no-match":
            text = f"the other states there could not be checked for doubles: {cause.message}"
            run.notes.append(warning(text, where=cause.where))
        return []


def _refuse_doubles(due: Mapping[str, _Restoration], staying: Sequence[Holder]) -> None:
    names = {each.holder: each.source.name for each in due.values() if each.holder}
    if not (found := doubles([*names, *staying])):
        return
    older = sorted({glob.escape(names[holder]) for holder, _ in found})
    flags = shlex.join(word for name in older for word in ("--exclude", name))
    advice = (
        "Two states would manage the same real objects, so nothing was written. To leave out the "
        f"older copies, add: {flags}\nIf one has other objects too, restore it alone afterwards, "
        "and forget these in it with `statekit rm`."
    )
    raise StatekitError.of(with_advice((problem for _, problem in found), advice))


def _propose(
    run: Run, due: Mapping[str, _Restoration], states: list[CurrentState], _: Verifier
) -> list[Proposal]:
    (live,) = states
    chosen = due[live.backend.identity]
    assert chosen.content is not None
    write, digest = chosen.content.event.write, chosen.content.summary.sha256 or ""
    origin = ReadOnly(write.state.location, partial(run.store.blobs.read, digest))
    origin.encryption_key = write.key
    with located(origin.location):
        content = StoredState.read(origin)
    other = None if write.state.identity == live.backend.identity else write.state.identity
    in_effect = in_effect_for(run.store, chosen.content)
    source = Provenance(chosen.content.summary, in_effect, other, key=write.key)
    proposal = propose_copy(run, live, content, source)
    if isinstance(proposal, Replacement) and not _is_in_use(live, content):
        proposal = replace(proposal, objections=(), may_change_lineage=True)
    return [replace(proposal, findings=[*proposal.findings, *chosen.findings])]

"""Which playbooks are still to be run on a state, going by its history."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from statekit.commands.apply.relatives import Inheritance, Relatives
from statekit.errors import Diagnostic, Problems, note, some
from statekit.playbook.loader import RETIRED, Series
from statekit.playbook.model import BoundPlaybook
from statekit.store.records import AppliedInRun
from statekit.store.stored_state import CurrentState

_NUMBERED = re.compile(r"[0-9]+([-_]|\.ya?ml$)")


class Pending(Struct):
    playbooks: list[BoundPlaybook] = field(default_factory=list)
    # Why the history cannot show that a playbook has not been run, by the playbook's name.
    doubts: dict[str, str] = field(default_factory=dict)
    notes: list[Diagnostic] = field(default_factory=list)
    applied_in: list[str] = field(default_factory=list)  # The run of each one that is skipped.
    inherited: list[AppliedInRun] = field(default_factory=list)  # From the state's other places.


def find_pending(
    playbooks: list[BoundPlaybook], live: CurrentState, relatives: Relatives, series: Series | None
) -> Pending:
    applied, inheritance = list(live.in_effect.playbooks), Inheritance()
    runs = _runs_of(playbooks, applied, series)
    not_run = [book for book, run in zip(playbooks, runs, strict=True) if not run]
    unknown = {each for b in not_run for each in (b.fingerprint, b.fingerprint_as_written)}
    if unknown or (series and not applied):
        inheritance = relatives.inheritance(live, unknown)
        applied = inheritance.playbooks + applied
        runs = _runs_of(playbooks, applied, series)
    pending, problems = Pending(inherited=inheritance.playbooks), Problems()
    for playbook, run in zip(playbooks, runs, strict=True):
        name = playbook.name or ""
        if run:
            pending.applied_in.append(run.run)
            if series is None:
                other = "" if run.name == name else f", as {run.name}"
                text = f"already applied: {name} ran on this state in run {run.run}{other}"
                pending.notes.append(note(text, "--again runs it once more."))
            continue
        last = next((each.run for each in reversed(applied) if each.name == name), None)
        if last and series:
            problems.add(
                f"{name}, or a variable that it uses, changed after run {last} used it",
                "Restore it and put the change in a new file, or accept it with --mark-applied.",
            )
        elif last:
            pending.doubts[name] = f"a different {name} was applied in run {last}"
        elif doubt := _doubt_about(playbook, live, inheritance):
            pending.doubts[name] = doubt
        pending.playbooks.append(playbook)
    if series:
        problems.found += _missing_from(series, playbooks, applied, runs)
    problems.raise_any()
    if series and pending.applied_in:
        text = f"already applied: {len(pending.applied_in)} of {len(playbooks)} playbooks"
        pending.notes.append(note(text))
    return pending


def _runs_of(
    playbooks: Sequence[BoundPlaybook], applied: Sequence[AppliedInRun], series: Series | None
) -> list[AppliedInRun | None]:
    """A playbook is known by its content, whatever it is called now. But two files of a series
    that have the same steps are two playbooks, so each run stands for one of them."""
    newest = {(each.name, each.fingerprint): each for each in applied}
    in_use = {book.name for book in playbooks} | (series.retired if series else set())
    former_names = [each for each in newest.values() if each.name not in in_use]
    runs = []
    for book in playbooks:
        contents = book.fingerprint, book.fingerprint_as_written
        run = next(filter(None, (newest.get((book.name or "", each)) for each in contents)), None)
        renamed = (each for each in former_names if each.fingerprint in contents)
        if run is None and (run := next(renamed, None)):
            former_names.remove(run)
        runs.append(run)
    return runs


def _doubt_about(
    playbook: BoundPlaybook, live: CurrentState, inheritance: Inheritance
) -> str | None:
    history, doubtful = live.history, live.in_effect.doubtful
    if any(
        each.name == playbook.name or each.fingerprint == playbook.fingerprint for each in doubtful
    ):
        return "a run that was abandoned may have left it applied"
    if history.store.is_default:
        return "the default store knows only of the runs that you made on this machine"
    if not history.names or history.latest.version.lineage not in (None, live.summary.lineage):
        return "the store has no record of this state"
    unclear = inheritance.unclear
    if place := unclear.get(playbook.fingerprint, unclear.get(playbook.fingerprint_as_written)):
        return f"it was applied to {place}, which may be this state under another name"
    return None


def _missing_from(
    series: Series,
    playbooks: Sequence[BoundPlaybook],
    applied: Sequence[AppliedInRun],
    runs: Sequence[AppliedInRun | None],
) -> Iterator[Diagnostic]:
    """The state is then ahead of the code, as when a pipeline runs on an older commit."""
    if series.name is None:
        return
    accounted = {book.name for book in playbooks} | {run.name for run in runs if run}
    gone = {
        each.name: each.run
        for each in applied
        if each.name not in accounted | series.retired
        # Releases 0.1 and 0.2 did not record the folder, so there the name has to tell.
        if (_NUMBERED.match(each.name) if each.series is None else series.is_named(each.series))
    }
    if gone:
        yield Diagnostic(
            f"this folder lacks {some(gone)}, which run {list(gone.values())[-1]} applied from it",
            "The state is ahead of this code, and Terraform could destroy what was moved. Use the "
            "later commit, or undo that run with `statekit revert`. To retire a playbook that "
            f"every state has had, put its name on a line of {RETIRED} in the folder.",
            code="playbook-missing",
        )

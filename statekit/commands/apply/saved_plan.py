"""Saved plans: the playbooks, the states' hashes and the reviewed changes, but no attributes."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.kinds import has_credentials
from statekit.commands.apply.job import playbook_job
from statekit.commands.apply.request import BoundRequest, Request
from statekit.errors import StatekitError, located
from statekit.files import OutputFile, read_text
from statekit.locate.entry_settings import EntrySettings
from statekit.locate.locator import reference_to
from statekit.locate.targets import Target
from statekit.playbook.document import Document
from statekit.playbook.loader import Series
from statekit.playbook.model import Playbook
from statekit.playbook.schema import check_schema
from statekit.playbook.steps.restore import Restore
from statekit.playbook.steps.set_values import SetValues
from statekit.results import Change, Result
from statekit.store.records import StateRef, StateSummary, Versioned, decode
from statekit.store.stored_state import CurrentState
from statekit.verify.options import Level
from statekit.verify.verifier import Verifier
from statekit.write.context import Run
from statekit.write.proposal import Job, Proposal
from statekit.write.run import dry_run, execute

_PLAN_AGAIN = "Run `statekit plan --out` again, and review the new plan."


class PlannedState(Struct):
    state: StateRef
    before: StateSummary
    changes: list[list[str | None]]
    variables: dict[str, Any] | None = None  # None for a state that only receives objects.
    wave: int = 0
    needs: list[str] = []
    dir: str | None = None  # As its fleet file gave it.
    sources: list[str] = []  # The hashes of what its `restore` steps read.
    settings: EntrySettings = msgspec.field(default_factory=EntrySettings)


class SavedPlan(Versioned):
    playbooks: list[Playbook]
    is_series: bool
    again: bool
    states: list[PlannedState]
    dir: str | None = None  # As --dir gave it.


def _listed(changes: Sequence[Change]) -> list[list[str | None]]:
    return [[c.action, c.address, c.source, c.target] for c in changes]


def plan_and_save(run: Run, bound: BoundRequest, path: Path) -> Result:
    file = OutputFile(path, "a saved plan", lambda data: data.startswith(b'{"playbooks":'))
    steps = (pair for books in bound.playbooks.values() for book in books for pair in book.steps)
    for where, step in steps:
        if isinstance(step, SetValues) and step.sensitive:
            raise _holds_a_secret(where)
        if isinstance(step, Restore) and has_credentials(step.source):
            raise StatekitError("`from` holds credentials", "Pass them in the environment.", where)
    request, targets = bound.request, bound.targets
    job = playbook_job(run, bound)
    result, plans = dry_run(run, replace(job, propose=partial(_without_secrets, job)))
    if result.exit_code:
        return result
    planned = {
        each.backend.identity: PlannedState(
            reference_to(each.backend),
            each.before,
            _listed(each.changes),
            sources=[*each.contents_read],
        )
        for plan in plans
        for each in plan.writes
    }
    used = [playbook.variables_used() for playbook in request.playbooks]
    for target in targets:
        if state := planned.get(target.backend.identity):
            given = {**target.variables, **request.variables}.items()
            state.variables = {k: v for k, v in given if any(u is None or k in u for u in used)}
            state.wave, state.needs, state.settings = target.wave, target.needs, target.settings
            state.dir = str(target.configuration) if target.configuration else None
    order = {target.backend.identity: number for number, target in enumerate(targets)}
    states = sorted(planned.values(), key=lambda state: order.get(state.state.identity, -1))
    saved = SavedPlan(list(request.playbooks), bool(request.series), request.again, states)
    if folder := run.options.verification.terraform_options.folder:
        saved.dir = str(folder.resolve())
    file.write(msgspec.json.encode(saved) + b"\n")
    return result


def _without_secrets(
    job: Job, states: list[CurrentState], verifier: Verifier
) -> Sequence[Proposal]:
    proposals = job.propose(states, verifier)
    for where in (w for each in proposals if each.draft for w in each.draft.typed_secrets):
        raise _holds_a_secret(where)
    return proposals


def _holds_a_secret(where: str | None) -> StatekitError:
    return StatekitError(
        "a saved plan would hold the values of this step, which are sensitive",
        "Leave out --out, and apply the playbook itself.",
        where,
    )


def apply_saved(run: Run, path: Path) -> Result:
    """The changes are computed afresh, and must be those that were reviewed."""
    text = read_text(path, "saved plan", 1024)
    saved = decode(text.encode(), SavedPlan, str(path), "Name a file from `statekit plan --out`.")
    for playbook in saved.playbooks:
        steps = [{step.kind: step.fields} for step in playbook.steps]
        written = {"version": "1", "steps": steps, "verify": {"allow": playbook.allow}}
        check_schema(Document(str(path), written), "playbook")
    planned = {state.state.identity: state for state in saved.states}
    targets = [
        Target(
            run.services.locator.reopen(state.state, state.settings.environment()),
            state.variables,
            state.wave,
            state.needs,
            configuration=Path(state.dir) if state.dir else None,
            settings=state.settings,
        )
        for state in saved.states
        if state.variables is not None
    ]
    verification = run.options.verification
    given = verification.terraform_options
    if saved.dir and not given.folder and verification.level is not Level.NONE:
        given = dataclasses.replace(given, folder=Path(saved.dir))
        verification = replace(verification, terraform_options=given)
        run = replace(run, options=replace(run.options, verification=verification))
    request = Request(saved.playbooks, Series() if saved.is_series else None, {}, saved.again)
    job = playbook_job(run, BoundRequest(run.services.locator, request, targets))
    return execute(run, replace(job, propose=partial(_as_reviewed, planned, job)))


def _as_reviewed(
    reviewed: dict[str, PlannedState], job: Job, states: list[CurrentState], verifier: Verifier
) -> Sequence[Proposal]:
    if verifier.prover.is_only_a_reader(states[0].backend):
        return job.propose(states, verifier)
    for live in states:
        state = reviewed.get(live.backend.identity)
        if state is None or not live.is_same_as(state.before):
            with located(live.backend.location if len(states) > 1 else None):
                raise StatekitError("the state has changed since the plan was saved", _PLAN_AGAIN)
    proposals = job.propose(states, verifier)
    if any([*each.contents_read] != reviewed[each.identity].sources for each in proposals):
        raise StatekitError(
            "the source of a `restore` step has changed since it was planned", _PLAN_AGAIN
        )
    if any(_listed(each.changes) != reviewed[each.identity].changes for each in proposals):
        raise StatekitError("the changes are no longer those in the saved plan", _PLAN_AGAIN)
    return proposals

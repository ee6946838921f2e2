"""From the plans of one or more roots to a playbook's text."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from msgspec import Struct

from statekit.address.pattern import Pattern
from statekit.commands.suggest import remarks
from statekit.commands.suggest.accepting import Acceptance
from statekit.commands.suggest.guesses import guesses
from statekit.commands.suggest.inline_parts import imports_of_parts
from statekit.commands.suggest.playbook_text import Suggestion, write_suggestions
from statekit.commands.suggest.rounds import Refactoring, pair_in_rounds
from statekit.errors import Diagnostic, StatekitError, located, some, warning
from statekit.locate.roots import open_roots, other_workspaces
from statekit.locate.targets import Selection, Target
from statekit.playbook.edit.draft import Draft
from statekit.playbook.writer import DraftStep
from statekit.results import Result
from statekit.services import Notes, Services
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.state.objects import outputs_of
from statekit.state.text import decode_value
from statekit.store.stored_state import StoredState
from statekit.verify.candidates import Candidates
from statekit.verify.joint_plans import Root
from statekit.verify.matching import Matching
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions


class SuggestOptions(Struct, frozen=True):
    terraform_options: TerraformOptions
    identities: Mapping[str, str]
    into: Sequence[str] = ()
    accept: Sequence[Pattern] = ()
    as_hcl: bool = False


def suggest(services: Services, selection: Selection, options: SuggestOptions) -> Result:
    notes: Notes = []
    targets = services.targets(selection, notes)
    destinations = open_roots(services.locator, options.into, "--into")
    if destinations and len(targets) > 1:
        raise StatekitError("--into takes one source state", "Suggest for each on its own.")
    if (options.accept or options.as_hcl) and (destinations or len(targets) > 1):
        flag = "--accept" if options.accept else "--format hcl"
        raise StatekitError(
            f"{flag} takes one state, and no --into", "Suggest for each on its own."
        )
    if {t.backend.identity for t in targets} & {t.backend.identity for t in destinations.values()}:
        raise StatekitError("--into names the source state itself", "Check its backend's key.")
    notes += other_workspaces(targets, destinations)
    with ExitStack() as stack:

        def open_root(target: Target, like: State | None = None) -> Root:
            chosen = options.terraform_options.for_target(target, is_named=like is None)
            scratch = stack.enter_context(ScratchWorkspace(services, target.backend, chosen))
            with located(target.backend.location):
                live = StoredState.read(target.backend)
                state = (
                    new_state(like, str(uuid.uuid4())) if like and not live.exists else live.state
                )
                _ = scratch.mirror  # It says so if there is no configuration.
            return Root(scratch, live, Draft(target.backend.location, state))

        sources = _existing(targets, notes)
        refactorings = [
            Refactoring(
                open_root(each),
                Matching(options.identities, bool(destinations)),
                Acceptance(options.accept),
            )
            for each in sources
        ]
        first = refactorings[0]
        first.destinations = {
            into: open_root(target, first.source.draft.before)
            for into, target in destinations.items()
        }
        result = _suggest(services, refactorings, as_hcl=options.as_hcl)
    result.diagnostics += notes
    return result


def _existing(targets: list[Target], notes: Notes) -> list[Target]:
    """A search may find roots that were never applied."""
    found = [t for t in targets if not t.is_discovered or t.backend.exists()]
    if left_out := [target.backend.location for target in targets if target not in found]:
        notes.append(warning(f"these have no state, and were left out: {some(left_out)}"))
    return found or targets


def _suggest(services: Services, refactorings: Sequence[Refactoring], *, as_hcl: bool) -> Result:
    roots = [root for each in refactorings for root in each.roots.values()]
    candidates = Candidates(services, (root.live.backend for root in roots))
    candidates.find_sources(
        [(Target(root.live.backend), root.scratch.terraform_options) for root in roots]
    )
    suggestions = [
        Suggestion(r.source.draft.location, r.source.draft.before, r.found) for r in refactorings
    ]
    try:
        pair_in_rounds(candidates, refactorings)
    except StatekitError as error:
        suggestions[0].findings += error.diagnostics
    for suggestion, refactoring in zip(suggestions, refactorings, strict=True):
        suggestion.findings += _findings(refactoring)
        suggestion.state = refactoring.source.draft.before
        suggestion.first_steps = refactoring.first_steps
    if not any(each.found.actions or each.found.moves for each in suggestions):
        failures = [found for root in roots if root.failure for found in root.failure.diagnostics]
        if failures:  # Nothing was found, so there is no playbook to print.
            raise StatekitError.of(failures)
    new_states = {
        i for each in refactorings for i, root in each.destinations.items() if not root.live.exists
    }
    last_steps = [*refactorings[0].acceptance.steps(), *_output_steps(refactorings)]
    return write_suggestions(suggestions, new_states, last_steps, as_hcl=as_hcl)


def _findings(refactoring: Refactoring) -> Iterator[Diagnostic]:
    roots = refactoring.roots.values()
    for root in roots:
        for found in root.failure.diagnostics if root.failure else ():
            folder = os.path.relpath(root.scratch.folder or ".")
            yield replace(found, where="this root" if folder == "." else folder)
    if any(root.failure for root in roots):
        return
    source = refactoring.source
    assert source.plan is not None
    yield from refactoring.acceptance.refusals(source.plan, source.draft.before)
    imported = {step.fields["to"] for step in imports_of_parts(refactoring.found)}
    yield from map(warning, remarks.other_changes(refactoring.found, imported))
    for into, root in refactoring.roots.items() if refactoring.destinations else ():
        assert root.plan is not None
        if unknown := root.plan.outputs_to_store(root.draft.state)[1]:
            text = f"`sync_outputs` will fail, since the outputs {some(unknown)} are not known"
            yield warning(text, "They depend on objects that were not paired.", into)
        if into and not any(goal.into == into for goal in refactoring.found.moves.values()):
            yield warning(
                "nothing moves there", "Take its resources out of this root's code.", into
            )


def _output_steps(refactorings: Sequence[Refactoring]) -> Iterator[DraftStep]:
    """Without --into, only where the outputs are all that a plan would still change."""
    if any(each.destinations and each.found.moves for each in refactorings):
        yield DraftStep(
            "sync_outputs", {}, ["Gives each root its outputs, so that no apply is needed."]
        )
        return
    are_stale = []
    for each in refactorings:
        plan, state = each.source.plan, each.source.draft.state
        if plan is None or set(each.found.actions.values()) - {"no-op"} or guesses(each.found):
            return
        known, unknown = plan.outputs_to_store(state)
        if unknown:
            return
        planned = {name: decode_value(output) for name, output in known.items()}
        stored = outputs_of(state)
        are_stale.append(bool(each.found.moves) and planned != stored)
    if any(are_stale):
        yield DraftStep(
            "sync_outputs", {}, ["The outputs have changed too. This takes a real plan."]
        )

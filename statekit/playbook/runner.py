"""Runs a playbook's steps on a draft."""

from msgspec.structs import replace

from statekit.errors import Problems, StatekitError, located
from statekit.playbook.edit.accounting import changes_of
from statekit.playbook.edit.cuts import report_cuts
from statekit.playbook.edit.dependencies import rename_dependencies
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.import_stubs import place_requests
from statekit.playbook.edit.masking import share_secrets
from statekit.playbook.edit.spec import Scope
from statekit.playbook.model import BoundPlaybook
from statekit.playbook.steps.expect import Expect

MAX_FAILED_STEPS = 20


def run_playbook(playbook: BoundPlaybook, scope: Scope) -> None:
    draft, destination = scope.draft, scope.destination
    others = list(
        dict.fromkeys(r for r in map(destination, playbook.destinations()) if r is not draft)
    )
    for each in (draft, *others):
        each.begin_playbook()
    problems, failed = Problems(), 0
    for where, step in playbook.steps:
        if failed >= MAX_FAILED_STEPS or (failed and isinstance(step, Expect)):
            continue
        known = len(problems.found)
        with problems, located(where):
            step.run(replace(scope, where=where))
        failed += len(problems.found) > known
    problems.raise_any()
    place_requests(draft)
    for each in (draft, *others):
        rename_dependencies(each)
        each.syncs_outputs |= draft.syncs_outputs
    report_cuts(draft, others)


def changes_its_own_result(playbook: BoundPlaybook, scope: Scope) -> bool:
    """Call it after the playbook has run. A swap or a shift would change the state again."""
    return _shifts_numbered_instances(scope.draft) or _changes_again(playbook, scope)


def _shifts_numbered_instances(draft: Draft) -> bool:
    """Such a run may itself be the second, and only a third would run out of instances."""
    return any(
        origin != (draft, address) and draft.start.get(address)
        for address, origin in draft.recent.items()
        if int in map(type, (address.key, *(step.key for step in address.resource.module)))
    )


def _changes_again(playbook: BoundPlaybook, scope: Scope) -> bool:
    draft, destination = scope.draft, scope.destination
    copies = {
        d: Draft(d.location, d.state) for d in (draft, *map(destination, playbook.destinations()))
    }
    copies[draft].configuration_source = draft.configuration_source
    share_secrets(draft.state, copies[draft].state)
    try:
        again = replace(scope, draft=copies[draft], destination=lambda at: copies[destination(at)])
        run_playbook(playbook, again)
        changes = changes_of(copies[draft], list(copies.values()), imports_pending=True)
    except StatekitError:
        return False  # A second run would be refused, which is safe.
    finally:
        for copy in copies.values():
            copy.close()
    # To forget an object and import it at the same address only reads it once more.
    forgotten, imported = (
        {c.address for c in changes if c.action == a} for a in ("remove", "import")
    )
    return any(change.address not in forgotten & imported for change in changes)

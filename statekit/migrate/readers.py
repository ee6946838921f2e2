"""`--reader`: a root that is verified against the run's new outputs, and is not edited."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from statekit.edit.draft import Draft
from statekit.errors import Diagnostic, StatekitError, located, some, warning
from statekit.locate.locator import Locator, holds_configuration
from statekit.locate.targets import Target
from statekit.playbook.model import Allowance
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.stored_state import CurrentState
from statekit.verify.verifier import Verifier


def open_roots(locator: Locator, folders: Sequence[str], flag: str) -> dict[str, Target]:
    """By the text that first named each."""
    targets: dict[str, tuple[str, Target]] = {}
    for folder in folders:
        backend = locator.open(folder)
        if not (backend.folder and holds_configuration(Path(backend.folder))):
            with located(backend.location):
                backend.reference()  # A location that is broken says so.
            raise StatekitError(
                f"{flag} names no folder with .tf files", "Check it.", backend.location
            )
        targets.setdefault(backend.identity, (folder, Target(backend)))
    return dict(targets.values())


def other_workspaces(states: Sequence[Target], roots: Mapping[str, Target]) -> Iterator[Diagnostic]:
    """A root that was just initialised has `default` selected, whatever the others have."""
    names = {target.backend.workspace for target in states}
    for text, root in roots.items():
        if root.backend.workspace == "default" and "default" not in names and "?" not in text:
            yield warning(
                f"this is the workspace default, and the state is in {some(sorted(names))}",
                "To name another, write FOLDER?workspace=NAME.",
                text,
            )


def reader_transaction(
    target: Target,
    sources: set[str],
    new_verifier: Callable[[], Verifier],
    allowances: Sequence[Allowance],
) -> Transaction:
    compute = partial(_verify, target, new_verifier, allowances)
    return Transaction([target], compute, planned_after=sources, is_a_reader=True, is_a_check=True)


def _verify(
    target: Target,
    new_verifier: Callable[[], Verifier],
    allowances: Sequence[Allowance],
    states: list[CurrentState],
) -> list[PlannedWrite]:
    (live,) = states
    with new_verifier() as verifier:
        case = verifier.open_case(
            Draft(live.backend.location, live.state), live, target, is_named=False
        )
        case.allowances, case.is_a_reader = [*case.allowances, *allowances], True
        verifier.verify([case])
        if not verifier.candidates.sources_of(live.backend):
            raise StatekitError(
                "statekit cannot match this --reader to any state of the run",
                "Check that its `terraform_remote_state` or `dependency` names one of them, with "
                "the same address and endpoint as that state's own backend block. A root that "
                "reads only other readers needs no check.",
            )
    return [case.planned]

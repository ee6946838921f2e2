"""What can stand in the way of a real plan, through no fault of the run."""

from statekit.errors import StatekitError
from statekit.terraform.binary import is_tofu
from statekit.terraform.mirror import InitError, Mirror
from statekit.verify.case import Case


def obstacle_to_a_plan(case: Case, *, is_for_imports: bool = False) -> str | None:
    """Why no plan can be run, or None if one can. It raises if the user requires a plan."""
    scratch = case.scratch
    if scratch.folder is None:
        return "no Terraform folder named the state"
    mirror = scratch.mirror
    try:
        _ = mirror.program_path
    except StatekitError as error:
        if scratch.requires_a_plan or mirror.program:  # One that the user named must be there.
            raise
        return f"statekit {error.diagnostics[0].message}"
    if obstacle := _too_new_for_a_downgrade(case, mirror):
        if scratch.requires_a_plan:
            hint = "Name that release with --binary."
            raise StatekitError(f"no plan can prove this, since {obstacle}", hint)
        return obstacle
    if scratch.requires_a_plan:
        return None
    return _unfit_for_a_legacy_state(case, mirror) or _uninitialised(case, mirror, is_for_imports)


def _too_new_for_a_downgrade(case: Case, mirror: Mirror) -> str | None:
    """Only the release that is to read the state can show that it does."""
    target, name = case.draft.downgraded_release, case.draft.downgraded_to
    if target and (is_tofu(mirror.program_path) or mirror.release[: len(target)] > target):
        return f"the program is {mirror.known_program}, and the downgrade is to {name}"
    return None


def _unfit_for_a_legacy_state(case: Case, mirror: Mirror) -> str | None:
    state = case.draft.state
    is_legacy = state.format == 3 or any(provider.is_legacy for provider in state.providers())
    if is_legacy and mirror.release < (0, 12):
        return f"{mirror.known_program} cannot describe a plan"
    if is_legacy and mirror.release >= ((0, 13) if state.format == 3 else (0, 14)):
        return f"{mirror.known_program} cannot read a state with the provider addresses of 0.12"
    return None


def _uninitialised(case: Case, mirror: Mirror, is_for_imports: bool) -> str | None:
    """A folder that was initialised must still be, unless the run is what replaces its provider."""
    draft = case.draft
    try:
        mirror.load(case.content)
    except InitError as failure:
        if draft.state.providers() <= draft.before.providers() or is_for_imports:
            if not mirror.lacks_only_an_init(failure):
                raise
        elif _is_initialised_for(mirror, case.live.data):
            raise failure from None
        return "`init` fails in a copy of the folder. Run `terraform init` there for a real plan"
    return None


def _is_initialised_for(mirror: Mirror, content: bytes | None) -> bool:
    try:
        mirror.load(content)
    except InitError:
        return False
    return True

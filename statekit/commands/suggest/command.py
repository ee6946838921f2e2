"""From a plan, read or run, to a playbook's text."""

from collections.abc import Mapping
from pathlib import Path

from statekit.commands.suggest.folding import to_steps
from statekit.commands.suggest.pairing import match
from statekit.edit.draft import Draft
from statekit.errors import located, note, plural, some, warning
from statekit.files import read_bytes
from statekit.playbook.writer import write_playbook
from statekit.results import Result, StateResult
from statekit.terraform.plan import Plan
from statekit.transaction.context import Services
from statekit.transaction.stored_state import StoredState, to_stored
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions
from statekit.verify.verifier import scrubbing


def suggest(
    services: Services,
    location: str,
    terraform_options: TerraformOptions,
    plan_file: Path | None,
    identities: Mapping[str, str],
) -> tuple[str, Result]:
    if plan_file:
        with located(name := str(plan_file)):
            plan = Plan(read_bytes(plan_file, "plan", 1024))
    else:
        name, plan = _run_plan(services, location, terraform_options)
    found = match(plan, identities)
    paired = len(found.moves) + len(found.reimports)
    findings = [
        note(f"paired {paired:,} of {plural(len(found.destroyed), 'object')} to be destroyed")
    ]
    if paired < len(found.destroyed):
        findings.append(
            warning("some would still be destroyed", "The comments at the end say why.")
        )
    if unused := identities.keys() - {address.resource.type for address in found.destroyed}:
        findings.append(
            warning(f"--identity names {some(sorted(unused))}, of which none is destroyed")
        )
    header = ["Suggested from a plan. Review it, then run `statekit plan FILE --verify`."]
    text = write_playbook("Follow the configuration", to_steps(found), header, found.remarks)
    return text, Result([StateResult(name, findings=findings)])


def _run_plan(
    services: Services, location: str, terraform_options: TerraformOptions
) -> tuple[str, Plan]:
    backend = services.locator.open(location)
    with (
        located(backend.location),
        ScratchWorkspace(services, backend, terraform_options) as scratch,
    ):
        live = StoredState.read(backend)
        with scrubbing(Draft(backend.location, live.state)):
            services.workers.announce(f"Planning {scratch.mirror.folder}")
            scratch.mirror.load(to_stored(live.state, live.encryption))
            return backend.location, scratch.mirror.plan()

"""The roots that a refactoring runs on, and their states."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.config.module import Code, Module, cannot
from statekit.config.versions import compare_with
from statekit.errors import StatekitError, located
from statekit.locate.locator import WORKSPACE, Locator, holds_configuration
from statekit.locate.targets import Selection
from statekit.refactor.context import Root
from statekit.refactor.rewrite import Rewrite
from statekit.services import Notes, Services
from statekit.store.stored_state import StoredState
from statekit.terraform import arguments
from statekit.terraform.terragrunt import is_unit
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions

FIRST_WITH_MOVED_BLOCKS = (1, 1, 0)


class Environment(Struct, frozen=True, eq=False):
    """One state, and the root whose code it belongs to."""

    root: Root
    backend: Backend
    options: TerraformOptions

    def scratch(self, services: Services) -> ScratchWorkspace:
        return ScratchWorkspace(services, self.backend, self.options)

    def arguments_after(self, rewrite: Rewrite) -> list[str]:
        """Those of the plan, with each `-var` under its variable's new name."""
        given, module = self.options.arguments, self.root.module
        pairs = (each.partition("=") for each in arguments.values(given, "var"))
        renamed = {
            name[1]: new
            for (m, name), new in rewrite.renamed.items()
            if m is module and name[0] == "var"
        }
        variables = [f"-var={renamed.get(name, name)}={value}" for name, _, value in pairs]
        return [*arguments.without(given, "var"), *variables] if renamed else list(given)


def find_roots(
    services: Services,
    selection: Selection,
    options: TerraformOptions,
    code: Code,
    notes: Notes,
    *,
    needs_states: bool,
) -> tuple[list[Root], list[Environment]]:
    locator, here = services.locator, options.folder or Path()
    if not selection.is_given:
        if not holds_configuration(here):
            raise StatekitError(
                "there is no Terraform code in this folder",
                "Run it in a root, or name roots with --state, --recursive or --fleet.",
            )
        try:
            names = locator.workspaces(here, locator.configuration(here))
        except StatekitError:
            if needs_states:
                raise
            return [_root(locator, code, here)], []
        selection = replace(selection, locations=[f"{here}{WORKSPACE}{name}" for name in names])
    roots: dict[Path, Root] = {}
    found = []
    for target in services.targets(selection, notes):
        chosen = options.for_target(target)
        folder = ScratchWorkspace(services, target.backend, chosen).folder
        if folder is None or (target.is_discovered and not _code_of(locator, folder)):
            if not target.is_discovered:
                raise _no_code(target.backend)
        else:
            root = roots.get(folder.resolve()) or _root(locator, code, folder)
            found.append(Environment(roots.setdefault(root.folder, root), target.backend, chosen))
    if not roots:
        raise StatekitError("no root with local code was found", "Name the roots' folders.")
    return list(roots.values()), found


def _no_code(backend: Backend) -> StatekitError:
    with located(backend.location):
        backend.reference()  # A location that is broken says so.
    hint = "Name the state by its folder, or name the folder with --dir."
    return StatekitError("no Terraform code is known for this state", hint, backend.location)


def _code_of(locator: Locator, folder: Path) -> Path | None:
    """None for a unit whose source is not local."""
    source = locator.unit(folder).source if is_unit(folder) else None
    path = Path(os.path.normpath(folder.resolve() / (source or ".")))
    return path if path.is_dir() and not ("::" in (source or "") or "?" in (source or "")) else None


def _root(locator: Locator, code: Code, folder: Path) -> Root:
    path = _code_of(locator, folder)
    if path is None:
        raise cannot(
            "this unit's source is not local, so statekit does not edit it",
            "Check the module out, and name its folder in TG_SOURCE or in `source`.",
            os.path.relpath(folder),
        )
    workspaces = ["default"]
    with suppress(StatekitError):
        workspaces = locator.workspaces(folder, locator.configuration(folder))
    return Root(folder.resolve(), code.module(path), is_unit(folder), tuple(workspaces), path)


def with_states(environments: Iterable[Environment]) -> list[Environment]:
    """A workspace that was never applied is left out, unless its root has no other."""
    given = list(environments)
    existing = []
    for each in given:
        with located(each.backend.location):
            existing += [each] * each.backend.exists()
    applied = {each.root for each in existing}
    return [each for each in given if each in existing or each.root not in applied]


def rules_out_blocks(module: Module) -> bool:
    constraints = (block.string("required_version") for block in module.blocks("terraform"))
    return any(compare_with(FIRST_WITH_MOVED_BLOCKS, each) > 0 for each in constraints if each)


def runs_an_old_release(services: Services, environment: Environment) -> bool:
    """By the release that wrote the state, since pipelines may not use the one that is here."""
    releases = []
    with suppress(StatekitError):  # The proof says what is wrong, if there is to be one.
        releases.append(StoredState.read(environment.backend).state.writer)
    with suppress(StatekitError), environment.scratch(services) as scratch:
        releases.append(scratch.mirror.release)
    return any(any(release) and release < FIRST_WITH_MOVED_BLOCKS for release in releases)

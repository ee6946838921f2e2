"""The configuration that belongs to one state, and the scratch mirror in which it can be run."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from statekit.address.model import ModulePath, ResourceAddress
from statekit.address.paths import Path as AttributePath
from statekit.address.provider import Source
from statekit.backends.base import Backend
from statekit.config.declarations import Configuration
from statekit.config.evaluated import Evaluated
from statekit.config.files import LOCK_FILE, configuration_files
from statekit.config.module import Code
from statekit.errors import StatekitError, located
from statekit.files import read_bytes
from statekit.interrupts import uninterrupted
from statekit.locate.entry_settings import EntrySettings
from statekit.locate.locator import holds_configuration, refuse_variables_for_a_unit
from statekit.locate.targets import Target
from statekit.playbook.edit.configuration_source import ConfigurationSource
from statekit.playbook.edit.draft import Draft
from statekit.services import Services
from statekit.state.schemas import Schemas
from statekit.store.stored_state import StoredState, to_stored
from statekit.terraform import terragrunt
from statekit.terraform.binary import find_binary
from statekit.terraform.mirror import TREE, Mirror
from statekit.terraform.overlay import Overlay, in_tree
from statekit.terraform.plan_cache import PlanCache
from statekit.terraform.terragrunt.unit import Unit
from statekit.terraform.workdir import Workdir


@dataclass(frozen=True)
class TerraformOptions:
    """What the user gave for running Terraform. The program is the locator's."""

    folder: Path | None = None
    arguments: Sequence[str] = ()
    schemas_file: Path | None = None
    resume: bool = False
    plan_cache: PlanCache | None = None
    plugin_dirs: Sequence[Path] = ()  # They have all the providers, so none is downloaded.
    environment: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.folder and not holds_configuration(self.folder):
            raise StatekitError(
                "--dir names no folder with .tf files", "Check it.", str(self.folder)
            )

    def for_target(self, target: Target, *, is_named: bool = True) -> "TerraformOptions":
        """A fleet's `dir` wins over --dir, which is not for a state that only receives objects."""
        folder = target.configuration or (self.folder if is_named else None)
        if folder == self.folder and target.settings == EntrySettings():
            return self
        given = [*target.settings.arguments(), *self.arguments]
        return replace(
            self, folder=folder, arguments=given, environment=target.settings.environment()
        )

    @cached_property
    def schemas(self) -> Schemas | None:
        if self.schemas_file is None:
            return None
        with located(str(self.schemas_file)):
            return Schemas(read_bytes(self.schemas_file, "schemas file", 1024))


class ScratchWorkspace(ConfigurationSource):
    """Nothing is read or made until it is asked for. Leaving the block removes the mirror."""

    def __init__(
        self,
        services: Services,
        backend: Backend,
        terraform_options: TerraformOptions,
        *,
        is_legacy: bool = False,
        wants_a_plan: bool = False,
        requires_a_plan: bool = False,
    ) -> None:
        self.services, self.backend, self.terraform_options = services, backend, terraform_options
        if terraform_options.folder:
            services.locator.pair(backend, terraform_options.folder)
        self._is_legacy = is_legacy
        self.is_requested = bool(terraform_options.folder or terraform_options.schemas_file)
        self._wants_a_plan, self.requires_a_plan = wants_a_plan, requires_a_plan
        self._runs_binary = requires_a_plan or services.locator.program is not None
        self.usual_programs: tuple[str, ...] = ()  # If the new state calls for one.
        self._evaluated: dict[object, list[Evaluated]] = {}
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch:
            with uninterrupted():  # It holds a state.
                self._scratch.cleanup()

    @cached_property
    def folder(self) -> Path | None:
        if self.terraform_options.folder:
            return self.terraform_options.folder
        if self.backend.folder is None:
            return self._around_the_file[0]
        named = Path(self.backend.folder)
        return named if _holds_code(named) else None

    @cached_property
    def _around_the_file(self) -> tuple[Path | None, str]:
        """The folder and the workspace whose own state a local file is, if it lies there."""
        if self.backend.is_local_file and self.backend.folder is None:
            folder, workspace = Path(self.backend.identity).parent, "default"
            if folder.parent.name == "terraform.tfstate.d":
                folder, workspace = folder.parent.parent, folder.name
            with suppress(StatekitError):  # It is still a state that the user named.
                is_root = _holds_code(folder)
                own = self.services.locator.open_folder(folder, workspace) if is_root else None
                if own and own.identity == self.backend.identity:
                    return folder, workspace
        return None, self.backend.workspace

    @cached_property
    def mirror(self) -> Mirror:
        if self.folder is None:
            raise StatekitError(
                "this takes a provider, and no folder with a configuration named the state",
                "Name the initialised Terraform folder with --dir.",
            )
        return self._mirror_of(self._unit or self.folder, self.terraform_options.arguments)

    @property
    def workspace(self) -> str:
        return self._around_the_file[1]

    @property
    def _unit(self) -> Unit | None:
        is_unit = self.folder and terragrunt.is_unit(self.folder)
        return self.services.locator.unit(self.folder) if self.folder and is_unit else None

    @cached_property
    def _path(self) -> Path:
        self._scratch = tempfile.TemporaryDirectory(prefix="statekit-")
        return Path(self._scratch.name).resolve()

    def _mirror_of(
        self, source: Path | Unit, given: Sequence[str], overlay: Overlay | None = None
    ) -> Mirror:
        program = self.services.locator.program
        added = self.terraform_options.environment
        refuse_variables_for_a_unit(self.folder or Path(), added)
        mirror = Mirror(
            source, self.workspace, program, given, self._path, overlay, self._unit, added
        )
        mirror.usual_programs = self.usual_programs
        mirror.cache, mirror.plugin_dirs = (
            self.terraform_options.plan_cache,
            self.terraform_options.plugin_dirs,
        )
        mirror.takes_decrypted_states = self.backend.is_decrypted_on_read
        return mirror

    def overlaid(self, overlay: Overlay, folder: Path, given: Sequence[str]) -> Mirror:
        """A mirror of that folder with new code. It takes the place of the last one, so that
        values which hold an absolute path are the same in both."""
        shutil.rmtree(self._path)
        self._path.mkdir(mode=0o700)
        overlay.build(self._path / TREE, folder)
        self.mirror = self._mirror_of(self.overlaid_root(folder), given, overlay)
        return self.mirror

    def overlaid_path(self, path: Path) -> Path:
        return in_tree(path, self._path / TREE)

    def overlaid_root(self, folder: Path) -> Path | Unit:
        copy = self.overlaid_path(folder)
        return Unit(copy, self.services.locator.program) if self._unit else copy

    def expression_of(self, resource: ResourceAddress, path: AttributePath) -> str | None:
        if self.folder is None:
            return super().expression_of(resource, path)
        root = Code().module(self.mirror.copy if self._unit else self.folder)
        module = root.tree.get(tuple(step.name for step in resource.module))
        part = module.declaration(resource[2:]) if module else None
        item = part.item if part else None
        for name in path:
            item = item.attribute(str(name)) if item else None
        return item.value_text if item else None

    def evaluate(
        self, expression: str, modules: Sequence[ModulePath], draft: Draft
    ) -> list[Evaluated]:
        """Against the state as it is stored, unless the new code could not read that."""
        if self.folder is None:
            return super().evaluate(expression, modules, draft)
        if (question := (expression, *modules)) not in self._evaluated:
            self.services.workers.announce(f"Evaluating the code for {self.backend.location}")
            self.prepare_for(draft)
            live = StoredState.read(self.backend)
            self.mirror.load(
                to_stored(draft.state, live.encryption) if draft.upgraded else live.data
            )
            calls = [step.name for step in modules[0]]
            self._evaluated[question] = self.mirror.evaluate(calls, [expression], modules)[0]
        return self._evaluated[question]

    @cached_property
    def configuration(self) -> Configuration | None:
        if self.folder is None:
            return None
        return Workdir(
            self.mirror.copy if terragrunt.is_unit(self.folder) else self.folder,
            self.terraform_options.environment,
        ).configuration()

    def source(self, name: str, module: ModulePath) -> Source | None:
        return self.configuration.source(name, module) if self.configuration else None

    def is_counted(self, resource: ResourceAddress) -> bool:
        return bool(self.configuration and self.configuration.is_counted(resource))

    def schemas(self) -> Schemas | None:
        return self.terraform_options.schemas or self._from_binary

    @cached_property
    def _from_binary(self) -> Schemas | None:
        if self.folder and (self._runs_binary or self._is_ready()):
            return self.read_schemas()
        if self.folder and self._wants_a_plan:
            with suppress(StatekitError):  # The proof meets the same trouble, and names it.
                return self.read_schemas()
        return None

    def read_schemas(self) -> Schemas:
        self.allow_downloads()
        self.mirror.load(None)
        lock_file = self.mirror.copy / LOCK_FILE
        if not lock_file.is_file():  # Before 0.14, nothing says which providers it has.
            return self._ask_for_schemas()
        return self.services.schemas.of(lock_file.read_bytes(), self._ask_for_schemas)

    def _ask_for_schemas(self) -> Schemas:
        self.services.workers.announce(f"Reading the provider schemas ({self.folder})")
        return Schemas(self.mirror.schemas())

    def prepare_for(self, draft: Draft) -> None:
        """The folder may have been initialised by another release than the draft is for."""
        if self.folder and not self.usual_programs and draft.state.is_for_tofu:
            self.mirror.usual_programs = ("tofu",)
        if self.folder and draft.upgraded and draft.state.writer >= (0, 13):
            self.allow_downloads()
        if self.folder and draft.downgraded_to:
            self.mirror.may_download, self.mirror.is_for_0_12 = True, draft.state.writer < (0, 13)

    def allow_downloads(self) -> None:
        """A legacy state makes a later `init` fail, so its folder cannot hold the new providers."""
        self.mirror.may_download |= self._is_legacy

    def _is_ready(self) -> bool:
        """--dir alone is enough where the folder is initialised and a binary is on the path."""
        if (
            self.terraform_options.folder
            and (Workdir(self.terraform_options.folder).data_dir / "providers").is_dir()
        ):
            with suppress(StatekitError):
                return bool(find_binary(None, "terraform", "tofu"))
        return False


def _holds_code(folder: Path) -> bool:
    """The empty file that the shell has made for `--format hcl > moved.tf` is no code."""
    if not holds_configuration(folder):
        return False
    files = configuration_files(folder)
    with suppress(OSError):
        if len(files) == 1 and os.path.samestat(files[0].stat(), os.fstat(1)):
            return terragrunt.is_unit(folder)
    return True

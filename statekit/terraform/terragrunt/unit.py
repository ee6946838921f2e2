"""Where a Terragrunt unit keeps its state, and how the binary would reach it."""

import filecmp
import os
import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from statekit.backends.kind import BackendConfig
from statekit.backends.local import LocalKind, state_file
from statekit.config.files import is_configuration_file, mentions
from statekit.errors import StatekitError, some
from statekit.terraform import arguments
from statekit.terraform.backend_choice import choose_backend
from statekit.terraform.binary import BinaryError, find_binary, is_terragrunt
from statekit.terraform.terragrunt.environment import chosen_source
from statekit.terraform.terragrunt.probe import Probe, cache_of, probe
from statekit.terraform.terragrunt.rendered import render
from statekit.terraform.workdir import Workdir

# With these Terragrunt creates a bucket and a table. It does not pass them to the backend.
_FOR_TERRAGRUNT = (
    *("s3_bucket_tags", "dynamodb_table_tags", "accesslogging_", "bucket_sse_", "skip_bucket_"),
    *("skip_accesslogging_", "disable_", "enable_lock_table_"),
    *("gcs_bucket_labels", "enable_bucket_policy_only"),
)
_FOR_ITS_GCS_BUCKET = ("project", "location")


class Unit:
    def __init__(self, folder: Path, program: str | None) -> None:
        self.folder, self._given_program = _as_typed(folder), program
        self._named_folder = folder
        self._rendered = render(self.folder, program)
        self.dependencies = sorted(
            {(self.folder / path).resolve() for path in self._rendered.dependency_paths()}
        )
        self.read_units = [(self.folder / path).resolve() for path in self._rendered.read_paths()]
        self._cached_states: set[str] = set()
        with tempfile.TemporaryDirectory(prefix="statekit-") as scratch:
            found = self._probe(Path(scratch).resolve())
            added = found.environment | self._rendered.variables()
            self.workdir = Workdir(found.working_folder, added)
            self._encrypts = Workdir(found.copy, added).encrypts_state()
            files = (path for path in found.copy.rglob("*.t*") if is_configuration_file(path))
            self.mentions_remote_state = any(mentions(f, b"terraform_remote_state") for f in files)
            self._backend: BackendConfig | StatekitError
            try:
                self._backend = self._choose_backend(found.copy)
            except StatekitError as error:  # The unit may still serve as a configuration.
                self._backend = error

    @cached_property
    def program(self) -> str:
        """The Terraform or OpenTofu that Terragrunt calls."""
        given = None if is_terragrunt(self._given_program) else self._given_program
        chosen = os.environ.get("TG_TF_PATH") or self._rendered.terraform_binary
        if chosen and "/" in chosen:
            chosen = str(self.folder / chosen)
        return find_binary(given or chosen, "tofu", "terraform")

    @property
    def source(self) -> str | None:
        terraform = self._rendered.terraform
        return chosen_source(self.folder) or (terraform.source if terraform else None)

    @property
    def has_hooks(self) -> bool:
        terraform = self._rendered.terraform
        return bool(terraform and (terraform.before_hook or terraform.after_hook))

    def workspace(self) -> str:
        hooked = self._rendered.workspaces_of_hooks(self.folder)
        if not hooked or self.workdir.variable("TF_WORKSPACE"):
            return self.workdir.workspace()
        if len(hooked) > 1 or not re.fullmatch(r"[^$`]+", min(hooked)):
            # What it selected last time need not be what it selects next time.
            raise StatekitError(
                f"a hook selects the workspace {some(sorted(hooked))}; statekit cannot tell which",
                "Name it: FOLDER?workspace=NAME.",
            )
        return min(hooked)

    @property
    def fixes_workspace(self) -> bool:
        """Whether Terragrunt overrules a TF_WORKSPACE that it is given."""
        return "TF_WORKSPACE" in self.workdir.environment

    def encrypts_state(self) -> bool:
        return self._encrypts

    def backend(self, workspace: str | None = None) -> BackendConfig:
        """A local state is the unit's own file, which Terragrunt copies, or else the cache's."""
        if isinstance(self._backend, StatekitError):
            raise self._backend
        if self._backend.type != "local" or workspace in (None, *self._cached_states):
            return self._backend
        return replace(self._backend, folder=self._named_folder)

    def prepare(self, scratch: Path, *, with_source: bool = True) -> Probe:
        return probe(self.folder, self._rendered, self._given_program, scratch, with_source)

    def _probe(self, scratch: Path) -> Probe:
        try:
            return self.prepare(scratch)
        except BinaryError:
            # A backend that is generated whole can be told without the module.
            if not cache_of(self.folder, self._rendered.download_dir).exists():
                with suppress(StatekitError):
                    found = self.prepare(scratch, with_source=False)
                    if Workdir(found.copy).blocks():
                        return found
            raise

    def _choose_backend(self, copy: Path) -> BackendConfig:
        rendered, remote = self._rendered, self._rendered.remote_state or {}
        given: dict[str, Any] = {}
        if remote and not remote.get("generate"):
            settings = (remote.get("config") or {}).items()
            given = {name: v for name, v in settings if not name.startswith(_FOR_TERRAGRUNT)}
            if remote.get("backend") == "gcs":
                given = {name: v for name, v in given.items() if name not in _FOR_ITS_GCS_BUCKET}
        given |= arguments.backend_settings(rendered.arguments("init"), copy)
        at_init = Workdir(copy, rendered.variables("init"))
        program = None
        with suppress(StatekitError):  # Then the files must show which one is meant.
            program = self.program
        config = choose_backend(self.workdir, program, source=at_init, given=given)
        if remote and remote.get("backend") != config.type and not remote.get("generate"):
            raise StatekitError(
                f"`remote_state` names the {remote.get('backend')} backend, "
                f"and the unit's module uses {config.type}",
                f'Add an empty `backend "{remote.get("backend")}"` block, or use `generate`.',
            )
        if config.type == "local":
            self._find_cached_states(config, copy)
        role = os.environ.get("TG_IAM_ASSUME_ROLE") or rendered.iam_role
        return replace(config, role=role, copied_from=self.folder)

    def _find_cached_states(self, config: BackendConfig, copy: Path) -> None:
        if arguments.values(self._rendered.arguments("apply"), "state"):
            raise StatekitError(
                "`extra_arguments` moves the local state with -state", "Name that file instead."
            )
        for name in ["default", *LocalKind().other_workspaces(config)]:
            own, cached, copied = (
                state_file(config.settings, name, folder)
                for folder in (self.folder, config.folder, copy)
            )
            if own.is_file():
                is_in_use = copied.is_file() and filecmp.cmp(own, copied, shallow=False)
            else:
                is_in_use = not cached.exists() and ".." not in own.parts
            if not is_in_use:
                self._cached_states.add(name)


def _as_typed(folder: Path) -> Path:
    """Terragrunt names a unit's cache after its path as the shell has it, symlinks and all."""
    typed = Path(os.path.normpath(Path(os.environ.get("PWD", "/")) / folder))
    is_usable = typed.is_dir() and typed.samefile(folder)
    if is_usable and (cache_of(typed).exists() or not cache_of(folder.resolve()).exists()):
        return typed
    return folder.resolve()

"""A scratch copy of a Terraform folder, whose backend is a local file that statekit fills.

`-state=FILE` is no substitute: with a remote backend, `plan` ignores it and `import` writes
the real state.
"""

import os
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from statekit.address.model import escape
from statekit.backends.local import state_file
from statekit.errors import StatekitError
from statekit.terraform import arguments, providers
from statekit.terraform.binary import Binary, BinaryError, find_binary, is_terragrunt, is_tofu
from statekit.terraform.linked_tree import link_tree
from statekit.terraform.narrowing import Narrowing
from statekit.terraform.plan import Plan
from statekit.terraform.terragrunt import shim
from statekit.terraform.terragrunt.scratch_run import ScratchRun
from statekit.terraform.terragrunt.unit import Unit
from statekit.terraform.workdir import Workdir, configuration_files, is_override

_OVERRIDE = """terraform {{
  backend "local" {{
    path          = "{path}"
    workspace_dir = "{workspace_dir}"
  }}
}}
"""


class Mirror:
    def __init__(
        self,
        source: Path | Unit,
        workspace: str,
        program: str | None,
        given: Sequence[str],
        scratch: Path,
    ) -> None:
        self.unit = source if isinstance(source, Unit) else None
        self.folder = source.folder if isinstance(source, Unit) else source.resolve()
        self.workspace, self.scratch = workspace, scratch
        self.program, self.given = program, arguments.checked(given)
        self.may_download = bool(self.unit)  # As Terragrunt's own automatic init would.
        self.takes_decrypted_states = False
        self.is_for_0_12 = False
        self._is_initialised = False
        self._terragrunt = self.unit and ScratchRun(self.unit, program, workspace, scratch)
        self._backend = {
            "path": str(scratch / "candidate.tfstate"),
            "workspace_dir": str(scratch / "workspaces"),
        }
        self._state = state_file(self._backend, workspace, scratch)

    @cached_property
    def _binary(self) -> Binary:
        """Terraform or OpenTofu itself, in the copy."""
        if self.unit and self._terragrunt:
            program, copy = self.unit.program, self._terragrunt.download()
            for copied in [*copy.glob("*.tfstate"), *copy.glob("*.tfstate.backup")]:
                copied.unlink()  # Or init would ask to migrate it.
            shutil.rmtree(copy / "terraform.tfstate.d", ignore_errors=True)
        else:
            named = os.environ.get("TG_TF_PATH") if is_terragrunt(self.program) else self.program
            program = find_binary(named, "terraform", "tofu")
            copy = link_tree(Workdir(self.folder), self.scratch / "tree")
        # Of several override files the last one wins, so ours is named after the user's last.
        last = max((p.name for p in configuration_files(copy) if is_override(p)), default="zzz")
        override = _OVERRIDE.format_map({k: escape(v) for k, v in self._backend.items()})
        (copy / f"{last}_statekit_override.tf").write_text(override)
        (copy / ".terraform").mkdir(exist_ok=True)
        (copy / ".terraform/environment").write_text(self.workspace)
        unset = arguments.UNSET_IN_A_COPY | {"TF_CLI_ARGS_init": None, "TF_WORKSPACE": None}
        return Binary(program, copy, unset)

    @property
    def copy(self) -> Path:
        return self._binary.folder

    def _plugin_dirs(self) -> list[str]:
        """The user's own providers, so that nothing is downloaded and the versions are theirs."""
        workdir = self.unit.workdir if self.unit else Workdir(self.folder)
        found = providers.plugin_dirs(workdir)
        if self.may_download:  # Those of 0.11 and 0.12 are laid out in another way than later ones.
            found = [path for path in found if any(path.glob("*.*/*/*/")) != self.is_for_0_12]
        found += providers.under_the_other_registry(workdir, self.scratch / "providers")
        given = arguments.only(arguments.from_environment("init"), "plugin-dir")
        if not found and not given and not self.may_download:
            found = [self.scratch / "no-plugins"]
            found[0].mkdir(exist_ok=True)
        return [*given, *(f"-plugin-dir={path}" for path in found)]

    def _variables(self, command: str) -> list[str]:
        return arguments.only(
            [*arguments.from_environment(command), *self.given], "var", "var-file"
        )

    @property
    def _static_variables(self) -> list[str]:
        """OpenTofu evaluates variables for every command; Terraform refuses the flags."""
        return self._variables("plan") if is_tofu(self._binary.path) else []

    def _show(self, flag: str) -> bytes:
        return self._binary.run("show", flag, *self._static_variables, str(self.scratch / "plan"))

    def load(self, state: bytes | None) -> None:
        """Make this the copy's state. Each command after it sees nothing else. One that OpenTofu
        decrypted goes back in through OpenTofu, which would refuse it as plain text."""
        self._state.parent.mkdir(parents=True, exist_ok=True)
        self._state.write_bytes(b"" if self.takes_decrypted_states else state or b"")
        if not self._is_initialised:
            self._initialise()
        if self.takes_decrypted_states and state:
            (plain := self.scratch / "plain.tfstate").write_bytes(state)
            self._binary.run("state", "push", *self._static_variables, str(plain))

    def _initialise(self) -> None:
        try:
            self._binary.run("init", "-no-color", *self._plugin_dirs(), *self._variables("plan"))
        except BinaryError as error:
            raise BinaryError(
                f"init failed in a scratch copy of {self.folder}; is that folder initialised?",
                error.diagnostics[0].hint,
            ) from error
        self._require_own_backend()
        if self._terragrunt:
            shim.note_initialised(self.copy)
        self._is_initialised = True

    def _require_own_backend(self) -> None:
        copy = Workdir(self.copy, {"TF_DATA_DIR": ""})
        pointer = copy.pointer()
        if not pointer or not self._backend.items() <= pointer.settings.items():
            raise StatekitError(
                "the scratch copy of the configuration does not use the candidate state",
                "Look for a hook, or a wrapper around the binary, that chooses the backend.",
            )

    def plan(self) -> Plan:
        given = [*arguments.checked(arguments.from_environment("plan")), *self.given]
        runner = self._terragrunt.runner if self._terragrunt else self._binary
        words = [word for word in given if word.lstrip("-") != "detailed-exitcode"]
        said = runner.run("plan", *words, "-no-color", "-lock=false", f"-out={self.scratch}/plan")
        if self._terragrunt:
            given = arguments.checked(self._terragrunt.last_arguments(), allowing="out")
            self._require_own_backend()  # A hook may have run init again.
        return Plan(self._show("-json"), Narrowing.of(given, said))

    def plan_text(self) -> str:
        return self._show("-no-color").decode(errors="replace")

    def import_object(self, address: str, identifier: str) -> bytes:
        """The whole state that the binary leaves."""
        flags = ["-no-color", "-lock=false", *self._variables("import")]
        if self._terragrunt:
            self._terragrunt.import_object(flags, address, identifier)
        else:
            self._binary.run("import", *flags, "--", address, identifier)
        if self.takes_decrypted_states:
            return self._binary.run("state", "pull", *self._static_variables)
        return self._state.read_bytes()

    def schemas(self) -> bytes:
        self.load(None)
        return self._binary.run("providers", "schema", "-json", *self._static_variables)

"""A scratch copy of a Terraform folder, whose backend is a local file that statekit fills.

`-state=FILE` is no substitute: with a remote backend, `plan` ignores it and `import` writes
the real state.
"""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from statekit.address.model import escape
from statekit.backends.local import state_file, workspaces_folder
from statekit.errors import StatekitError
from statekit.terraform import arguments, terragrunt
from statekit.terraform.binary import Binary, BinaryError, find_binary, is_terragrunt
from statekit.terraform.configuration import installed_modules
from statekit.terraform.workdir import Workdir

_OVERRIDE = """terraform {{
  backend "local" {{
    path          = "{scratch}/candidate.tfstate"
    workspace_dir = "{scratch}/workspaces"
  }}
}}
"""
_LOCK_FILE = ".terraform.lock.hcl"
# These may name another backend, ask to migrate a state, or lead to the user's data folder.
_UNSET = dict.fromkeys(("TF_DATA_DIR", "TF_CLI_ARGS", "TF_CLI_ARGS_show", "TF_CLI_ARGS_providers"))
_UNSET |= dict.fromkeys(("TF_CLI_ARGS_plan", "TF_CLI_ARGS_import"))


class Mirror:
    def __init__(
        self, folder: Path, workspace: str, program: str | None, given: Sequence[str], scratch: Path
    ) -> None:
        self.folder, self.workspace, self.scratch = folder.resolve(), workspace, scratch
        self.program, self.given = program, arguments.checked(given)
        self.is_unit = terragrunt.is_unit(self.folder) or is_terragrunt(program)
        self.may_download = self.is_unit  # As Terragrunt's own automatic init would.
        self._is_initialised = False
        name = "candidate.tfstate"
        self._state = scratch / (
            name if workspace == "default" else f"workspaces/{workspace}/terraform.tfstate"
        )

    @cached_property
    def _runner(self) -> Binary:
        """What runs `plan` and `import`."""
        if not self.is_unit:
            return self._plain
        path, environment = terragrunt.terragrunt_for(self.program)
        environment |= _UNSET | {"TG_DOWNLOAD_DIR": str(self.scratch / "download")}
        environment["TG_LOG_LEVEL"] = "error"  # It would warn that it did not run init itself.
        return Binary(path, self.folder, environment, ("run", "--no-auto-init", "--"))

    @cached_property
    def _plain(self) -> Binary:
        """Terraform or OpenTofu itself, in the copy."""
        if self.is_unit:
            program, copy = terragrunt.download(self._runner, self.scratch)
            for copied in [*copy.glob("*.tfstate"), *copy.glob("*.tfstate.backup")]:
                copied.unlink()  # Or init would ask to migrate it.
        else:
            program, copy = find_binary(self.program, "terraform", "tofu"), self._link_tree()
        override = _OVERRIDE.format(scratch=escape(str(self.scratch)))
        (copy / "zzz_statekit_override.tf").write_text(override)
        (copy / ".terraform").mkdir(exist_ok=True)
        (copy / ".terraform/environment").write_text(self.workspace)
        return Binary(program, copy, _UNSET | {"TF_CLI_ARGS_init": None, "TF_WORKSPACE": None})

    @property
    def copy(self) -> Path:
        return self._plain.folder

    def _link_tree(self) -> Path:
        """The ancestors are recreated too, so that `../` in a module source leads where it did."""
        workdir = Workdir(self.folder)
        settings = block.settings if (block := workdir.block()) and block.type == "local" else {}
        states = {
            state_file(settings, "default", self.folder),
            workspaces_folder(settings, self.folder),
        }
        chain = {self.folder, *self.folder.parents}
        copy = self.scratch / "tree" / self.folder.relative_to(self.folder.anchor)
        copy.mkdir(parents=True)
        for folder in chain:
            with suppress(PermissionError):
                for entry in set(folder.iterdir()) - chain - states:
                    if folder != self.folder or not _is_private(entry.name):
                        link = self.scratch / "tree" / entry.relative_to(entry.anchor)
                        link.symlink_to(entry)
        if (self.folder / _LOCK_FILE).is_file():
            shutil.copyfile(self.folder / _LOCK_FILE, copy / _LOCK_FILE)
        if installed_modules(workdir):
            (modules := copy / ".terraform/modules").mkdir(parents=True)
            for entry in (workdir.data_dir / "modules").iterdir():
                if entry.is_dir():
                    (modules / entry.name).symlink_to(entry)
                else:
                    shutil.copyfile(entry, modules / entry.name)
        return copy

    def _plugin_dirs(self) -> list[str]:
        """The user's own providers, so that nothing is downloaded and the versions are theirs."""
        data_dirs = [Workdir(self.folder).data_dir]
        data_dirs += self.folder.glob(".terragrunt-cache/*/*/**/.terraform") if self.is_unit else []
        found = [path for data in data_dirs for path in plugin_dirs(data, self.folder)]
        if self.may_download:  # Those of 0.11 and 0.12 are of no use to a later binary.
            found = [path for path in found if any(path.glob("*.*/*/*/"))]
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
        return self._variables("plan") if "tofu" in Path(self._plain.path).name else []

    def _show(self, flag: str) -> bytes:
        return self._plain.run("show", flag, *self._static_variables, str(self.scratch / "plan"))

    def load(self, state: bytes | None) -> None:
        """Make this the copy's state. Each command after it sees nothing else."""
        self._state.parent.mkdir(parents=True, exist_ok=True)
        self._state.write_bytes(state or b"")
        if self._is_initialised:
            return
        try:
            self._plain.run("init", "-no-color", *self._plugin_dirs(), *self._variables("plan"))
        except BinaryError as error:
            raise BinaryError(
                f"init failed in a scratch copy of {self.folder}; is that folder initialised?",
                error.diagnostics[0].hint,
            ) from error
        self._is_initialised = True

    def plan(self) -> bytes:
        """The plan as JSON."""
        given = [*arguments.checked(arguments.from_environment("plan")), *self.given]
        self._runner.run("plan", *given, "-no-color", "-lock=false", f"-out={self.scratch}/plan")
        return self._show("-json")

    def plan_text(self) -> str:
        return self._show("-no-color").decode(errors="replace")

    def import_object(self, address: str, identifier: str) -> bytes:
        """The whole state that the binary leaves."""
        flags = ("-no-color", "-lock=false", *self._variables("import"))
        if self.is_unit:
            terragrunt.run_import(
                self._runner, self._plain.path, self.scratch, flags, address, identifier
            )
        else:
            self._runner.run("import", *flags, "--", address, identifier)
        return self._state.read_bytes()

    def schemas(self) -> bytes:
        self.load(None)
        return self._plain.run("providers", "schema", "-json", *self._static_variables)


def _is_private(name: str) -> bool:
    """With a state linked in, `init` would offer to migrate the user's real file."""
    is_state = ".tfstate" in name and not name.endswith((".tf", ".tofu", ".json"))
    return is_state or name in (".terraform", _LOCK_FILE, "crash.log", "zzz_statekit_override.tf")


def plugin_dirs(data_dir: Path, folder: Path) -> list[Path]:
    """Where each generation of Terraform keeps, or was told to find, a folder's providers."""
    found = [data_dir / "providers", data_dir / "plugins", *data_dir.glob("plugins/*_*")]
    if (recorded := data_dir / "plugin_path").is_file():
        try:
            found += [folder / path for path in json.loads(recorded.read_bytes())]
        except (ValueError, TypeError):
            raise StatekitError("the file is damaged", "Run init again.", str(recorded)) from None
    return [path for path in found if path.is_dir()]

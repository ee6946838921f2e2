"""Running a unit's plan or import through Terragrunt, in a scratch copy.

Terragrunt calls a shim in place of the binary. The shim has the last word on the workspace and
the state, whatever `extra_arguments` says, and notes the arguments that the plan really got.
"""

import os
from dataclasses import replace
from pathlib import Path

from statekit.errors import StatekitError
from statekit.terraform import arguments
from statekit.terraform.binary import Binary
from statekit.terraform.terragrunt import terragrunt_for
from statekit.terraform.terragrunt.unit import Unit

_SHIM = r"""#!/bin/sh
case $1 in
version)
  pwd -P > "$STATEKIT_SCRATCH/folder" ;;
plan | import)
  for word in "$@" $TF_CLI_ARGS $TF_CLI_ARGS_plan $TF_CLI_ARGS_import; do
    case $word in -state* | --state*)
      echo "Terragrunt passes -state, so the binary would not use the new state." >&2; exit 1 ;;
    esac
  done
  export TF_WORKSPACE="$STATEKIT_WORKSPACE" TF_DATA_DIR=.terraform
  printf '%s\0' "$TF_CLI_ARGS $TF_CLI_ARGS_plan" "$@" > "$STATEKIT_SCRATCH/arguments"
  # Terragrunt reorders arguments that begin with a dash, as an ID may.
  [ "$1" = import ] && set -- "$@" -- "$STATEKIT_ADDRESS" "$STATEKIT_ID"
  [ "$1" = plan ] && set -- "$@" -detailed-exitcode=false ;;
init | output)
  # These read a dependency. Naming a workspace that it lacks would create one.
  if [ "${TF_WORKSPACE:-$STATEKIT_WORKSPACE}" = "$STATEKIT_WORKSPACE" ]; then
    unset TF_WORKSPACE
    [ "$1" = output ] && [ "$STATEKIT_WORKSPACE" != default ] &&
      "$STATEKIT_PROGRAM" workspace list 2> /dev/null | grep -qxF -e "  $STATEKIT_WORKSPACE" &&
      export TF_WORKSPACE="$STATEKIT_WORKSPACE"
  fi ;;
esac
exec "$STATEKIT_PROGRAM" "$@"
"""


class ScratchRun:
    def __init__(self, unit: Unit, program: str | None, workspace: str, scratch: Path) -> None:
        self.scratch = scratch
        shim = scratch / Path(unit.program).name
        shim.write_text(_SHIM)
        shim.chmod(0o700)
        # The unit may read TF_WORKSPACE. A hook that selects a workspace fails if it is set.
        is_named = "TF_WORKSPACE" in os.environ or workspace != unit.workspace()
        environment = arguments.UNSET_IN_A_COPY | {
            "TG_TF_PATH": str(shim),
            "TG_DOWNLOAD_DIR": str(scratch / "download"),
            "TG_LOG_LEVEL": "error",  # It would warn that it did not run init itself.
            "TF_WORKSPACE": workspace if is_named else None,
            "STATEKIT_PROGRAM": unit.program,
            "STATEKIT_SCRATCH": str(scratch),
            "STATEKIT_WORKSPACE": workspace,
        }
        prefix = ("run", "--no-auto-init", "--")
        self.runner = Binary(terragrunt_for(program)[0], unit.folder, environment, prefix)

    def download(self) -> Path:
        """Has the unit's source copied into the scratch folder, and gives the copy."""
        self.runner.run("version")
        noted = self.scratch / "folder"
        copy = Path(os.fsdecode(noted.read_bytes()[:-1])) if noted.exists() else self.runner.folder
        if not copy.is_relative_to(self.scratch):
            raise StatekitError(
                "Terragrunt did not copy the unit to a scratch folder",
                "Use Terragrunt 1.0 or later, or give the unit a `terraform.source`.",
            )
        return copy

    def import_object(self, flags: list[str], address: str, identifier: str) -> None:
        passed = {"STATEKIT_ADDRESS": address, "STATEKIT_ID": identifier}
        replace(self.runner, environment={**self.runner.environment, **passed}).run(
            "import", *flags
        )

    def last_arguments(self) -> list[str]:
        noted = self.scratch / "arguments"
        if not noted.exists():
            raise StatekitError("Terragrunt ran no plan", "Check the unit's `exclude` block.")
        from_variables, *words = os.fsdecode(noted.read_bytes()).split("\0")[:-1]
        return [*arguments.split(from_variables), *words]

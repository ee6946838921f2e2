"""A script that Terragrunt calls in place of the binary.

It has the last word on the workspace and the state, whatever `extra_arguments` says, and notes the
arguments that a plan really got.
"""

import os
import shutil
import sys
from pathlib import Path

from statekit.config.files import LOCK_FILE
from statekit.errors import StatekitError
from statekit.terraform import arguments

_SCRIPT = r"""#!/bin/sh
case $1 in
plan | import)
  for word in "$@" $TF_CLI_ARGS $TF_CLI_ARGS_plan $TF_CLI_ARGS_import; do
    case $word in -state* | --state*)
      echo "Terragrunt passes -state, so the binary would not use the new state." >&2; exit 1 ;;
    esac
  done
  # An import writes, so it is too late to find out afterwards that it had the real backend.
  if [ ! -e .terraform/statekit ] || ! grep -qF candidate.tfstate .terraform/terraform.tfstate; then
    echo "The scratch copy was set up again, and does not use the candidate state." >&2; exit 1
  fi
  export TF_WORKSPACE="$STATEKIT_WORKSPACE" TF_DATA_DIR=.terraform
  # Terragrunt has put back the user's lock file, which may be that of another program.
  rm -f .terraform.lock.hcl; cp .terraform/statekit/.terraform.lock.hcl . 2> /dev/null
  printf '%s\0' "$TF_CLI_ARGS $TF_CLI_ARGS_plan" "$@" > "$STATEKIT_SCRATCH/arguments"
  # Terragrunt reorders arguments that begin with a dash, as an ID may.
  [ "$1" = import ] && set -- "$@" -- "$STATEKIT_ADDRESS" "$STATEKIT_ID"
  [ "$1" = plan ] && set -- "$@" -detailed-exitcode=false ;;
init | output)
  # A dependency that the run changes is answered from its candidate.
  if [ "$1" = output ] && [ -e "$STATEKIT_SCRATCH/dependencies.json" ]; then
    "$STATEKIT_PYTHON" -P -m statekit.terraform.terragrunt.serving
    status=$?
    [ $status = 3 ] || exit $status
  fi
  # These read a dependency. Naming a workspace that it lacks would create one.
  if [ "${TF_WORKSPACE:-$STATEKIT_WORKSPACE}" = "$STATEKIT_WORKSPACE" ]; then
    unset TF_WORKSPACE
    [ "$1" = output ] && [ "$STATEKIT_WORKSPACE" != default ] &&
      "$STATEKIT_PROGRAM" workspace list 2> /dev/null | grep -qxF -e "  $STATEKIT_WORKSPACE" &&
      export TF_WORKSPACE="$STATEKIT_WORKSPACE"
  fi ;;
esac
if [ "$1" = init ]; then
  # statekit has initialised its own copy already.
  [ -e .terraform/statekit ] || "$STATEKIT_PROGRAM" "$@"
  status=$?
  # Terragrunt would copy the lock file into the user's folder. Outputs are read without one.
  case $(pwd -P) in "$STATEKIT_SCRATCH"/*) rm -f .terraform.lock.hcl ;; esac
  exit $status
fi
exec "$STATEKIT_PROGRAM" "$@"
"""


def install(scratch: Path, program: str, workspace: str) -> dict[str, str | None]:
    """Gives the environment that makes Terragrunt use it."""
    path = scratch / Path(program).name
    path.write_text(_SCRIPT)
    path.chmod(0o700)
    return {
        "TG_TF_PATH": str(path),
        "STATEKIT_PROGRAM": program,
        "STATEKIT_PYTHON": sys.executable,
        "STATEKIT_SCRATCH": str(scratch),
        "STATEKIT_WORKSPACE": workspace,
    }


def note_initialised(copy: Path) -> None:
    (kept := copy / ".terraform/statekit").mkdir()
    if (copy / LOCK_FILE).is_file():
        shutil.copyfile(copy / LOCK_FILE, kept / LOCK_FILE)


def import_variables(address: str, identifier: str) -> dict[str, str]:
    return {"STATEKIT_ADDRESS": address, "STATEKIT_ID": identifier}


def last_arguments(scratch: Path) -> list[str]:
    noted = scratch / "arguments"
    if not noted.exists():
        raise StatekitError("Terragrunt ran no plan", "Check the unit's `exclude` block.")
    from_variables, *words = os.fsdecode(noted.read_bytes()).split("\0")[:-1]
    return [*arguments.split(from_variables), *words]

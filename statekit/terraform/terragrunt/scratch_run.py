"""Running a unit's plan or import through Terragrunt, in a scratch copy."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from statekit.errors import StatekitError
from statekit.terraform import arguments
from statekit.terraform.binary import Binary
from statekit.terraform.terragrunt import shim, terragrunt_for
from statekit.terraform.terragrunt.probe import DOWNLOADS
from statekit.terraform.terragrunt.unit import Unit


class ScratchRun:
    def __init__(self, unit: Unit, program: str | None, workspace: str, scratch: Path) -> None:
        self.unit, self.scratch = unit, scratch
        # The unit may read TF_WORKSPACE. A hook that selects a workspace fails if it is set.
        is_named = "TF_WORKSPACE" in os.environ
        with suppress(StatekitError):  # Then a hook selects one.
            is_named |= workspace != unit.workspace()
        terragrunt, confined = terragrunt_for(program, unit.folder)
        environment = {
            **confined,
            **arguments.UNSET_IN_A_COPY,
            **shim.install(scratch, unit.program, workspace),
            "TG_DOWNLOAD_DIR": str(scratch / DOWNLOADS),
            "TG_LOG_LEVEL": "error",
            "TG_BACKEND_BOOTSTRAP": None,
            "TG_NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE": "true",  # That would pass the shim by.
            # The copy is fresh already, and these would have it deleted.
            **dict.fromkeys(("TG_SOURCE_UPDATE", "TERRAGRUNT_SOURCE_UPDATE")),
            "TF_WORKSPACE": workspace if is_named else None,
        }
        prefix = ("run", "--")
        self.runner = Binary(terragrunt, unit.folder, environment, prefix)

    def download(self) -> Path:
        """Has the unit's source copied into the scratch folder, and gives the copy."""
        copy = self.unit.prepare(self.scratch).copy
        if not copy.is_relative_to(self.scratch):
            raise StatekitError(
                "Terragrunt did not copy the unit to a scratch folder",
                "Use Terragrunt 1.0 or later, or give the unit a `terraform.source`.",
            )
        return copy

    def import_object(self, flags: list[str], address: str, identifier: str) -> None:
        passed = shim.import_variables(address, identifier)
        replace(self.runner, environment={**self.runner.environment, **passed}).run(
            "import", *flags
        )

    def last_arguments(self) -> list[str]:
        return shim.last_arguments(self.scratch)

"""What a step may learn of the configuration around a state. This base knows of none."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from statekit.address.model import ModulePath, ResourceAddress
from statekit.address.paths import Path
from statekit.address.provider import Source
from statekit.config.evaluated import Evaluated
from statekit.errors import StatekitError
from statekit.state.schemas import Schemas

if TYPE_CHECKING:
    from statekit.playbook.edit.draft import Draft


class ConfigurationSource:
    is_requested = False  # The user named a folder or schemas, and so wants them used.

    def source(self, name: str, module: ModulePath) -> Source | None:
        """What `required_providers` gives for a local name."""
        return None

    def is_counted(self, resource: ResourceAddress) -> bool:
        return False

    def schemas(self) -> Schemas | None:
        return None

    def expression_of(self, resource: ResourceAddress, path: Path) -> str | None:
        """The code that its block has for that attribute, or for that key of a map."""
        raise _no_code()

    def evaluate(
        self, expression: str, modules: Sequence[ModulePath], draft: "Draft"
    ) -> list[Evaluated]:
        """Its value in those instances of one module, by a real plan."""
        raise _no_code()


def _no_code() -> StatekitError:
    return StatekitError(
        "this step takes a value from the code, and no Terraform folder named the state",
        "Run it in that folder, or name the folder with --dir.",
    )

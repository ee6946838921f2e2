"""What a step may learn of the configuration around a state. This base knows of none."""

from collections.abc import Sequence

from statekit.address.model import ModulePath, ResourceAddress
from statekit.address.provider import Source
from statekit.config.evaluated import Evaluated
from statekit.errors import StatekitError
from statekit.state.schemas import Schemas


class ConfigurationSource:
    is_requested = False  # The user named a folder or schemas, and so wants them used.

    def source(self, name: str, module: ModulePath) -> Source | None:
        """What `required_providers` gives for a local name."""
        return None

    def is_counted(self, resource: ResourceAddress) -> bool:
        return False

    def schemas(self) -> Schemas | None:
        return None

    def evaluate(self, expression: str, modules: Sequence[ModulePath]) -> list[Evaluated]:
        """Its value in those instances of one module, by a real plan."""
        raise StatekitError(
            "this step takes a value from the code, and no Terraform folder named the state",
            "Run it in that folder, or name the folder with --dir.",
        )

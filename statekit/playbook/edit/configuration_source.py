"""What a step may learn of the configuration around a state. This base knows of none."""

from statekit.address.model import ModulePath, ResourceAddress
from statekit.address.provider import Source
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

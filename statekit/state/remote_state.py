"""`terraform_remote_state`: what it read, and its flat form, which no later Terraform decodes."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.state.convert import implied_type
from statekit.state.flat import Flat, unflatten
from statekit.state.model import State
from statekit.state.objects import main_object
from statekit.state.text import go_escaped

_SORTED = msgspec.json.Encoder(order="sorted", decimal_format="number")
_OWN_ATTRIBUTES = ("id", "backend", "config", "defaults", "environment", "workspace")


@dataclass(frozen=True)
class Reading:
    """The arguments that say which state is read."""

    backend: str = field(compare=False)
    config: dict[str, Any] = field(compare=False, repr=False)  # It may hold credentials.
    workspace: str | None = field(compare=False)
    digest: str  # As Terraform's sha256(jsonencode([backend, config, workspace])) gives it.

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Reading":
        backend, config, workspace = given = [
            arguments.get(n) for n in ("backend", "config", "workspace")
        ]
        digest = hashlib.sha256(go_escaped(_SORTED.encode(given))).hexdigest()
        settings = config if isinstance(config, dict) else {}
        return cls(str(backend), settings, str(workspace) if workspace else None, digest)


def recorded_readings(state: State) -> Iterator[tuple[InstanceAddress, Reading]]:
    for resource in filter(is_remote_state, state.resources):
        for key, instance in state.resources[resource].instances.items():
            found = main_object(state, instance)
            stored = _typed(found.attributes) if found.is_flat else found.attributes
            config = stored.get("config")
            arguments = {
                **stored,
                "config": config.get("value") if isinstance(config, dict) else None,
            }
            yield InstanceAddress(resource, key), Reading.of(arguments)


def is_remote_state(resource: ResourceAddress) -> bool:
    return (resource.mode, resource.type) == ("data", "terraform_remote_state")


def typed_remote_state(flat: Flat) -> dict[str, Any]:
    return _typed(unflatten(flat))


def _typed(old: dict[str, Any]) -> dict[str, Any]:
    """0.11 kept the other state's outputs among its own attributes."""
    workspaces = [old[name] for name in ("workspace", "environment") if old.get(name)]
    config = old.get("config")
    return {
        "backend": old.get("backend"),
        "config": _dynamic(config[0] if isinstance(config, list) and config else config),
        "defaults": _dynamic(old.get("defaults")),
        "outputs": _dynamic({k: v for k, v in old.items() if k not in _OWN_ATTRIBUTES}),
        "workspace": next((name for name in workspaces if name != "default"), None),
    }


def _dynamic(value: Any) -> dict[str, Any] | None:
    return None if value is None else {"value": value, "type": implied_type(value)}

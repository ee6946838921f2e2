"""`terraform_remote_state`, whose flat form no later Terraform can decode."""

from typing import Any

from statekit.address.model import ResourceAddress
from statekit.state.convert import implied_type
from statekit.state.flat import Flat, unflatten

_OWN_ATTRIBUTES = ("id", "backend", "config", "defaults", "environment", "workspace")


def is_remote_state(resource: ResourceAddress) -> bool:
    return (resource.mode, resource.type) == ("data", "terraform_remote_state")


def typed_remote_state(flat: Flat) -> dict[str, Any]:
    """0.11 kept the other state's outputs among its own attributes."""
    old = unflatten(flat)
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

"""Format 3 to format 4, as Terraform 0.12 converts it. No provider is needed."""

import base64
from collections.abc import Callable
from typing import Any

import msgspec

from statekit.address.model import (
    InstanceAddress,
    Key,
    ResourceAddress,
    format_module,
    is_identifier,
    key_order,
)
from statekit.errors import Problems
from statekit.state.codec import load
from statekit.state.model import Instance, State
from statekit.state.objects import outputs_of, v3_attributes, v3_objects, v3_schema_version
from statekit.state.text import Layout, decode_fields, decode_value, go_escaped, to_raw
from statekit.state.v4_writer import resource_order


def to_format_4(state: State, version: str) -> State:
    _check_names(state)
    converted = State(4, state.serial, state.lineage, version, {}, Layout())
    addresses = sorted(state.resources, key=lambda address: resource_order(converted, address))
    # Splats and literals evaluate to tuples and objects, and a plan counts a new type as a change.
    type_of = implied_type if converted.writer >= (0, 13) else _as_0_12_types_it
    document = {
        "version": 4,
        "terraform_version": version,
        "serial": state.serial,
        "lineage": state.lineage,
        "outputs": {
            name: _output(found, type_of) for name, found in sorted(outputs_of(state).items())
        },
        "resources": [_resource(state, address) for address in addresses],
    }
    loaded = load(converted.layout.write(decode_fields(to_raw(document))))
    loaded.original = state.original
    return loaded


def _check_names(state: State) -> None:
    problems = Problems()
    for address in state.resources:
        if not all(map(is_identifier, [address.name, *(step.name for step in address.module)])):
            problems.add(
                f"{address} has a name that Terraform 0.12 and later do not allow",
                "Rename it in the configuration, and with `statekit mv`, writing * for what is "
                "not allowed.",
            )
    for provider in state.providers():
        names = [provider.source.type, provider.alias or "a", *(s.name for s in provider.module)]
        if not all(map(is_identifier, names)):
            problems.add(
                f"Terraform 0.12 and later cannot read the provider address {provider}",
                "Give it a valid alias with `statekit replace-provider --alias`, and in the "
                "configuration.",
            )
    problems.raise_any()


def _output(found: dict[str, Any], type_of: Callable[[Any], Any]) -> dict[str, Any]:
    value = found.get("value")
    sensitive = {"sensitive": True} if found.get("sensitive") else {}
    return {"value": value, "type": type_of(value), **sensitive}


def _as_0_12_types_it(value: Any) -> Any:
    """At the top alone, elements that share a type make a list or a map."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    types = [implied_type(item) for item in inner]
    if types and types.count(types[0]) == len(types):
        return ["list" if isinstance(value, list) else "map", types[0]]
    return implied_type(value)


def implied_type(value: Any) -> Any:
    if isinstance(value, list):
        return ["tuple", [implied_type(item) for item in value]]
    if isinstance(value, dict):
        return ["object", {name: implied_type(item) for name, item in sorted(value.items())}]
    if value is None or isinstance(value, str | bool):
        return {str: "string", bool: "bool"}.get(type(value), "dynamic")
    return "number"


def _resource(state: State, address: ResourceAddress) -> dict[str, Any]:
    instances = state.resources[address].instances
    keys = sorted(instances, key=key_order)
    return _without_empty(
        module=format_module(address.module),
        mode=address.mode,
        type=address.type,
        name=address.name,
        each="list" if keys != [None] else None,
        provider=str(state.provider(InstanceAddress(address, keys[0]))),
        instances=[found for key in keys for found in _objects(key, instances[key])],
    )


def _objects(key: Key, instance: Instance) -> list[dict[str, Any]]:
    return [
        _without_empty(
            index_key=key,
            status="tainted" if found.get("tainted") else None,
            deposed=deposed,
            schema_version=v3_schema_version(found),
            attributes_flat=dict(sorted(v3_attributes(found).items())),
            private=_private(found.get("meta") or {}),
            depends_on=list(filter(None, map(_reference, instance.depends_on))),
        )
        for deposed, found in v3_objects(decode_value(instance.entries[0]))
    ]


def _without_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value or value == 0}


def _private(meta: dict[str, Any]) -> str | None:
    rest = {name: value for name, value in meta.items() if name != "schema_version"}
    data = msgspec.json.Encoder(decimal_format="number", order="sorted").encode(rest)
    return base64.b64encode(go_escaped(data)).decode() if rest else None


def _reference(old: str) -> str | None:
    """`a.b.*` becomes `a.b`, and `a.b.1` becomes `a.b[1]`. Terraform drops what is invalid."""
    first, *rest = old.split(".")
    text = first
    for part in rest:
        if part == "*":
            break
        if not part.isdecimal() and not is_identifier(part):
            return None
        text += f"[{part}]" if part.isdecimal() else f".{part}"
    return text if is_identifier(first) else None

"""Reads and writes the modules of format 3: Terraform up to 0.11."""

import re
from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Raw, Struct

from statekit.address.model import (
    InstanceAddress,
    ModulePath,
    ModuleStep,
    ResourceAddress,
)
from statekit.address.provider import parse_v3_provider
from statekit.errors import StatekitError
from statekit.state.faults import Faults
from statekit.state.model import Instance, Resource, State
from statekit.state.text import NULL, Fields, decode_fields, sort_into, to_raw

_KEY = re.compile(
    r"(?P<data>data\.)?(?P<type>[^.]*)\.(?P<name>[^.]*)(?:\.(?P<index>-?[0-9]{1,19}))?"
)
# 0.11 allowed a name to begin with a digit.
_OLD_NAME = re.compile(r"[\w-]+")


class _Object(Struct):
    id: str | None = None
    attributes: dict[str, str | None] | None = None
    meta: dict[str, Any] | None = None
    tainted: bool | None = None


class _Entry(Struct):
    type: str | None = None
    depends_on: tuple[str | None, ...] | None = None
    primary: _Object | None = None
    deposed: list[_Object | None] | None = None
    provider: str | None = None


class _Module(Struct):
    path: list[str]
    outputs: dict[str, dict[str, Raw] | None] | None = None
    resources: dict[str, Raw] | None = None


_MODULES = msgspec.json.Decoder(list[Raw] | None)
_MODULE = msgspec.json.Decoder(_Module)
_ENTRY = msgspec.json.Decoder(_Entry)


def read_modules(state: State, faults: Faults) -> None:
    entries = faults.decode(_MODULES, state.fields.get("modules", NULL), "$.modules")
    for number, entry in enumerate(entries or ()):
        path = f"$.modules[{number}]"
        # 0.11 passes over a null module, resource, output or deposed object.
        module = None if entry == NULL else faults.decode(_MODULE, entry, path)
        if module is None:
            continue
        if module.path[:1] != ["root"] or not all(map(_OLD_NAME.fullmatch, module.path)):
            faults.add(f"{path}.path", None, 'expected "root", then the names of modules')
            continue
        steps = tuple(ModuleStep(name) for name in module.path[1:])
        if steps in state.modules:
            faults.add(f"{path}.path", None, "the module is stored twice", "duplicate-instance")
        state.modules[steps] = decode_fields(entry)
        for key, raw in (module.resources or {}).items():
            if raw != NULL:
                _read_entry(state, faults, steps, key, raw, f'{path}.resources["{key}"]')


def _parse_key(module: ModulePath, key: str) -> InstanceAddress | None:
    found = _KEY.fullmatch(key)
    if not found:
        return None
    mode = "data" if found["data"] else "managed"
    resource = ResourceAddress(module, mode, found["type"], found["name"])
    return InstanceAddress(resource, int(found["index"]) if found["index"] else None)


def _read_entry(
    state: State, faults: Faults, module: ModulePath, key: str, raw: Raw, path: str
) -> None:
    address = _parse_key(module, key)
    if address is None:
        faults.add(path, None, "expected a key like TYPE.NAME or TYPE.NAME.0")
        return
    entry = faults.decode(_ENTRY, raw, path, address)
    if entry is None:
        return
    try:
        parse_v3_provider(entry.provider or "", address.resource)
    except StatekitError:
        problem = f"{entry.provider!r} is no provider address"
        faults.add(f"{path}.provider", address, problem, "bad-provider")
    instances = state.resources.setdefault(address.resource, Resource({})).instances
    if address.key in instances:
        faults.add(path, address, "the address is stored twice", "duplicate-instance")
    depends_on = tuple(filter(None, entry.depends_on or ()))
    instances[address.key] = Instance((raw,), entry.provider, depends_on=depends_on)


def write_modules(state: State) -> list[object]:
    contents: defaultdict[ModulePath, Fields] = defaultdict(dict)
    for (resource, key), instance in state.instances():
        name = resource.local if key is None else f"{resource.local}.{key}"
        contents[resource.module][name] = instance.entries[0]
    needed = {module[:depth] for module in contents for depth in range(len(module) + 1)}
    kept: list[ModulePath] = []
    new = list(needed - state.modules.keys())
    gone = _emptied(state, needed)
    for module, fields in state.modules.items():
        if module not in gone:
            (kept if _stored_path(fields) == _path(module) else new).append(module)
    ordered = sort_into(kept, new, lambda module: (len(module), _path(module)))
    return [_write_module(state, module, contents[module]) for module in ordered]


def _path(module: ModulePath) -> list[str]:
    return ["root", *(step.name for step in module)]


def _stored_path(fields: Fields) -> list[str]:
    return msgspec.json.decode(fields["path"], type=list[str])


def _stored(fields: Fields, name: str) -> Fields:
    return msgspec.json.decode(fields.get(name, b"null"), type=Fields | None) or {}


def _emptied(state: State, needed: set[ModulePath]) -> set[ModulePath]:
    """The modules that lost all their resources, and those that held nothing but such modules."""
    idle = {m: f for m, f in state.modules.items() if m and m not in needed}
    idle = {module: fields for module, fields in idle.items() if not _stored(fields, "outputs")}
    emptied = {module for module, fields in idle.items() if _stored(fields, "resources")}
    parents = {module[:depth] for module in emptied for depth in range(len(module))} & idle.keys()
    others = state.modules.keys() - emptied - parents
    return emptied | (
        parents - {module[:depth] for module in others for depth in range(len(module))}
    )


def _write_module(state: State, module: ModulePath, entries: Fields) -> object:
    blank: dict[str, object] = {"path": [], "outputs": {}, "resources": {}, "depends_on": []}
    fields = state.modules.get(module) or decode_fields(to_raw(blank))
    stored = _stored(fields, "resources")
    written: dict[str, object] = {**fields, "path": _path(module)}
    if entries or stored:
        kept = [name for name in stored if name in entries]
        names = sort_into(kept, list(entries.keys() - stored.keys()), str)
        written["resources"] = {name: entries[name] for name in names}
    return written

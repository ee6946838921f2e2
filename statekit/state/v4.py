"""Reads the resources of format 4: Terraform 0.12 and later, and OpenTofu."""

import re
from collections import Counter, deque
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from statekit.address.dependency import is_dependency
from statekit.address.model import InstanceAddress, Key, ResourceAddress
from statekit.address.pattern import parse_stored_module
from statekit.address.provider import parse_provider
from statekit.errors import StatekitError
from statekit.state.faults import Faults
from statekit.state.model import Instance, Resource, State, Unread
from statekit.state.text import NULL, Fields, decode_value

_Natural = Annotated[int, Meta(ge=0)]
_DEPOSED_KEY_BYTES = 8
# As Go reads it, once line ends are taken out.
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


class _Skipped(Struct, gc=False):
    """Must be a JSON object; its content is not looked at."""


class _Fields(Struct, gc=False):
    status: Literal["", "tainted"] | None = None
    deposed: str | None = None
    schema_version: _Natural | None = None
    attributes_flat: dict[str, str | None] | None = None
    dependencies: tuple[str, ...] | None = None


class _Object(_Fields, gc=False):
    """As Terraform and OpenTofu write one."""

    index_key: int | str | None = None
    provider: str | None = None
    private: bytes | None = None
    depends_on: tuple[str, ...] | None = None


class _AnyObject(_Fields, gc=False):
    """All that they read. Terraform ignores `provider` and `depends_on`, whatever they hold."""

    index_key: int | Annotated[float, Meta(multiple_of=1)] | str | None = None
    provider: Raw = NULL
    private: str | list[Annotated[int, Meta(ge=0, le=255)]] | None = None
    depends_on: Raw = NULL


class _Name(Struct, gc=False):
    """Terraform checks neither the type nor the name: 0.11 allowed more than HCL 2 can spell."""

    mode: Literal["managed", "data"]
    type: str | None = None
    name: str | None = None
    module: str | None = None

    def address(self) -> ResourceAddress:
        module = parse_stored_module(self.module or "")
        return ResourceAddress(module, self.mode, self.type or "", self.name or "")


class _Resource(_Name, gc=False):
    provider: str | None = None
    instances: list[Raw] | None = None


class _Ordinary(_Name, gc=False):
    provider: str = ""
    instances: tuple[_Object, ...] = ()


_ORDINARY = msgspec.json.Decoder(_Ordinary)
_ENTRIES = msgspec.json.Decoder(list[Raw] | None)
_OUTPUTS = msgspec.json.Decoder(dict[str, _Skipped] | None)
_RESOURCE = msgspec.json.Decoder(_Resource)
_OBJECT = msgspec.json.Decoder(_Object)
_ANY_OBJECT = msgspec.json.Decoder(_AnyObject)

Known = list[tuple[ResourceAddress, Raw, Resource]]


def read_resources(state: State, faults: Faults, entries: list[Raw] | None, known: Known) -> None:
    faults.decode(_OUTPUTS, state.fields.get("outputs", NULL), "$.outputs")
    if entries is None:
        faults.decode(_ENTRIES, state.fields.get("resources", NULL), "$.resources")
    reader, waiting = _Reader(state, faults), deque(known)
    for number, entry in enumerate(entries or ()):
        if waiting and waiting[0][1] is entry and waiting[0][0] not in state.resources:
            address, _, resource = waiting.popleft()
            state.resources[address] = resource
            state.stored.append((address, entry))
        elif not reader.read_if_ordinary(entry):
            reader.read_resource(entry, f"$.resources[{number}]")


def unedited(state: State) -> Known:
    """In their stored order, the resources that are just what one stored entry says."""
    entries = Counter(address for address, _ in state.stored)
    return [
        (address, entry, resource)
        for address, entry in state.stored
        if (resource := state.resources.get(address))
        and not resource.edited
        and entries[address] == 1
    ]


def _split(entry: Raw) -> dict[Key, Instance]:
    objects = ((_OBJECT.decode(raw), raw) for raw in _RESOURCE.decode(entry).instances or ())
    return {found.index_key: _to_instance(found, raw) for found, raw in objects}


def read_object(entry: Raw) -> Instance:
    return _to_instance(_OBJECT.decode(entry), entry)


def _to_instance(found: _Object, entry: Raw) -> Instance:
    return Instance(
        (entry,), found.provider or None, found.dependencies or (), found.depends_on or ()
    )


class _Reader:
    def __init__(self, state: State, faults: Faults) -> None:
        self.state = state
        self.faults = faults
        self.checked: set[str] = set()  # Dependencies repeat, and parsing them is the slow part.

    def read_if_ordinary(self, entry: Raw) -> bool:
        """In one pass, a sound resource with one object for each key. Nearly all are."""
        try:
            head = _ORDINARY.decode(entry)
            address = head.address()
            parse_provider(head.provider)
        except (msgspec.ValidationError, StatekitError):
            return False
        keys = {
            found.index_key for found in head.instances if not (found.provider or found.deposed)
        }
        needs = {name for found in head.instances for name in found.dependencies or ()}
        if (
            len(keys) < len(head.instances)
            or address in self.state.resources
            or not all(map(is_dependency, needs - self.checked))
        ):
            return False
        self.checked |= needs
        self.state.resources[address] = Resource(Unread(len(keys), _split), head.provider, entry)
        self.state.stored.append((address, entry))
        return True

    def read_resource(self, entry: Raw, path: str) -> None:
        try:
            head = _RESOURCE.decode(entry)
        except msgspec.ValidationError:
            self.faults.decode(_RESOURCE, entry, path, _name_of(entry))
            return
        try:
            address = head.address()
        except StatekitError as error:
            self.faults.add(f"{path}.module", _name_of(entry), error.diagnostics[0].message)
            return
        # Terraform merges entries that repeat an address.
        first = self.state.resources.get(address) or Resource({}, entry=entry)
        resource = Resource(dict(first.instances), head.provider or None, first.entry)
        self.state.resources[address] = resource
        self.state.stored.append((address, entry))
        if head.provider:
            self._check_provider(head.provider, f"{path}.provider", address)
        for number, raw in enumerate(head.instances or ()):
            stored = Raw(b"{}") if raw == NULL else raw  # As Go reads it.
            self._read_object(address, resource, stored, f"{path}.instances[{number}]")

    def _read_object(
        self, address: ResourceAddress, resource: Resource, entry: Raw, path: str
    ) -> None:
        found = self.faults.decode(_ANY_OBJECT, entry, path, address)
        if found is None:
            return
        key = int(found.index_key) if isinstance(found.index_key, float) else found.index_key
        at = InstanceAddress(address, key)
        self._check_object(found, resource, at, path)
        earlier = resource.instances.get(key, Instance(()))
        resource.instances[key] = Instance(
            (*earlier.entries, entry),
            earlier.provider or self._own_provider(found, resource, at, path),
            earlier.dependencies + (found.dependencies or ()),
            earlier.depends_on + _strings(decode_value(found.depends_on)),
        )

    def _own_provider(
        self, found: _AnyObject, resource: Resource, address: InstanceAddress, path: str
    ) -> str | None:
        given = decode_value(found.provider)
        text = given if isinstance(given, str) else ""
        if resource.provider:
            return text if _is_provider(text) else None
        if text:
            self._check_provider(text, f"{path}.provider", address)
        else:
            problem = "it names no provider, so Terraform would silently drop it"
            self.faults.add(path, address, problem, "bad-provider")
        return text or None

    def _check_object(
        self, found: _AnyObject, resource: Resource, address: InstanceAddress, path: str
    ) -> None:
        if found.deposed and len(found.deposed.encode()) != _DEPOSED_KEY_BYTES:
            self.faults.add(f"{path}.deposed", address, "expected a key of 8 characters")
        private = re.sub("[\r\n]", "", found.private) if isinstance(found.private, str) else ""
        if not _BASE64.fullmatch(private):
            self.faults.add(f"{path}.private", address, "expected base64")
        earlier = resource.instances.get(address.key)
        for other in earlier.entries if earlier else ():
            if (_ANY_OBJECT.decode(other).deposed or None) == (found.deposed or None):
                self.faults.add(path, address, "the address is stored twice", "duplicate-instance")
        for dependency in found.dependencies or ():
            if dependency in self.checked or is_dependency(dependency):
                self.checked.add(dependency)
            else:
                problem = f"{dependency!r} is not the address of a whole resource"
                self.faults.add(f"{path}.dependencies", address, problem)

    def _check_provider(self, text: str, path: str, address: object) -> None:
        if not _is_provider(text):
            problem = f"{text!r} is no provider address, so Terraform would silently drop it"
            self.faults.add(path, address, problem, "bad-provider")


def _is_provider(text: str) -> bool:
    with suppress(StatekitError):
        return bool(parse_provider(text))
    return False


def _strings(value: Any) -> tuple[str, ...]:
    is_strings = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return tuple(value) if is_strings else ()


def _name_of(entry: Raw) -> str | None:
    with suppress(msgspec.ValidationError):
        fields = msgspec.json.decode(entry, type=Fields)
        parts = [decode_value(fields.get(name, NULL)) for name in ("module", "type", "name")]
        return ".".join(part for part in parts if isinstance(part, str))
    return None

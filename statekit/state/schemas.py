"""Provider schemas, as `terraform providers schema -json` prints them."""

import threading
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from statekit.address.model import ResourceAddress
from statekit.address.provider import Source
from statekit.errors import StatekitError
from statekit.state.text import check_depth, to_utf8


class Attribute(Struct):
    type: Any = "dynamic"
    nested_type: "Nested | None" = None
    optional: bool = False
    required: bool = False
    sensitive: bool = False


class Block(Struct):
    attributes: dict[str, Attribute] = {}
    block_types: dict[str, "Nested"] = {}


class Nested(Struct):
    nesting_mode: str = "single"
    block: Block | None = None
    attributes: dict[str, Attribute] = {}


class Schema(Struct):
    version: int = 0
    block: Block = msgspec.field(default_factory=Block)


class _Provider(Struct):
    provider: Schema | None = None
    resource_schemas: dict[str, Raw] = {}
    data_source_schemas: dict[str, Raw] = {}
    resource_identity_schemas: dict[str, Schema] = {}


class _File(Struct):
    format_version: str
    provider_schemas: dict[str, _Provider] = {}


def _not_schemas(error: Exception) -> StatekitError:
    return StatekitError(
        f"these are not provider schemas: {error}",
        "Save the output of `terraform providers schema -json`.",
    )


class Schemas:
    """Each type is decoded on first use: the aws provider alone has thousands."""

    def __init__(self, data: bytes) -> None:
        data = to_utf8(data)
        check_depth(data)
        try:
            self._providers = msgspec.json.decode(data, type=_File).provider_schemas
        except msgspec.DecodeError as error:
            raise _not_schemas(error) from None
        self._decoded: dict[tuple[Source, str, str], Schema | None] = {}

    def find(self, source: Source, resource: ResourceAddress) -> Schema | None:
        key = source, resource.mode, resource.type
        if key not in self._decoded:
            self._decoded[key] = self._decode(*key)
        return self._decoded[key]

    def of_provider(self, source: Source) -> Schema | None:
        """That of its `provider` block."""
        return next((self._providers[name].provider for name in self.names_like(source)), None)

    def names_like(self, source: Source) -> list[str]:
        """The addresses of the providers of that name, in any namespace."""
        return [name for name in self._providers if name.rpartition("/")[2] == source.type]

    def identity_version(self, source: Source, kind: str) -> int | None:
        """None if the type has no resource identity, or the binary knows of none."""
        found = (self._providers[n].resource_identity_schemas for n in self.names_like(source))
        return next((each[kind].version for each in found if kind in each), None)

    def _decode(self, source: Source, mode: str, kind: str) -> Schema | None:
        named = self.names_like(source)
        exact = [name for name in named if name.endswith(f"/{source.namespace}/{source.type}")]
        for provider in (self._providers[name] for name in exact or named):
            types = provider.data_source_schemas if mode == "data" else provider.resource_schemas
            if kind in types:
                try:
                    return msgspec.json.decode(types[kind], type=Schema)
                except msgspec.DecodeError as error:
                    raise _not_schemas(error) from None
        return None


class SharedSchemas:
    """Those that a run has read. Roots that have the same providers share them."""

    def __init__(self) -> None:
        self._known: dict[object, Schemas] = {}
        self._lock = threading.Lock()

    def of(self, providers: object, read: Callable[[], Schemas]) -> Schemas:
        with self._lock:
            if providers not in self._known:
                self._known[providers] = read()
            return self._known[providers]

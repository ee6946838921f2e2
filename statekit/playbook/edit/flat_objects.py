"""The part of an upgrade that turns flat attributes into typed ones."""

from collections import defaultdict
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.errors import Problems, StatekitError, plural, some
from statekit.playbook.edit.draft import EditKind
from statekit.playbook.edit.spec import Scope
from statekit.state.objects import flat_attributes, is_flat
from statekit.state.remote_state import is_remote_state, typed_remote_state
from statekit.state.schemas import Schema
from statekit.state.text import decode_fields, decode_value, encode, with_field
from statekit.state.typed import UntypeableError, to_typed


def type_flat_objects(scope: Scope) -> bool:
    """Whether any object changed."""
    draft, state = scope.draft, scope.draft.state
    flat = [address for address, instance in state.instances() if is_flat(state, instance)]
    readers = [address for address in flat if is_remote_state(address.resource)]
    for address in readers:  # It is built in, so it needs no schema.
        entries = tuple(map(_typed_reader, state[address].entries))
        draft.update(address, replace(state[address], entries=entries), EditKind.UPGRADED)
    flat = [address for address in flat if not is_remote_state(address.resource)]
    schemas = draft.configuration_source.schemas() if flat else None
    if schemas is None:
        if flat:
            draft.risk(
                "flat-attributes",
                f"attributes stay flat in {plural(len(flat), 'instance')}, and some of today's "
                "providers reject that",
                "Give provider schemas: --dir FOLDER with --binary PROGRAM, or --schemas FILE.",
                scope.where,
            )
        return bool(readers)
    converter, problems = _Converter(), Problems()
    for address in flat:
        schema = schemas.find(state.provider(address).source, address.resource)
        if schema is None:
            problems.add(
                f"the provider schemas lack the type of {address.resource}",
                "Use provider versions that still have it, or `remove` the resource first.",
            )
            continue
        with problems:
            instance = state[address]
            entries = tuple(converter.convert(address, entry, schema) for entry in instance.entries)
            draft.update(address, replace(instance, entries=entries), EditKind.UPGRADED)
    problems.raise_any()
    converter.report(scope)
    return converter.count > 0 or bool(readers)


def _typed_reader(entry: Raw) -> Raw:
    flat = flat_attributes(decode_value(entry).get("attributes_flat"))
    return _with_attributes(entry, typed_remote_state(flat))


def _with_attributes(entry: Raw, attributes: dict[str, Any]) -> Raw:
    fields = with_field(decode_fields(entry), "attributes", attributes, "attributes_flat")
    return Raw(encode(with_field(fields, "attributes_flat", None)))


class _Converter:
    def __init__(self) -> None:
        self.count = 0
        self.behind: list[InstanceAddress] = []
        self.dropped: defaultdict[ResourceAddress, set[str]] = defaultdict(set)
        self.left_flat: defaultdict[str, list[InstanceAddress]] = defaultdict(list)

    def convert(self, address: InstanceAddress, entry: Raw, schema: Schema) -> Raw:
        stored = decode_value(entry)
        if stored.get("attributes") is not None:
            return entry
        try:
            attributes = self._attributes(address, stored, schema)
        except UntypeableError as reason:
            self.left_flat[str(reason)].append(address)
            return entry
        except StatekitError as error:
            cause = error.diagnostics[0]
            raise StatekitError(f"{address}: {cause.message}", cause.hint) from None
        self.count += 1
        return _with_attributes(entry, attributes)

    def _attributes(self, address: InstanceAddress, stored: Any, schema: Schema) -> dict[str, Any]:
        flat = flat_attributes(stored.get("attributes_flat"))
        version = stored.get("schema_version") or 0
        differs = version != schema.version and address.resource.mode == "managed"
        self.behind += [address] * (differs and version < schema.version)
        # An optional id marks the older plugin SDK, whose migrations run only on flat data.
        reads_flat = "id" in schema.block.attributes and schema.block.attributes["id"].optional
        mismatch = f"its schema version is {version}, and the provider's is {schema.version}"
        if differs and (reads_flat or version > schema.version):
            raise UntypeableError(mismatch)
        attributes, dropped_paths = to_typed(flat, schema.block)
        if differs and dropped_paths:
            raise UntypeableError(f"{mismatch}, whose migration may need {some(dropped_paths)}")
        if attributes.get("id") != flat.get("id"):
            raise UntypeableError("the schema has no place for its id")
        if dropped_paths:
            self.dropped[address.resource].update(dropped_paths)
        return attributes

    def report(self, scope: Scope) -> None:
        draft = scope.draft
        if self.count:
            objects = plural(self.count, "object")
            draft.note(f"the providers' schemas gave types to the flat attributes of {objects}")
        if self.behind:
            draft.note(
                f"only the provider can bring {some(self.behind)} to its newer schema version, so "
                "`terraform show` fails until the next apply. `apply -refresh-only` is enough"
            )
        for resource, paths in self.dropped.items():
            draft.warn(
                f"{resource} loses {some(sorted(paths))}, which its schema has no place for",
                "The snapshot keeps the old values.",
            )
        for reason, addresses in self.left_flat.items():
            draft.warn(
                f"left flat: {some(addresses)}: {reason}",
                "If the provider rejects that, use the schemas of the version that wrote it.",
            )

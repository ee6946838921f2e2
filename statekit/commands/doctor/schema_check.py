"""Each object against the schema of its provider."""

from collections import defaultdict
from collections.abc import Iterator

from statekit.address.model import InstanceAddress
from statekit.address.paths import format_path
from statekit.address.provider import Provider
from statekit.commands.doctor.content import finding
from statekit.errors import Diagnostic
from statekit.state.fit import Misfit, misfits
from statekit.state.objects import Object
from statekit.state.schemas import Schema, Schemas

CURE = "`statekit doctor --playbook FILE` writes the steps."


class SchemaCheck:
    def __init__(self, schemas: Schemas, providers: dict[InstanceAddress, Provider]) -> None:
        self.schemas, self.providers = schemas, providers
        self.reads_identities = False  # Then a type with no identity counts as version 0.
        self.too_new: list[InstanceAddress] = []
        self.with_a_new_identity: list[InstanceAddress] = []
        self.outdated: list[InstanceAddress] = []
        self.of_unknown_types: list[InstanceAddress] = []
        self.misfits: defaultdict[InstanceAddress, set[Misfit]] = defaultdict(set)

    def schema_of(self, address: InstanceAddress) -> Schema | None:
        provider = self.providers.get(address)
        return provider and self.schemas.find(provider.source, address.resource)

    def see(self, address: InstanceAddress, found: Object, *, has_all_types: bool) -> None:
        schema, provider = self.schema_of(address), self.providers.get(address)
        if schema is None or provider is None:
            if has_all_types and provider and self.schemas.names_like(provider.source):
                self.of_unknown_types.append(address)
            return
        if found.schema_version > schema.version:
            self.too_new.append(address)
        elif found.schema_version < schema.version:  # Its attributes are those of another schema.
            self.outdated.append(address)
        elif not found.is_flat and (wrong := misfits(found.attributes, schema.block)):
            self.misfits[address] |= wrong
        known = self.schemas.identity_version(provider.source, address.resource.type)
        is_newer = (found.fields.get("identity_schema_version") or 0) > (known or 0)
        if is_newer and (known is not None or self.reads_identities):
            self.with_a_new_identity.append(address)

    def findings(self) -> Iterator[Diagnostic]:
        if newer := self.too_new + self.with_a_new_identity:
            message = "a newer provider than yours wrote these"
            hint = f"Terraform refuses them. Select the newer provider, or undo its work. {CURE}"
            yield finding("schema-too-new", "error", message, hint, newer)
        if self.of_unknown_types:
            message = "your version of the provider does not have the types of these"
            hint = (
                "Select a version that has them, or give them their successors with a `retype` or "
                "a `reimport` step."
            )
            yield finding("unknown-type", "error", message, hint, self.of_unknown_types)
        by_type = defaultdict[str, list[InstanceAddress]](list)
        for address in self.misfits:
            by_type["data." * (address.resource.mode == "data") + address.resource.type] += [
                address
            ]
        for kind, addresses in sorted(by_type.items()):
            yield from self._of_type(kind, addresses, are_unknown=True)
            yield from self._of_type(kind, addresses, are_unknown=False)
        if self.outdated:
            message = "an older provider wrote these, so `terraform show` cannot read them yet"
            hint = "Plans work. `terraform apply -refresh-only` brings them up to date."
            yield finding("schema-outdated", "warning", message, hint, self.outdated)

    def _of_type(
        self, kind: str, addresses: list[InstanceAddress], *, are_unknown: bool
    ) -> Iterator[Diagnostic]:
        found = [
            (a, m) for a in addresses for m in self.misfits[a] if are_unknown != bool(m.wanted)
        ]
        texts = {
            format_path(each.path) + (f" is no {each.wanted}" if each.wanted else "")
            for _, each in found
        }
        names, holders = ", ".join(sorted(texts)), (address for address, _ in found)
        hint = f"Terraform cannot decode these. {CURE}"
        if found and are_unknown:
            message = f"the schema of {kind} does not have {names}"
            yield finding("unknown-attribute", "error", message, hint, holders)
        elif found:
            yield finding("wrong-shape", "error", f"in {kind}, {names}", hint, holders)

"""The steps that mend the objects which do not fit their schemas."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from statekit.address.model import InstanceAddress
from statekit.address.paths import Path, format_path, is_covered
from statekit.commands.doctor.ownership import has_a_real_object
from statekit.commands.doctor.schema_check import SchemaCheck
from statekit.playbook.writer import DraftStep, literal_address, literal_text
from statekit.state.fit import misfits
from statekit.state.identity import PLACEHOLDER_IDS
from statekit.state.model import State
from statekit.state.objects import Object, main_object
from statekit.state.schemas import Schema

Earlier = Sequence[tuple[str, State]]  # Newest first, each with what `restore` calls it.
_Cure = tuple[str, dict[str, Any], str]  # A step without its address, and the reason for it.
_ORDER = ("restore", "set", "unset", "remove", "reimport")


class ObjectCures:
    def __init__(self, state: State, check: SchemaCheck, earlier: Earlier) -> None:
        self.state, self.check, self.earlier = state, check, earlier
        self.incurable: list[InstanceAddress] = []

    def steps(self) -> Iterator[DraftStep]:
        check, alike = self.check, defaultdict[str, list[tuple[_Cure, InstanceAddress]]](list)
        sick = (*check.too_new, *check.with_a_new_identity, *check.misfits, *check.of_unknown_types)
        for address in dict.fromkeys(sick):
            cures = self._of(address)
            self.incurable += [address] * (not cures)
            for cure in cures:
                alike[repr((cure, address.resource.type))].append((cure, address))
        for members in sorted(alike.values(), key=lambda each: _ORDER.index(each[0][0][0])):
            (kind, fields, reason), names = members[0][0], self._names(a for _, a in members)
            if kind == "reimport":
                yield from (DraftStep(kind, {"from": name, **fields}, [reason]) for name in names)
            else:
                yield DraftStep(kind, {"address": names, **fields}, [reason])

    def _names(self, addresses: Iterable[InstanceAddress]) -> list[str]:
        """A resource stands for all its instances."""
        chosen = dict.fromkeys(addresses)
        whole = {
            resource
            for resource in {address.resource for address in chosen}
            if all((resource, key) in chosen for key in self.state.resources[resource].instances)
        }
        names = (address.resource if address.resource in whole else address for address in chosen)
        return list(dict.fromkeys(map(literal_address, names)))

    def _of(self, address: InstanceAddress) -> list[_Cure]:
        if address.resource.mode == "data":
            return [("remove", {}, "The next plan reads these again.")]
        schema, instance = self.check.schema_of(address), self.state[address]
        found = main_object(self.state, instance)
        if schema is None or len(instance.entries) > 1 or found.deposed:
            return []
        wrong = set() if found.is_flat else misfits(found.attributes, schema.block)
        is_too_new = found.schema_version > schema.version
        wrong = wrong if found.schema_version >= schema.version else set()
        misshapen = {each.path[:1] for each in wrong if each.wanted}
        if (is_too_new or misshapen) and (source := self._earlier_form(address, found, schema)):
            return [("restore", {"from": literal_text(source)}, "The form that these had before.")]
        is_real = has_a_real_object(address.resource.type)
        if is_real and (is_too_new or any(_is_required(schema, path) for path in misshapen)):
            reason = "Check that this type imports by its ID."
            return [("reimport", {"id": "{{ attributes.id }}"}, reason)] * bool(found.id)
        if misshapen and not is_real:  # Nothing could read the value again.
            return []
        unknown = {m.path for m in wrong if not any(is_covered(m.path, top) for top in misshapen)}
        return list(self._by_editing(address, schema, unknown, misshapen, is_too_new=is_too_new))

    def _by_editing(
        self,
        address: InstanceAddress,
        schema: Schema,
        unknown: set[Path],
        misshapen: set[Path],
        *,
        is_too_new: bool,
    ) -> Iterator[_Cure]:
        if is_too_new:
            fields = {"fields": {"schema_version": schema.version}}
            yield "set", fields, "The attributes fit the schema of your provider."
        for paths, reason in (
            (unknown, "The provider does not have these."),
            (misshapen, "The next plan reads these from the real object."),
        ):
            if paths:
                texts = sorted(literal_text(format_path(path)) for path in paths)
                yield "unset", {"attributes": texts}, reason
        if address in self.check.with_a_new_identity:
            names = ["identity", "identity_schema_version"]
            yield "unset", {"fields": names}, "The next plan records the identity again."

    def _earlier_form(self, address: InstanceAddress, now: Object, schema: Schema) -> str | None:
        for source, state in self.earlier:
            instance = state.get(address)
            if instance is None or state.format != self.state.format or len(instance.entries) > 1:
                continue
            then = main_object(state, instance)
            fits = then.schema_version < schema.version or (
                then.schema_version == schema.version and not misfits(then.attributes, schema.block)
            )
            if fits and _are_one_object(address, then, now):
                return source
        return None


def _is_required(schema: Schema, path: Path) -> bool:
    attribute = schema.block.attributes.get(str(path[0]))
    return bool(attribute and attribute.required)


def _are_one_object(address: InstanceAddress, then: Object, now: Object) -> bool:
    """Where the ID says nothing, as of a password, every string that both have must agree."""
    if (then.id, then.tainted, then.deposed) != (now.id, now.tainted, now.deposed):
        return False
    if has_a_real_object(address.resource.type) and now.id and now.id not in PLACEHOLDER_IDS:
        return True
    pairs = ((value, now.attributes.get(name)) for name, value in then.attributes.items())
    return all(a == b for a, b in pairs if isinstance(a, str) and isinstance(b, str))

"""The changes between any two states. An object that moved is one move."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from functools import cached_property
from typing import Any

from statekit.address.model import InstanceAddress, listing_order
from statekit.diff.secrets import (
    MASK,
    Secrets,
    format_path,
    is_under,
    output_secret_paths,
    secret_paths,
)
from statekit.results import AttributeChange, Change
from statekit.state.identity import PLACEHOLDER_IDS
from statekit.state.model import State
from statekit.state.objects import (
    Object,
    Path,
    flat_spelling,
    leaves,
    main_object,
    objects_of,
    outputs_of,
    payload,
)
from statekit.state.text import encode

Pairs = dict[InstanceAddress, InstanceAddress]
_ABSENT = object()


class Values(Enum):
    HIDDEN = "hidden"
    MASKED = "masked"
    PLAIN = "plain"


def compare(before: State, after: State, values: Values = Values.HIDDEN) -> list[Change]:
    """Serials, dependency lists and check results are bookkeeping, and are not compared."""
    return list(_Comparison(before, after, values).changes())


def real_id(state: State, address: InstanceAddress) -> str | None:
    found = main_object(state, state[address]).id
    return None if found in PLACEHOLDER_IDS else found


def provider_changes(before: State, after: State, pairs: Pairs) -> list[Change]:
    """One change a resource, unless its instances name their providers one by one."""
    changes: dict[Change, None] = {}
    for old, new in pairs.items():
        if before.provider_text(old) == after.provider_text(new):
            continue
        source, target = before.provider(old), after.provider(new)
        if source != target:
            address = new if after.format == 4 and after[new].provider else new.resource
            changes[Change("replace_provider", str(address), str(source), str(target))] = None
    return list(changes)


def upgrade_change(before: State, after: State) -> Change:
    source, target = (
        f"format {state.format} ({state.terraform_version or 'unknown writer'})"
        for state in (before, after)
    )
    return Change("upgrade", source=source, target=target)


class _Comparison:
    def __init__(self, before: State, after: State, values: Values) -> None:
        self.before, self.after, self.values = before, after, values
        self.pairs: Pairs = {}

    @cached_property
    def secrets(self) -> Secrets:
        secrets = Secrets.of(self.before, self.after)
        self._learn_from_either_side(secrets)
        return secrets

    def changes(self) -> Iterator[Change]:
        before, after = self.before, self.after
        if before.format != after.format:
            yield upgrade_change(before, after)
        same = {a: a for a, instance in before.instances() if self._is_same(a, instance.entries)}
        old = [address for address, _ in before.instances() if address not in same]
        new = [address for address, _ in after.instances() if address not in same]
        pairs = self.pairs = self._pair(old, new)
        for source in sorted(old, key=listing_order):
            target = pairs.get(source)
            if target is None:
                yield Change("remove", str(source))
                continue
            if target != source:
                yield Change("move", source=str(source), target=str(target))
            if differences := self._object_differences(source, target):
                yield Change("update", str(target), attributes=differences)
        for address in sorted(set(new) - set(pairs.values()), key=listing_order):
            yield Change("add", str(address))
        yield from provider_changes(before, after, same | pairs)
        yield from self._output_changes()

    def _learn_from_either_side(self, secrets: Secrets) -> None:
        """What one side marks is a secret on the other too, and so are its copies."""
        for source, target in self.pairs.items():
            sides = [
                *objects_of(self.before, self.before[source]),
                *objects_of(self.after, self.after[target]),
            ]
            paths = {path for found in sides for path in secret_paths(source.resource.type, found)}
            for found in sides:
                secrets.learn(found.attributes, paths)
        old, new = outputs_of(self.before), outputs_of(self.after)
        for name in old.keys() & new.keys():
            paths = output_secret_paths(name, old[name]) | output_secret_paths(name, new[name])
            for output in (old[name], new[name]):
                secrets.learn(output.get("value"), paths)

    def _is_same(self, address: InstanceAddress, entries: object) -> bool:
        other = self.after.get(address)
        if other is None:
            return False
        return other.entries == entries or payload(other) == payload(self.before[address])

    def _pair(self, old: list[InstanceAddress], new: list[InstanceAddress]) -> Pairs:
        """From the surest evidence to the weakest, and only ever one to one."""
        evidence: list[Callable[[State, InstanceAddress], Hashable]] = [
            lambda state, address: payload(state[address]),
            lambda state, address: (address, real_id(state, address)),
            real_id,
            lambda _, address: address,
        ]
        pairs: Pairs = {}
        for mark in evidence:
            sides: defaultdict[Hashable, tuple[list[InstanceAddress], list[InstanceAddress]]]
            sides = defaultdict(lambda: ([], []))
            for side, (state, addresses) in enumerate([(self.before, old), (self.after, new)]):
                for address in addresses:
                    if (found := mark(state, address)) is not None:
                        sides[address.resource[1:3], found][side].append(address)
            pairs |= {a[0]: b[0] for a, b in sides.values() if len(a) == len(b) == 1}
            taken = set(pairs.values())
            old, new = [a for a in old if a not in pairs], [a for a in new if a not in taken]
        return pairs

    def _object_differences(
        self, source: InstanceAddress, target: InstanceAddress
    ) -> tuple[AttributeChange, ...]:
        if payload(self.before[source]) == payload(self.after[target]):
            return ()
        old = {o.deposed: o for o in objects_of(self.before, self.before[source])}
        new = {o.deposed: o for o in objects_of(self.after, self.after[target])}
        found: list[AttributeChange] = []
        for deposed in {**old, **new}:
            a, b = old.get(deposed), new.get(deposed)
            label = f"(deposed {deposed}) " if deposed else ""
            if a is None or b is None:
                found.append(AttributeChange(label.strip() or "(current object)"))
                continue
            hidden = secret_paths(source.resource.type, a) | secret_paths(source.resource.type, b)
            as_text = a.is_flat != b.is_flat
            found += self._differences(a.attributes, b.attributes, hidden, label, as_text)
            found += [AttributeChange(f"{label}({name})") for name in self._changed_marks(a, b)]
        return tuple(found)

    def _changed_marks(self, a: Object, b: Object) -> Iterator[str]:
        if a.tainted != b.tainted:
            yield "tainted" if b.tainted else "no longer tainted"
        if a.schema_version != b.schema_version:
            yield f"schema version {a.schema_version} to {b.schema_version}"
        if a.private != b.private and self.before.format == self.after.format:
            yield "private data"
        if sorted(map(str, a.sensitive)) != sorted(map(str, b.sensitive)):
            yield "sensitive marks"

    def _output_changes(self) -> Iterator[Change]:
        old, new = outputs_of(self.before), outputs_of(self.after)
        for name in sorted({**old, **new}):
            if name not in old or name not in new:
                yield Change("add" if name in new else "remove", f"output.{name}")
                continue
            marks = output_secret_paths(name, old[name]) | output_secret_paths(name, new[name])
            a, b = ({"value": side[name].get("value")} for side in (old, new))
            if found := self._differences(a, b, {("value", *path) for path in marks}):
                yield Change("update", f"output.{name}", attributes=tuple(found))

    def _differences(
        self, old: Any, new: Any, hidden: set[Path], label: str = "", as_text: bool = False
    ) -> list[AttributeChange]:
        a, b = dict(leaves(old)), dict(leaves(new))
        comparable = _flat_spelling if as_text else _typed_spelling
        found: dict[AttributeChange, None] = {}
        for path in {**a, **b}:
            sides = a.get(path, _ABSENT), b.get(path, _ABSENT)
            if comparable(sides[0]) == comparable(sides[1]):
                continue
            is_secret = self.values is not Values.PLAIN and is_under(path, hidden)
            while is_secret and len(path) > 1 and is_under(path[:-1], hidden):
                path = path[:-1]  # The keys inside a secret are secret too.
            if (shown := self._above_secret_keys(path)) != path:
                path, is_secret = shown, True
            before, after = (self._show(side, is_secret) for side in sides)
            found[AttributeChange(label + format_path(path), before, after)] = None
        return list(found)

    def _above_secret_keys(self, path: Path) -> Path:
        """A map's key may be a secret from anywhere in the state. An attribute's name never is."""
        for depth, step in enumerate(path) if self.values is not Values.PLAIN else ():
            if depth and isinstance(step, str) and self.secrets.is_revealed_by(step):
                return path[:depth]
        return path

    def _show(self, value: Any, is_secret: bool) -> str | None:
        if self.values is Values.HIDDEN or value is _ABSENT:
            return None
        if self.values is Values.MASKED and (is_secret or self.secrets.is_revealed_by(str(value))):
            return MASK
        return encode(value).decode()


def _typed_spelling(value: Any) -> object:
    return isinstance(value, bool), value  # In Python, True equals 1.


def _flat_spelling(value: Any) -> str:
    return flat_spelling(None if value is _ABSENT else value)

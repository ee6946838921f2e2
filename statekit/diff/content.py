"""What differs inside the objects and outputs that two states both have, with secrets masked."""

from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from statekit.address.model import InstanceAddress
from statekit.address.paths import Path, format_path
from statekit.diff.secrets import (
    MASK,
    SecretFinder,
    Secrets,
    Values,
    is_under,
    named_secret_paths,
    output_secret_paths,
    secret_paths,
)
from statekit.diff.values import ABSENT, Difference, differences
from statekit.errors import StatekitError
from statekit.results import AttributeChange, Change
from statekit.state.model import State
from statekit.state.objects import Object, have_same_payload, objects_of, outputs_of
from statekit.state.text import check_depth, compact, decode_value, encode

_DEPENDENCIES = {"dependencies", "depends_on"}


class _Field(NamedTuple):
    """One of an object's fields beside its attributes, which differs."""

    name: str
    old: Any
    new: Any


class _Compared(NamedTuple):
    """Two values, with the paths that each side holds secret."""

    found: list[Difference]
    old_secrets: set[Path]
    new_secrets: set[Path]
    label: str = ""
    is_document: bool = False  # Then even the outermost keys are data, and may be secret.

    def name(self, path: Path) -> str:
        return self.label + (format_path(path) or "(whole value)")

    def is_secret(self, old_path: Path, new_path: Path) -> bool:
        return is_under(old_path, self.old_secrets) or is_under(new_path, self.new_secrets)


class ContentDiff:
    def __init__(
        self,
        before: State,
        after: State,
        values: Values,
        pairs: Mapping[InstanceAddress, InstanceAddress],
        *,
        with_every_field: bool = False,
        typed_keys: Set[str] = frozenset(),
        finder: SecretFinder | None = None,
    ) -> None:
        """`with_every_field` adds the bookkeeping. `typed_keys` need no search for secrets."""
        self.before, self.after, self.values = before, after, values
        self.with_every_field, self.typed_keys = with_every_field, typed_keys
        self._finder = finder or SecretFinder()
        self._outputs = outputs_of(before), outputs_of(after)
        self._by_instance = {old: list(self._compare_instance(old, pairs[old])) for old in pairs}
        old, new = self._outputs
        self._by_output = {n: _compare_output(n, old[n], new[n]) for n in old.keys() & new.keys()}

    def of_instance(self, source: InstanceAddress) -> tuple[AttributeChange, ...]:
        changes: list[AttributeChange] = []
        for part in self._by_instance[source]:
            if isinstance(part, _Compared):
                changes += self._described(part)
            elif isinstance(part, _Field):
                sides = (self._shown(v, (), named_secret_paths(v)) for v in (part.old, part.new))
                changes.append(AttributeChange(part.name, next(sides), next(sides)))
            else:
                changes.append(part)
        return tuple(changes)

    def of_outputs(self, names: Set[str] | None = None) -> Iterator[Change]:
        old, new = self._outputs
        for name in sorted(old.keys() | new.keys() if names is None else names):
            if (name in old) != (name in new):
                yield Change("add" if name in new else "remove", f"output.{name}")
            elif name in old:
                found = self._described(self._by_output[name])
                if self.with_every_field:
                    found += _changed_output_fields(old[name], new[name])
                if found:
                    yield Change("update", f"output.{name}", attributes=tuple(found))

    def _compare_instance(
        self, source: InstanceAddress, target: InstanceAddress
    ) -> Iterator[_Compared | _Field | AttributeChange]:
        first, second = self.before[source], self.after[target]
        if not self.with_every_field and have_same_payload(first, second):
            return
        old = {each.deposed: each for each in objects_of(self.before, first)}
        new = {each.deposed: each for each in objects_of(self.after, second)}
        for deposed in {**old, **new}:
            a, b = old.get(deposed), new.get(deposed)
            label = f"(deposed {deposed}) " if deposed else ""
            if a is None or b is None:
                yield AttributeChange(label.strip() or "(current object)")
                continue
            found = differences(a.attributes, b.attributes, as_flat=a.is_flat != b.is_flat)
            if found:
                kinds = source.resource.type, target.resource.type
                yield _Compared(found, secret_paths(kinds[0], a), secret_paths(kinds[1], b), label)
            yield from (AttributeChange(f"{label}({name})") for name in self._changed_marks(a, b))
            yield from self._changed_fields(a, b, label)

    def _changed_fields(self, a: Object, b: Object, label: str) -> Iterator[_Field]:
        """A writer may leave out a field that is false, zero or empty, so that is no change."""
        ignored = set() if self.with_every_field else _DEPENDENCIES
        if self.before.format != self.after.format:  # An upgrade rewrites or drops that one.
            ignored = ignored | {"depends_on"}
        for name in {**a.fields, **b.fields}:
            old, new = (side.fields.get(name) or ABSENT for side in (a, b))
            if name not in ignored and old != new:
                yield _Field(f"{label}({name})", old, new)

    def _changed_marks(self, a: Object, b: Object) -> Iterator[str]:
        if a.tainted != b.tainted:
            yield "tainted" if b.tainted else "no longer tainted"
        if a.schema_version != b.schema_version:
            yield f"schema version {a.schema_version} to {b.schema_version}"
        if a.private != b.private and self.before.format == self.after.format:
            yield "private data"
        if sorted(map(str, a.sensitive)) != sorted(map(str, b.sensitive)):
            yield "sensitive marks"

    @cached_property
    def _secrets(self) -> Secrets:
        """What replaces a secret, or is replaced by one, is a secret too, and so are its copies."""
        secrets = self._finder.with_those_of(self.after, self.before)
        parts = (part for parts in self._by_instance.values() for part in parts)
        objects = [part for part in parts if isinstance(part, _Compared)]
        for compared in (*objects, *self._by_output.values()):
            for each in compared.found:
                if compared.is_secret(each.old_path, each.new_path):
                    secrets.learn([v for v in (each.old, each.new) if v is not ABSENT], {()})
        return secrets

    def _described(self, compared: _Compared) -> list[AttributeChange]:
        changes = dict.fromkeys(self._describe(each, compared) for each in compared.found)
        # A secret that changes its shape would otherwise both go and change.
        for path in {each.path for each in changes if each.before == each.after == MASK}:
            changes.pop(AttributeChange(path, MASK, None), None)
            changes.pop(AttributeChange(path, None, MASK), None)
        return list(changes)

    def _describe(self, found: Difference, compared: _Compared) -> AttributeChange:
        depth = self._depth_of_secret(found, compared)
        if depth is not None:  # The keys inside a secret are secret too.
            mask = MASK if self.values is Values.MASKED else None
            is_whole = depth == len(found.path)
            before, after = (
                None if is_whole and side is ABSENT else mask for side in (found.old, found.new)
            )
            return AttributeChange(compared.name(found.path[:depth]), before, after)
        return AttributeChange(
            compared.name(found.path),
            self._shown(found.old, found.old_path, compared.old_secrets),
            self._shown(found.new, found.new_path, compared.new_secrets),
            self._within(found.old, found.new),
        )

    def _depth_of_secret(self, found: Difference, compared: _Compared) -> int | None:
        """How many steps of the path may be shown, if it leads to a secret or has one as a key."""
        if self.values is Values.PLAIN:
            return None
        for depth, step in enumerate(found.path):
            is_data = depth > 0 or compared.is_document
            may_be_secret = is_data and step not in self.typed_keys
            if may_be_secret and isinstance(step, str) and self._secrets.is_revealed_by(step):
                return depth
            if compared.is_secret(found.old_path[: depth + 1], found.new_path[: depth + 1]):
                return depth + 1
        return None

    def _shown(self, value: Any, path: Path, secret: set[Path]) -> str | None:
        if self.values is Values.HIDDEN or value is ABSENT:
            return None
        if self.values is Values.MASKED:
            inside = {each[len(path) :] for each in secret if each[: len(path)] == path}
            masked = self._secrets.masked(value, inside)
            return MASK if masked is MASK else encode(masked).decode()
        return encode(value).decode()

    def _within(self, old: Any, new: Any) -> tuple[AttributeChange, ...] | None:
        """For two strings that hold JSON, such as a policy."""
        first, second = _document(old), _document(new)
        if first is None or second is None:
            return None
        if self.values is not Values.PLAIN and any(map(self._secrets.found_in, (old, new))):
            return None  # The secret in it may be JSON itself, and no part of that may show.
        if compact(old.encode()) == compact(new.encode()):
            return ()
        secrets = named_secret_paths(first), named_secret_paths(second)
        compared = _Compared(differences(first, second), *secrets, is_document=True)
        return tuple(self._described(compared)) or (
            AttributeChange("(order of keys, or spelling)"),
        )


def _compare_output(name: str, old: dict[str, Any], new: dict[str, Any]) -> _Compared:
    first, second = (
        {("value", *path) for path in output_secret_paths(name, side)} for side in (old, new)
    )
    found = differences({"value": old.get("value")}, {"value": new.get("value")})
    return _Compared(found, first, second)


def _changed_output_fields(old: dict[str, Any], new: dict[str, Any]) -> list[AttributeChange]:
    """Without values: a type names the keys inside a secret."""
    names = (name for name in {**old, **new} if name != "value")
    return [AttributeChange(f"({name})") for name in names if old.get(name) != new.get(name)]


def _document(value: Any) -> Any:
    """The map or the list that a string holds as JSON, or None."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(msgspec.DecodeError, ValueError, StatekitError):
            check_depth(value.encode())
            return decode_value(value.encode())
    return None

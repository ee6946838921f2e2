"""A plan, as `terraform show -json` prints it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from statekit.address.model import InstanceAddress
from statekit.address.pattern import parse_instance
from statekit.diff.secrets import is_under
from statekit.errors import StatekitError
from statekit.state.objects import Path, leaves
from statekit.state.text import check_depth, decode_value, to_utf8


class Effect(Struct):
    actions: list[str]
    before: Any = None
    after: Any = None
    after_unknown: Any = None
    before_sensitive: Any = None

    @property
    def action(self) -> str:
        """no-op, create, update, delete, replace, forget, or one that a later binary adds."""
        return self.actions[0] if len(self.actions) == 1 else "replace"

    @property
    def unknown(self) -> set[Path]:
        return marked(self.after_unknown)


class _ResourceChange(Struct):
    address: str
    change: Effect
    mode: str = "managed"
    deposed: str | None = None


class _Plan(Struct):
    format_version: str | None = None
    planned_values: Any = None
    resource_changes: list[_ResourceChange] | None = None
    output_changes: dict[str, Effect] | None = None
    configuration: dict[str, Any] | None = None
    errored: bool = False


@dataclass(frozen=True, eq=False)
class PlannedChange:
    address: InstanceAddress
    effect: Effect
    is_deposed: bool


def marked(marks: Any) -> set[Path]:
    return {path for path, value in leaves(marks) if value is True}


class Plan:
    def __init__(self, data: bytes) -> None:
        hint = "Save it with `terraform plan -out=F`, then `terraform show -json F`."
        if data.startswith(b"PK"):
            raise StatekitError("this is a binary plan, and not its JSON", hint)
        data = to_utf8(data)
        check_depth(data)
        try:
            self._plan = plan = msgspec.convert(decode_value(data), _Plan)
        except (msgspec.DecodeError, ValueError) as error:
            raise StatekitError(f"this is not a plan's JSON: {error}", hint) from None
        if plan.resource_changes is None and plan.planned_values is None:
            raise StatekitError("this JSON holds no plan", hint)
        if plan.errored:
            raise StatekitError("the plan ended in an error, so it is incomplete", "Plan again.")
        # A data source that is read late is no change.
        managed = [found for found in plan.resource_changes or () if found.mode == "managed"]
        self.changes = [
            PlannedChange(parse_instance(c.address), c.change, bool(c.deposed)) for c in managed
        ]
        self.outputs = plan.output_changes or {}

    def changed_paths(self, change: PlannedChange) -> Iterator[Path]:
        """What an update alters, without what the provider merely computes afresh."""
        effect = change.effect
        unknown, configured = effect.unknown, self._arguments(change.address)
        yield from (
            path
            for path in unknown
            if len(path) != 1 or configured is None or path[0] in configured
        )
        before, after = dict(leaves(effect.before)), dict(leaves(effect.after))
        for path in {**before, **after}:
            if before.get(path) != after.get(path) and not is_under(path, unknown):
                holds_others = before.get(path) in ({}, []) or after.get(path) in ({}, [])
                if not (
                    holds_others and any(p[: len(path)] == path != p for p in (*before, *after))
                ):
                    yield path

    def _arguments(self, address: InstanceAddress) -> set[str] | None:
        module = (self._plan.configuration or {}).get("root_module", {})
        for step in address.resource.module:
            module = module.get("module_calls", {}).get(step.name, {}).get("module", {})
        for resource in module.get("resources", ()):
            if resource.get("address") == address.resource.local:
                return set(resource.get("expressions") or ())
        return None

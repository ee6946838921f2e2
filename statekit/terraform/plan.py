"""A plan, as `terraform show -json` prints it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.address.paths import Path
from statekit.address.pattern import parse_instance
from statekit.config.evaluated import Evaluated
from statekit.diff.secrets import is_under
from statekit.errors import StatekitError
from statekit.state.convert import implied_type
from statekit.state.model import State
from statekit.state.objects import leaves, outputs_of
from statekit.state.remote_state import Reading
from statekit.state.text import Fields, check_depth, decode_value, to_raw, to_utf8
from statekit.terraform.narrowing import Narrowing

_REMOTE_STATE = ("data", "terraform_remote_state")


class Effect(Struct):
    actions: list[str]
    before: Any = None
    after: Any = None
    after_unknown: Any = None
    before_sensitive: Any = None
    after_sensitive: Any = None
    importing: dict[str, Any] | None = None  # By an `import` block.
    replace_paths: list[list[Any]] | None = None  # What forces a replacement.

    @property
    def action(self) -> str:
        """no-op, create, update, delete, replace, forget, or one that a later binary adds."""
        return self.actions[0] if len(self.actions) == 1 else "replace"

    @property
    def unknown(self) -> set[Path]:
        return marked(self.after_unknown)

    def sides(self) -> list[tuple[Any, set[Path]]]:
        """The value before and after, each with the paths that Terraform marks as sensitive."""
        return [
            (self.before, marked(self.before_sensitive)),
            (self.after, marked(self.after_sensitive)),
        ]


class _ResourceChange(Struct):
    address: str
    change: Effect
    mode: str = "managed"
    deposed: str | None = None
    previous_address: str | None = None
    type: str = ""
    action_reason: str = ""
    provider_name: str = ""


class _Plan(Struct):
    format_version: str | None = None
    planned_values: Any = None
    resource_changes: list[_ResourceChange] | None = None
    resource_drift: list[_ResourceChange] | None = None
    output_changes: dict[str, Effect] | None = None
    configuration: dict[str, Any] | None = None
    prior_state: Any = None
    variables: dict[str, Any] | None = None
    errored: bool = False


class PlannedChange(Struct, frozen=True, eq=False):
    address: InstanceAddress
    effect: Effect
    is_deposed: bool
    moved_from: InstanceAddress | None = None  # By a `moved` block.
    reason: str = ""
    provider: str = ""  # From 0.13 on, the source of the one that the code gives it.

    @property
    def is_triggered(self) -> bool:
        """By `replace_triggered_by`."""
        return self.reason == "replace_by_triggers"

    @property
    def stored_at(self) -> InstanceAddress:
        """Where the state has the object."""
        return self.moved_from or self.address

    @property
    def is_empty(self) -> bool:
        is_kept = self.effect.action in ("no-op", "read")
        return is_kept and not self.moved_from and self.effect.importing is None


def marked(marks: Any) -> set[Path]:
    return {path for path, value in leaves(marks) if value is True}


def as_in_a_plan(attributes: dict[str, Any]) -> dict[str, Any]:
    """A state keeps a value of dynamic type together with that type."""
    return {
        name: value["value"]
        if isinstance(value, dict) and value.keys() == {"value", "type"}
        else value
        for name, value in attributes.items()
    }


def _parsed(address: str | None) -> InstanceAddress | None:
    return parse_instance(address) if address else None


class TerraformPlan:
    def __init__(
        self, data: bytes, narrowing: Narrowing | None = None, *, may_be_partial: bool = False
    ) -> None:
        self.narrowing = narrowing or Narrowing()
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
        if plan.errored and not may_be_partial:
            raise StatekitError("the plan ended in an error, so it is incomplete", "Plan again.")
        # A data source that is read late is no change.
        managed = [found for found in plan.resource_changes or () if found.mode == "managed"]
        self.changes = [
            PlannedChange(
                parse_instance(c.address),
                c.change,
                bool(c.deposed),
                _parsed(c.previous_address),
                c.action_reason,
                c.provider_name,
            )
            for c in managed
        ]
        # What the refresh found to differ from the state.
        self.drift = {parse_instance(c.address): c.change for c in plan.resource_drift or ()}
        self.variables = {name: each.get("value") for name, each in (plan.variables or {}).items()}
        self.outputs = plan.output_changes or {}
        self._mentioned = {
            _parsed(name)
            for found in (*managed, *(plan.resource_drift or ()))
            for name in (found.address, found.previous_address)
        }

    @cached_property
    def readings(self) -> list[tuple[str, Reading, Any]]:
        """Each `terraform_remote_state` that was read: its address, arguments and outputs."""
        modules = [((self._plan.prior_state or {}).get("values") or {}).get("root_module") or {}]
        for module in modules:
            modules += module.get("child_modules") or ()
        put_off = {change.address for change in self._put_off_readings()}
        return [
            (found["address"], Reading.of(found["values"]), found["values"].get("outputs"))
            for module in modules
            for found in module.get("resources") or ()
            if (found.get("mode"), found.get("type")) == _REMOTE_STATE
            if found["address"] not in put_off
        ]

    def _put_off_readings(self) -> list[_ResourceChange]:
        changes = self._plan.resource_changes or ()
        return [
            c for c in changes if (c.mode, c.type) == _REMOTE_STATE and c.change.action == "read"
        ]

    def reports(self) -> Iterator[tuple[str, Reading | None]]:
        """What each `reporting` override gave, by its address with no keys. None if unknown."""
        for found in self._put_off_readings():
            report = (found.change.after or {}).get("defaults") or {}
            is_known = report and not any(path[0] == "defaults" for path in found.change.unknown)
            address = parse_instance(found.address).resource.in_configuration
            yield address, Reading.of(report) if is_known else None

    def evaluated(self, name: str, count: int) -> list[list[Evaluated]]:
        """For each expression that the block of that name holds, its value in each module."""
        found: list[list[Evaluated]] = [[] for _ in range(count)]
        for change in self._put_off_readings():
            resource, effect = parse_instance(change.address).resource, change.change
            for number in range(count) if resource.name == name else ():
                place = ("defaults", f"e{number}")
                unknown, sensitive = (
                    {path[2:] for path in marks if path[:2] == place[: len(path)]}
                    for marks in (effect.unknown, marked(effect.after_sensitive))
                )
                value = ((effect.after or {}).get("defaults") or {}).get(place[1])
                found[number].append(Evaluated(resource.module, value, unknown, sensitive))
        return found

    def outputs_to_store(self, state: State) -> tuple[Fields, list[str]]:
        """The root outputs as an apply would store them in that state, and the unknown ones."""
        unknown = sorted(name for name, effect in self.outputs.items() if effect.unknown)
        stored, known = outputs_of(state), {}
        for name, found in sorted(((self._plan.planned_values or {}).get("outputs") or {}).items()):
            value, old = found.get("value"), stored.get(name, {})
            if name not in unknown and value is not None:
                # Before 1.2, a plan gives no types.
                kept = old.get("type") if old.get("value") == value else None
                output = {"value": value, "type": found.get("type") or kept or implied_type(value)}
                known[name] = to_raw(
                    output | ({"sensitive": True} if found.get("sensitive") else {})
                )
        return known, unknown

    def mentions(self, address: InstanceAddress) -> bool:
        """Before 1.1, Terraform took `x` and `x[0]` for each other without saying so."""
        keys = (None, 0) if address.key in (None, 0) else (address.key,)
        return any(address._replace(key=key) in self._mentioned for key in keys)

    @cached_property
    def by_stored_address(self) -> dict[InstanceAddress, PlannedChange]:
        return {change.stored_at: change for change in self.changes if not change.is_deposed}

    @cached_property
    def provider_aliases(self) -> set[str | None]:
        blocks = (self._plan.configuration or {}).get("provider_config") or {}
        return {block.get("alias") for block in blocks.values()}

    def provider_of(self, resource: ResourceAddress) -> tuple[str, str]:
        """The module and the alias of the `provider` block that the code gives it."""
        blocks = (self._plan.configuration or {}).get("provider_config") or {}
        key = self._declared.get(resource.in_configuration, {}).get("provider_config_key")
        block = blocks.get(key) or {}
        is_configured = block.get("expressions") or block.get("alias")
        return block.get("module_address", "") if is_configured else "", block.get("alias", "")

    def declares(self, resource: ResourceAddress) -> bool:
        return self.arguments(resource) is not None

    def changed_paths(self, change: PlannedChange) -> Iterator[Path]:
        """What an update alters, without what the provider merely computes afresh."""
        effect = change.effect
        unknown, configured = effect.unknown, self.arguments(change.address.resource)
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

    def arguments(self, address: ResourceAddress) -> set[str] | None:
        """The names that its block sets. None if the configuration does not declare it."""
        block = self._declared.get(address.in_configuration)
        return None if block is None else set(block.get("expressions") or ())

    @cached_property
    def _declared(self) -> dict[str, dict[str, Any]]:
        modules = [("", (self._plan.configuration or {}).get("root_module", {}))]
        for prefix, module in modules:
            calls = module.get("module_calls", {}).items()
            modules += [(f"{prefix}module.{name}.", c.get("module", {})) for name, c in calls]
        return {
            f"{prefix}{resource.get('address')}": resource
            for prefix, module in modules
            for resource in module.get("resources", ())
        }

"""Judging the plan that Terraform made against a candidate state.

Each change in the plan gives one finding. An error refuses the run, and any other is a change that
is left for Terraform to make.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

from statekit.address.model import InstanceAddress
from statekit.address.paths import format_path, is_covered
from statekit.address.provider import parse_source
from statekit.diff.secrets import Secrets, is_under
from statekit.errors import Diagnostic, Severity, some
from statekit.playbook.edit.draft import EarlierOrigin, EditKind, Origin
from statekit.state.model import State
from statekit.state.objects import main_object, objects_of
from statekit.terraform.plan import Effect, PlannedChange, TerraformPlan
from statekit.verify.case import Case, spellings
from statekit.verify.map_entries import differing_entries
from statekit.verify.mixups import Owners
from statekit.verify.options import Level
from statekit.verify.scrubbing import learn_from
from statekit.verify.updates import Updates

OldPlan = Callable[
    [], TerraformPlan | None
]  # Of the state as it is. None if that cannot be planned.

_VERBS = {"delete": "destroy"}
_CORRECT = "Correct the change or the configuration."
_SEE_THE_PLAN = "To read the plan, add `--verify-out plan.txt`, which also asks for a clean one."
_GONE = "A state cannot bring it back. Restore the others, and let Terraform create this one."
_KNOCK_ON = "The change may follow from replacing the tainted {}. Apply or untaint that first."
# These follow from the code alone, whatever the state holds.
_UNDECLARED = ("delete_because_no_resource_config", "delete_because_wrong_repetition")


def advice_on_allowing(case: Case, what: str = "an update or a creation") -> str:
    way = "a playbook can allow it under `verify:`"
    if not case.is_whole_change:
        way = "allow it with --verify-allow ADDRESS"
    return f"If {what} is expected, {way}."


class Judge:
    def __init__(
        self,
        case: Case,
        plan: TerraformPlan,
        old_plan: OldPlan,
        level: Level,
        *,
        reads_new_outputs: bool,
    ) -> None:
        self.case, self.plan, self.old_plan, self.level = case, plan, old_plan, level
        self.draft, self.footprint = case.draft, case.footprint
        # A new output of another state can touch any address, and so can an upgrade.
        is_total = reads_new_outputs or self.footprint.is_total
        self.wants_no_change = level is Level.ALL or (level is Level.TOUCHED and is_total)
        self.owners, self.updates = Owners(case), Updates(case, plan, old_plan)

    def findings(self) -> Iterator[Diagnostic]:
        for change in self.plan.changes:
            if change.effect.importing is not None:
                yield self._of_import(change)
            if change.moved_from:
                yield self._of_move(change, change.moved_from)
            if change.effect.action not in ("no-op", "read"):
                yield self._of_action(change)
        yield from self._of_providers()

    def _of_providers(self) -> Iterator[Diagnostic]:
        """Terraform goes by the code's provider, and needs the stored one only to destroy."""
        state, seen = self.draft.state, set()
        for change in self.plan.changes:
            address, resource = change.stored_at, change.stored_at.resource
            if resource in seen or not self.footprint.has_new_provider(address):
                continue
            seen.add(resource)
            if not state.get(address) or "/" not in change.provider:
                continue
            given, wanted = state.provider(address), parse_source(change.provider)
            if not given.is_legacy and given.source[1:] != wanted[1:]:
                problem = f"the provider {given.source}, and the code gives it {wanted}"
            elif given.alias and given.alias not in self.plan.provider_aliases:
                problem = f"the provider alias {given.alias}, which the code does not declare"
            else:
                continue
            hint = "Terraform could not destroy it. Correct the step, or change the code first."
            yield _refusal(change, "not-declared", f"{resource} would use {problem}", hint)

    def _is_touched(self, change: PlannedChange) -> bool:
        is_stored = _stored_as(self.draft.state, change.stored_at) is not None
        places = {change.address, change.stored_at}
        return any(self.footprint.has_touched(each, is_stored=is_stored) for each in places)

    def _must_be_empty(self, change: PlannedChange) -> bool:
        return self.wants_no_change or (self.level is Level.TOUCHED and self._is_touched(change))

    def _of_import(self, change: PlannedChange) -> Diagnostic:
        message = f"Terraform would import {change.address}, since an `import` block asks for it"
        identifier = (change.effect.importing or {}).get("id")
        if self._is_touched(change) or identifier in self._ids_given_away:
            hint = "That would undo this run, and two states could own it. Delete the block."
            return _refusal(change, "plan-imports", message, hint)
        if self.wants_no_change:
            return _refusal(change, "plan-imports", message, "Apply the block first, or delete it.")
        return _left(change, message)

    @cached_property
    def _ids_given_away(self) -> set[str]:
        before, changes = self.draft.before, self.case.changes
        names = {change.source for change in changes if change.to_state}
        found = (main_object(before, each).id for a, each in before.instances() if str(a) in names)
        return set(filter(None, found))

    def _of_move(self, change: PlannedChange, source: InstanceAddress) -> Diagnostic:
        if self.footprint.has_filled(source) and self.footprint.has_left(change.address):
            message = f"Terraform would move {source} back to {change.address}"
            hint = "The code wants it there. Look for a `moved` block, or a change of `count`."
            return _refusal(change, "plan-moves", message, hint)
        message = f"Terraform would move {source} to {change.address}"
        if self._must_be_empty(change):
            hint = "Make that move in this run too, or apply the code that asks for it first."
            return _refusal(change, "plan-moves", message, hint)
        return _left(change, message)

    def _of_action(self, change: PlannedChange) -> Diagnostic:
        action, message = change.effect.action, self._described(change)
        stored = _stored_as(self.draft.state, change.stored_at)
        origin = self.draft.origins.get(stored) if stored else None
        if self._is_allowed(change):
            return _left(change, f"{message}, which is allowed", severity="info")
        if change.is_deposed and action == "delete":
            return _left(change, f"{message}, which a failed replacement left behind")
        if action == "replace" and stored and _is_tainted(self.draft.state, stored):
            return self._of_taint(change, stored, message)
        if action == "create" and isinstance(origin, EarlierOrigin):
            message = (
                f"the real object of {change.address} no longer exists, so Terraform would "
                "create it"
            )
            return _refusal(change, "plan-not-clean", message, _GONE)
        if self._must_be_empty(change):
            return _refusal(change, "plan-not-clean", message, self._advice(change))
        if mixup := self._mixup(change):
            hint = f"Two objects may have each other's address. {self._advice(change)}"
            return _refusal(change, "values-change-places", f"{message}, and {mixup}", hint)
        if self._is_touched(change):
            return self._at_a_touched_address(change, message)
        return self._elsewhere(change, message)

    def _of_taint(self, change: PlannedChange, stored: InstanceAddress, message: str) -> Diagnostic:
        origin = self.draft.origin_of(stored)
        if origin and origin.draft.before.get(origin.address):
            was_tainted = _is_tainted(origin.draft.before, origin.address)
        else:
            was_tainted = False
        if was_tainted:
            hint = "The next apply would have done so anyway."
            return _left(change, f"{message}, which is tainted", hint)
        message = f"{message}: this run taints it, and so causes the replacement"
        if EditKind.TAINTED in self.draft.edits.get(stored, EditKind.UPDATED):
            return _left(change, message)
        hint = "To keep the object, use a playbook that also has an `untaint` step."
        return _refusal(change, "plan-not-clean", message, hint)

    def _mixup(self, change: PlannedChange) -> str | None:
        effect, is_moved = change.effect, change.stored_at in self.case.moved
        if not effect.before or not effect.after:
            return None

        def without_the_run() -> Effect | None:
            old = self._in_old_plan(change)
            return old.effect if old else None

        found = self.owners.mixup(effect.before, effect.after, of_a_moved_object=is_moved)
        if found and (old := without_the_run()) and old.after == effect.after:
            return None  # The code itself asks for the other value.
        if found or is_moved:
            return found
        return self.owners.untraceable(effect.before, effect, without_the_run)

    def _at_a_touched_address(self, change: PlannedChange, message: str) -> Diagnostic:
        action = change.effect.action
        if action == "create" and self.footprint.has_only_removed(change.address):
            return _left(change, f"{message}, since the code still declares it")
        if action == "create" and self._has_vanished(change.address):
            return _left(change, f"{message}, since the real object is gone")
        if action == "replace" and self._is_replaced_by_every_plan(change):
            return _left(change, f"{message}, as every plan does")
        if action == "update":
            doubt = self.updates.doubt_about(change)
            if doubt is None:
                return _left(change, f"{message}, which it would have done anyway")
            message = f"{message}, and {doubt}"
        elif action == "delete" and (goal := self.updates.better_address(change)):
            message = f"{message}, and create the same object as {goal}"
        return _refusal(change, "plan-does-harm", message, self._advice(change))

    def _is_replaced_by_every_plan(self, change: PlannedChange) -> bool:
        """As with `timestamp()`: all that forces it is unknown, and nothing else makes it so."""
        address, unknown = change.stored_at, change.effect.unknown
        if address not in self.case.moved or self.footprint.has_edited(address):
            return False
        if self.draft.removed or self._tainted or not self.plan.arguments(address.resource):
            return False
        names = (address.resource.in_configuration, *self.draft.state[address].dependencies)
        types = {name.split(".")[-2] for name in names if "." in name}
        paths = list(self.plan.changed_paths(change))
        is_unknown = bool(paths) and all(is_under(path, unknown) for path in paths)
        return is_unknown and not change.is_triggered and types.isdisjoint(self._created_types)

    @cached_property
    def _created_types(self) -> set[str]:
        return {c.address.resource.type for c in self.plan.changes if c.effect.action == "create"}

    def _has_vanished(self, address: InstanceAddress) -> bool:
        """After an edit, the provider may simply have been given a wrong ID."""
        drift, origin = self.plan.drift.get(address), self.draft.origins.get(address)
        is_as_it_was = isinstance(origin, Origin | None) and not self.footprint.has_edited(address)
        is_retyped = EditKind.RETYPED in self.draft.edits.get(address, EditKind.UPDATED)
        if not drift or drift.action != "delete" or not is_as_it_was or is_retyped:
            return False
        source, was_at = self.draft.origin_of(address) or (self.draft, address)
        # Another provider or state may reach another account, where it was never to be found.
        return source is self.draft and self.draft.before.provider_text(
            was_at
        ) == self.draft.state.provider_text(address)

    def _elsewhere(self, change: PlannedChange, message: str) -> Diagnostic:
        is_destroyed = change.effect.action in ("delete", "replace")
        is_undeclared = change.reason in _UNDECLARED or not self.plan.declares(
            change.address.resource
        )
        if is_destroyed and not is_undeclared:
            old = self._in_old_plan(change)
            if old is None or old.effect.action not in ("delete", "replace"):
                cause = "which it would not do without this run"
                if self.old_plan() is None:
                    cause = "and the old state cannot be planned to see whether this run causes it"
                return _refusal(
                    change, "plan-does-harm", f"{message}, {cause}", self._advice(change)
                )
        return _left(change, f"{message}, which this run did not touch")

    def _in_old_plan(self, change: PlannedChange) -> PlannedChange | None:
        plan, origin = self.old_plan(), self.draft.origin_of(change.stored_at)
        if plan is None or origin is None or origin.draft is not self.draft:
            return None
        return next(filter(None, map(plan.by_stored_address.get, spellings(origin.address))), None)

    def _described(self, change: PlannedChange) -> str:
        action, address = change.effect.action, change.address
        paths = list(self.plan.changed_paths(change)) if action == "update" else []
        what = f"a deposed object of {address}" if change.is_deposed else str(address)
        tops = dict.fromkeys(tuple(p[:1]) for p in change.effect.replace_paths or paths)
        causes = [
            text
            for top in tops
            for text in (action == "replace" and differing_entries(change, top, self._secrets))
            or [format_path(top)]
        ]
        detail = f" ({some(causes)})" if causes else ""
        return f"Terraform would {_VERBS.get(action, action)} {what}{detail}"

    @cached_property
    def _secrets(self) -> Secrets:
        secrets = Secrets.of(self.draft.before, self.draft.state)
        learn_from(self.plan, secrets)
        return secrets

    def _advice(self, change: PlannedChange) -> str:
        may_be_allowed = change.effect.action in ("update", "create")
        advice = f"{_CORRECT} {advice_on_allowing(self.case)}" if may_be_allowed else _CORRECT
        advice += "" if self.level.requires_a_plan else f" {_SEE_THE_PLAN}"
        return f"{advice}\n{_KNOCK_ON.format(some(self._tainted))}" if self._tainted else advice

    @cached_property
    def _tainted(self) -> list[InstanceAddress]:
        state = self.draft.state
        replaced = (c.stored_at for c in self.plan.changes if c.effect.action == "replace")
        stored = filter(None, (_stored_as(state, address) for address in replaced))
        return [address for address in dict.fromkeys(stored) if _is_tainted(state, address)]

    def _is_allowed(self, change: PlannedChange) -> bool:
        action = change.effect.action
        fitting = self.case.allows(change.address, action)
        if not fitting or action not in ("create", "update"):
            return False
        named = [name for allowance in fitting for name in allowance.attributes]
        paths = self.plan.changed_paths(change) if action == "update" else ()
        return any(not allowance.attributes for allowance in fitting) or all(
            any(is_covered(path, name) for name in named) for path in paths
        )


def _refusal(change: PlannedChange, code: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(message, hint, code=code, addresses=(str(change.address),))


def _left(
    change: PlannedChange, message: str, hint: str | None = None, severity: Severity = "warning"
) -> Diagnostic:
    is_destroyed = change.effect.action in ("delete", "replace")
    code = "destruction-left" if is_destroyed else "change-left"
    return Diagnostic(message, hint, None, severity, code, (str(change.address),))


def _stored_as(state: State, address: InstanceAddress) -> InstanceAddress | None:
    return next(filter(state.get, spellings(address)), None)


def _is_tainted(state: State, address: InstanceAddress) -> bool:
    return any(each.tainted and not each.deposed for each in objects_of(state, state[address]))

"""`--accept`: steps that store the planned value of an argument which no real object has."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from statekit.address.model import InstanceAddress
from statekit.address.paths import Path, format_path
from statekit.address.pattern import Pattern
from statekit.diff.secrets import Secrets, named_secret_paths
from statekit.errors import Diagnostic, some
from statekit.playbook.writer import DraftStep, literal_address, literal_text
from statekit.state.convert import implied_type
from statekit.state.model import State
from statekit.state.text import encode
from statekit.terraform.plan import PlannedChange, TerraformPlan, marked
from statekit.verify.scrubbing import learn_from

_ARGUMENTS = ("triggers", "triggers_replace", "keepers")
_TYPES = ("null_", "random_", "time_", "terraform_data")
_REASON = "Takes the planned values, so that nothing is replaced, and no provisioner runs."
# The values to set and the keys to take out, by their paths.
_Edit = tuple[tuple[tuple[str, str], ...], tuple[str, ...]]


class Acceptance:
    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = patterns
        self._edits: dict[InstanceAddress, list[_Edit]] = {}  # The first of each is being tried.

    def _asked(self, plan: TerraformPlan) -> Iterator[PlannedChange]:
        changes = (c for c in plan.changes if c.effect.action in ("replace", "update"))
        return (c for c in changes if any(each.covers(c.address) for each in self.patterns))

    def take(self, plan: TerraformPlan, state: State) -> bool:
        """Whether it has a new edit. That may make the values of other objects known."""
        has_more, secrets = False, _secrets(plan, state) if self.patterns else Secrets()
        for change in self._asked(plan):
            if change.address not in self._edits and not _objection(plan, change, secrets):
                self._edits[change.address] = list(dict.fromkeys(_edits(change)))
                has_more = True
            elif len(self._edits.get(change.address, ())) > 1:
                del self._edits[change.address][0]
                has_more = True
        return has_more

    def refusals(self, plan: TerraformPlan, state: State) -> Iterator[Diagnostic]:
        """With the last plan, which was made after all the edits."""
        secrets, asked = _secrets(plan, state) if self.patterns else Secrets(), [*self._asked(plan)]
        for change in asked:
            self._edits.pop(change.address, None)
            cause = _objection(plan, change, secrets) or "the planned values do not stop its change"
            yield Diagnostic(
                f"cannot accept the change of {change.address}: {cause}",
                "Let Terraform make the change, or keep the old value in the code.",
                code="not-accepted",
            )
        concerned = [*self._edits, *(change.address for change in asked)]
        for pattern in (p for p in self.patterns if not any(map(p.covers, concerned))):
            yield Diagnostic(f"--accept {pattern} matches nothing that would change", "Check it.")

    def steps(self) -> Iterator[DraftStep]:
        alike = defaultdict[_Edit, list[str]](list)
        for address, edits in self._edits.items():
            alike[edits[0]].append(literal_address(address))
        for number, ((values, gone), addresses) in enumerate(alike.items()):
            if values:
                fields = {"address": addresses, "json": dict(values)}
                yield DraftStep("set", fields, [_REASON] * (not number))
            if gone:
                yield DraftStep("unset", {"address": [*addresses], "attributes": list(gone)})


def _secrets(plan: TerraformPlan, state: State) -> Secrets:
    learn_from(plan, secrets := Secrets.of(state))
    return secrets


def _new_values(change: PlannedChange) -> dict[Path, Any]:
    """Of a map that stays one, only the keys that differ."""
    before, after, values = change.effect.before, change.effect.after, dict[Path, Any]()
    for name in (each for each in _ARGUMENTS if before.get(each) != after.get(each)):
        old, new = before.get(name), after.get(name)
        if name != "triggers_replace" and isinstance(old, dict) and isinstance(new, dict):
            values |= {(name, k): v for k, v in new.items() if k not in old or old[k] != v}
        else:
            values[name,] = new
    return values


def _objection(plan: TerraformPlan, change: PlannedChange, secrets: Secrets) -> str | None:
    effect, paths = change.effect, list(plan.changed_paths(change))
    others = sorted({str(path[0]) for path in paths} - set(_ARGUMENTS))
    if not change.address.resource.type.startswith(_TYPES):
        return "only the null, random and time providers and terraform_data are accepted"
    if others:
        return f"it changes {some(others)}, and only {', '.join(_ARGUMENTS)} are accepted"
    if not paths:
        return "none of its arguments changes"
    if any(path[0] in _ARGUMENTS for path in effect.unknown):
        return "a new value is not known until an apply"
    hidden = marked(effect.after_sensitive) | named_secret_paths(effect.after)
    for path, value in _new_values(change).items():
        is_marked = any(each[: len(path)] == path[: len(each)] for each in hidden)
        if (
            is_marked
            or secrets.masked(value, set()) != value
            or secrets.found_in(format_path(path))
        ):
            return "a new value is sensitive, and the playbook would hold it"
    return None


def _edits(change: PlannedChange) -> Iterator[_Edit]:
    """A plan does not give the type of `triggers_replace`, which the state stores with it."""
    before, after = change.effect.before, change.effect.after
    gone = tuple(
        literal_text(format_path((name, key)))
        for name in ("triggers", "keepers")
        if isinstance(before.get(name), dict) and isinstance(after.get(name), dict)
        for key in before[name]
        if key not in after[name]
    )
    for type_of in (implied_type, _as_a_collection):
        values = _new_values(change)
        if (dynamic := values.get(("triggers_replace",))) is not None:
            values["triggers_replace",] = {"value": dynamic, "type": type_of(dynamic)}
        texts = ((format_path(path), encode(value).decode()) for path, value in values.items())
        yield tuple((literal_text(path), literal_text(text)) for path, text in texts), gone


def _as_a_collection(value: Any) -> Any:
    if not value or not isinstance(value, list | dict):
        return implied_type(value)
    first, *rest = map(implied_type, value.values() if isinstance(value, dict) else value)
    kind = ["map" if isinstance(value, dict) else "list", first]
    return kind if all(each == first for each in rest) else implied_type(value)

"""A playbook as read, and as bound to the variables of one state."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from statekit.address.paths import Path as AttributePath
from statekit.address.paths import parse_path
from statekit.address.pattern import Pattern
from statekit.errors import Problems, StatekitError, located
from statekit.playbook.edit.spec import Spec, Step
from statekit.playbook.steps import STEPS
from statekit.playbook.steps.downgrade import Downgrade
from statekit.playbook.steps.imports import Import
from statekit.playbook.steps.move import Move
from statekit.playbook.steps.set_values import SetValues
from statekit.playbook.steps.sync_outputs import SyncOutputs
from statekit.playbook.steps.upgrade import Upgrade

_VARIABLE = re.compile(r"""\bvars\b(?:\.(\w+)|\[["']([^"']+)["']\])?""")


class WrittenStep(Struct, frozen=True):
    kind: str
    fields: dict[str, Any]
    where: str | None = None


class Allowance(Struct, frozen=True):
    """A change in a real plan that the proof lets pass."""

    address: Pattern
    action: str
    attributes: tuple[AttributePath, ...] = ()


class Playbook(Struct, frozen=True):
    """Saved plans hold these as they are, so a field may only be added, and with a default."""

    name: str | None  # The file's name, by which history knows it; None for a one-step command.
    steps: list[WrittenStep]
    defaults: dict[str, Any] = field(default_factory=dict)
    allow: list[dict[str, Any]] = field(default_factory=list)
    path: str | None = None  # As `apply` takes it.
    series: str | None = None  # The name of the folder that holds the file.

    @classmethod
    def of_command(cls, kind: str, fields: Mapping[str, Any]) -> "Playbook":
        given = {name: value for name, value in fields.items() if value is not None}
        return cls(None, [WrittenStep(kind, given)])

    def variables_used(self) -> set[str] | None:
        """None when a template takes `vars` whole, and so may use any."""
        written = [step.fields for step in self.steps] + self.allow
        found = [use for text in _templates(written) for use in _VARIABLE.findall(text)]
        names = {dotted or quoted for dotted, quoted in found}
        return None if "" in names or self.name is None else names

    def bind(self, given: Mapping[str, Any], workspace: str | None = None) -> "BoundPlaybook":
        """The variable `workspace` is the state's own, unless it has been given another value."""
        variables = {**self.defaults, **given}
        if workspace and "workspace" in (self.variables_used() or ()):
            variables.setdefault("workspace", workspace)
        problems = Problems()
        steps: list[tuple[str | None, Step]] = []
        allowances: list[Allowance] = []
        for written in self.steps:
            with problems, located(written.where):
                spec = Spec(written.fields, variables, from_command_line=self.name is None)
                steps.append((written.where, STEPS[written.kind](spec)))
        for entry in self.allow:
            with problems, located(f"{self.name}, verify"):
                pattern = Spec(entry, variables).pattern("address")
                paths = tuple(map(parse_path, entry.get("attributes", ())))
                allowances.append(Allowance(pattern, entry["action"], paths))
        problems.raise_any()
        used = self.variables_used()
        needed = {name: value for name, value in given.items() if used is None or name in used}
        fingerprint = self._without_optional()._fingerprint(variables)
        as_written = self._fingerprint(variables)
        return BoundPlaybook(
            self.name, fingerprint, steps, allowances, as_written, self.path, self.series, needed
        )

    def _without_optional(self) -> "Playbook":
        """So that a user may make a step optional after it has run."""
        fields = ({k: v for k, v in step.fields.items() if k != "optional"} for step in self.steps)
        steps = [replace(step, fields=kept) for step, kept in zip(self.steps, fields, strict=True)]
        return replace(self, steps=steps)

    def _fingerprint(self, variables: Mapping[str, Any]) -> str:
        """Stored in history. Variables that it does not use may come and go."""
        used = self.variables_used()
        content = {
            "steps": [[step.kind, step.fields] for step in self.steps],
            "vars": {k: v for k, v in variables.items() if used is None or k in used},
        }
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class BoundPlaybook(Struct, frozen=True):
    name: str | None
    fingerprint: str
    steps: list[tuple[str | None, Step]]
    allowances: list[Allowance]
    fingerprint_as_written: str  # With `optional`, as releases 0.1 and 0.2 stored it.
    path: str | None = None
    series: str | None = None
    given_variables: Mapping[str, Any] = field(default_factory=dict)  # Those that it uses.

    @property
    def has_secrets(self) -> bool:
        return any(isinstance(s, SetValues | Import) and s.sensitive for _, s in self.steps)

    @property
    def program(self) -> str | None:
        """The one that must read the result, if a step takes the state to it."""
        programs = [
            "terraform" if isinstance(step, Downgrade) else "tofu"
            for _, step in self.steps
            if isinstance(step, Downgrade) or (isinstance(step, Upgrade) and step.to == "tofu")
        ]
        return programs[-1] if programs else None

    @property
    def syncs_outputs(self) -> bool:
        return any(isinstance(step, SyncOutputs) for _, step in self.steps)

    def destinations(self) -> dict[str, bool]:
        """The other states that it moves objects into, and whether each may be created."""
        found: dict[str, bool] = {}
        for where, step in self.steps:
            if isinstance(step, Move) and step.into:
                if re.match(r"\w+://[^/]*@", step.into):
                    raise StatekitError(
                        "`into` holds credentials", "Pass them in the environment.", where
                    )
                found[step.into] = found.get(step.into, False) or step.create
        return found


def _templates(value: Any, is_condition: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _templates(name)
            yield from _templates(inner, name == "where")
    elif isinstance(value, list):
        for inner in value:
            yield from _templates(inner)
    elif is_condition or "{" in str(value):
        yield str(value)

"""Choosing instances: a pattern, narrowed by `exclude` and `where`."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import nlargest

from statekit.address.model import InstanceAddress, format_module
from statekit.address.pattern import Match, Pattern
from statekit.edit.spec import Scope, Spec
from statekit.edit.subject import Subject
from statekit.edit.templates import Template
from statekit.errors import Problems, StatekitError, did_you_mean, some
from statekit.state.model import State


@dataclass(frozen=True, slots=True)
class Filter:
    exclude: list[Pattern]
    where: Template | None
    optional: bool
    in_playbook: bool

    @classmethod
    def of(cls, spec: Spec) -> "Filter":
        where = spec.template("where")
        if where:
            where.check_condition()
        return cls(
            spec.patterns("exclude"), where, spec.flag("optional"), not spec.from_command_line
        )

    def select(self, state: State, pattern: Pattern) -> list[Match]:
        return self.narrow(state, state.select(pattern))

    def narrow(self, state: State, matches: Iterable[Match]) -> list[Match]:
        kept = [m for m in matches if not any(p.covers(m.address) for p in self.exclude)]
        if self.where is None:
            return kept
        problems, chosen = Problems(), []
        for match in kept:
            with problems:
                if self.where.holds_for(Subject.of(state, match)):
                    chosen.append(match)
        problems.raise_any()
        return chosen

    def nothing_matched(self, scope: Scope, pattern: Pattern) -> None:
        """An error, unless the step is optional."""
        if self.optional:
            scope.draft.note(f"skipped: nothing matches {pattern}", scope.where)
            return
        state = scope.draft.state
        expected = " If that can be expected, add `optional: true`." if self.in_playbook else ""
        if state.select(pattern):
            raise StatekitError(
                f"`exclude` and `where` leave nothing of {pattern}", f"Check them.{expected}"
            )
        raise StatekitError(f"nothing matches {pattern}", nearest(state, pattern) + expected)


def nearest(state: State, pattern: Pattern) -> str:
    """Advice for a pattern that matches nothing."""
    if pattern.last_key is not None and (siblings := state.select(pattern.without_last_key())):
        names = (m.address if pattern.resource else format_module(m.module) for m in siblings)
        return f"There are: {some(dict.fromkeys(map(str, names)))}."
    found = [address for address, resource in state.resources.items() if resource.instances]
    if pattern.resource:
        choices = [str(InstanceAddress(address)) for address in found]
    else:
        paths = {a.module[: n + 1] for a in found for n in range(len(a.module))}
        choices = sorted(map(format_module, paths))
    wanted = str(pattern)
    pieces = {wanted[start : start + 3] for start in range(len(wanted))}
    # difflib is too slow for a large state, so it sees only the likely ones.
    likely = nlargest(40, choices, key=lambda choice: sum(piece in choice for piece in pieces))
    elsewhere = [choice for choice in likely if choice.endswith(f".{wanted}")]
    if elsewhere:
        return f"Did you mean {' or '.join(elsewhere[:3])}?"
    return did_you_mean(wanted, likely, 3) or "`statekit list` shows the addresses."

"""Choosing instances: a pattern, narrowed by `exclude` and `where`."""

import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from heapq import nlargest

from msgspec import Struct

from statekit.address.model import InstanceAddress, format_module
from statekit.address.pattern import Match, Pattern
from statekit.errors import Diagnostic, Problems, StatekitError, did_you_mean, some
from statekit.playbook.edit.draft import Draft, ImportRequest, Unproved
from statekit.playbook.edit.outputs import select_outputs
from statekit.playbook.edit.spec import EarlierContent, Scope, Spec
from statekit.playbook.edit.subject import Subject
from statekit.playbook.edit.templates import Template
from statekit.state.model import Instance, State
from statekit.state.objects import Object, objects_of

MOST_ADVISED = 20
_SEE_THE_LIST = "`statekit list` shows the addresses."
MOST_FAILURES = 1_000


class Filter(Struct, frozen=True):
    exclude: list[Pattern]
    where: Template | None
    optional: bool
    in_playbook: bool
    takes_outputs: bool

    @classmethod
    def of(cls, spec: Spec, *, takes_outputs: bool = False) -> "Filter":
        where = spec.template("where")
        if where:
            where.check_condition()
        exclude, optional = spec.patterns("exclude"), spec.flag("optional")
        return cls(exclude, where, optional, not spec.from_command_line, takes_outputs)

    def select(self, state: State, pattern: Pattern) -> list[Match]:
        return self.narrow(state, state.select(pattern))

    def select_outputs(self, state: State, pattern: Pattern) -> list[Match]:
        return self.narrow(state, select_outputs(state, pattern))

    def select_each(
        self,
        scope: Scope,
        patterns: Iterable[Pattern],
        is_applied: Callable[[State, Pattern], bool] = lambda state, pattern: False,
    ) -> list[Match]:
        """Each instance once. Every pattern must match, unless the step was applied to it."""
        state, problems = scope.draft.state, Problems()
        found: dict[InstanceAddress, Match] = {}
        for pattern in patterns:
            with problems:
                matches = self.select(state, pattern)
                if not matches and is_applied(state, pattern):
                    scope.already_applied(f"nothing is left to change in {pattern}")
                elif not matches:
                    self.nothing_matched(scope, pattern)
                found |= {match.address: match for match in matches}
        problems.raise_any()
        return list(found.values())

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

    def source_is_missing(
        self, scope: Scope, source: Pattern, target: Pattern | None, holder: Draft
    ) -> None:
        """For a step that takes what `source` matches to `target` in `holder`. It may have run
        before if the target was there when the playbook began, but only evidence shows that."""

        def is_in(state: State) -> bool:
            with suppress(StatekitError):  # `where` may name what an earlier content lacks.
                return bool(self.select(state, source) or self.select_outputs(state, source))
            return False

        def has_target(state: State) -> bool:
            return bool(target and (state.select(target) or select_outputs(state, target)))

        if has_target(holder.start) and has_target(holder.state):
            advice = _advice(scope.draft, scope.draft.state, source)
            self.found_no_work(scope, f"nothing matches {source}", advice, is_in)
        else:
            self.nothing_matched(scope, source)

    def found_no_work(
        self, scope: Scope, problem: str, advice: str, had_work_in: Callable[[State], bool]
    ) -> None:
        """For a step whose result seems to be there already."""
        if self.optional:
            scope.draft.note(f"skipped: {problem}", scope.where)
        else:
            found = Diagnostic(problem, advice, scope.where, code="no-match")
            scope.draft.unproved.append(Unproved(found, had_work_in))

    def nothing_matched(
        self, scope: Scope, pattern: Pattern, source: EarlierContent | None = None
    ) -> None:
        """An error, unless the step is optional. The step may have looked in another `source`."""
        state, there = (
            (source.state, f" in {source.location}") if source else (scope.draft.state, "")
        )
        if self.optional:
            scope.draft.note(f"skipped: nothing matches {pattern}{there}", scope.where)
            return
        expected = " If that can be expected, add `optional: true`." if self.in_playbook else ""
        if state.select(pattern) or (self.takes_outputs and select_outputs(state, pattern)):
            raise StatekitError(
                f"`exclude` and `where` leave nothing of {pattern}",
                f"Check them.{expected}",
                code="no-match",
            )
        hint = _advice(scope.draft, state, pattern)
        if source:
            hint = (
                "If it was removed, name the serial before the write that removed it, which "
                f"`statekit log {shlex.quote(str(pattern))}` shows. {hint}"
            )
        elif any(map(pattern.covers, scope.draft.requested)):
            hint = "Imports run last, so apply the playbook that imports it first, on its own."
        raise StatekitError(f"nothing matches {pattern}{there}", hint + expected, code="no-match")


def edit_each(
    scope: Scope, matches: Iterable[Match], edit: Callable[[Match], Instance | None]
) -> list[InstanceAddress]:
    """Gives those that changed. `edit` sees the state as the step found it. None is no change."""
    draft, problems, edited = scope.draft, Problems(), {}
    for match in matches:
        if len(problems.found) >= MOST_FAILURES:  # Advice is slow to work out for each.
            text = f"the step stopped after {MOST_FAILURES:,} errors, so there may be more"
            problems.add(text, "Correct those first.")
            break
        with problems:
            refuse_pending_import(draft, match.address)
            if instance := edit(match):
                edited[match.address] = instance
    problems.raise_any()
    for address, instance in edited.items():
        draft.update(address, instance)
    return list(edited)


def refuse_pending_import(draft: Draft, address: InstanceAddress) -> None:
    if isinstance(draft.origins.get(address), ImportRequest):
        raise StatekitError(
            f"{address} is imported at the end of this run, so it cannot be edited yet",
            "Apply the playbook that imports it first, on its own.",
        )


def current_object(state: State, address: InstanceAddress) -> Object:
    found = objects_of(state, state[address])
    if not found or found[0].deposed:
        raise StatekitError(
            f"{address} has no current object",
            "Leave it out with `exclude`. `statekit edit` reaches deposed objects.",
        )
    return found[0]


def _advice(draft: Draft, state: State, pattern: Pattern) -> str:
    """Only for a run's first few misses: each reads the whole state, and there may be thousands."""
    draft.misses += 1
    return nearest(state, pattern) if draft.misses <= MOST_ADVISED else _SEE_THE_LIST


def nearest(state: State, pattern: Pattern) -> str:
    """Advice for a pattern that matches nothing."""
    if select_outputs(state, pattern):
        return "Outputs can only be moved, removed, counted and shown."
    if pattern.names_outputs:
        outputs = [f"output.{name}" for name in state.stored_outputs()]
        return did_you_mean(str(pattern), outputs) or f"The outputs are: {some(outputs) or 'none'}."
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
    return did_you_mean(wanted, likely, 3) or _SEE_THE_LIST

"""`unset`: takes attributes, fields and dependencies out of each matching instance."""

from collections.abc import Iterator

from msgspec import Struct

from statekit.address.paths import Path, expanded, format_path, parse_path, path_order
from statekit.address.pattern import Match, Pattern
from statekit.diff.values import ABSENT
from statekit.errors import Diagnostic, StatekitError, did_you_mean, some
from statekit.playbook.edit.attributes import (
    advice_on_missing,
    refuse_to_break_a_type,
    value_at,
    without_attribute,
)
from statekit.playbook.edit.selection import Filter, current_object, edit_each
from statekit.playbook.edit.spec import Scope, Spec
from statekit.state.entries import with_current, with_fields, without_dependencies
from statekit.state.model import Instance, State
from statekit.state.objects import main_object


class Unset(Struct, frozen=True):
    addresses: list[Pattern]
    filter: Filter
    attributes: list[Path]
    fields: list[str]
    dependencies: list[str]

    @classmethod
    def of(cls, spec: Spec) -> "Unset":
        paths = list(dict.fromkeys(map(parse_path, spec.texts("attributes"))))
        lists = spec.texts("fields"), spec.texts("dependencies")
        return cls(spec.patterns("address"), Filter.of(spec), paths, *lists)

    def run(self, scope: Scope) -> None:
        draft, state = scope.draft, scope.draft.state
        if self.fields and state.format == 3:
            raise StatekitError("`fields` needs format 4", "Put an `upgrade` step first.")
        matches = self.filter.select_each(scope, self.addresses)
        if matches and not self.filter.optional and (absent := [*self._absent(state, matches)]):
            raise StatekitError.of(absent)
        draft.typed_keys |= {s for path in self.attributes for s in path if isinstance(s, str)}
        if not edit_each(scope, matches, lambda match: self._edit(state, match)) and matches:
            scope.already_applied("all that the step takes out is gone")

    def _absent(self, state: State, matches: list[Match]) -> Iterator[Diagnostic]:
        """What only some instances lack is fine. What they all lack may be a typo."""
        addresses = [match.address for match in matches]
        expected = "If that can be expected, add `optional: true`."
        for path in self.attributes:
            objects = (main_object(state, state[a]).attributes for a in addresses)
            held = (value_at(each, place) for each in objects for place in expanded(path, each))
            if all(value is ABSENT for value in held):
                yield Diagnostic(
                    f"there is no attribute {format_path(path)} in {some(addresses, 3)}",
                    f"{advice_on_missing(state, addresses[0], path)} {expected}",
                )
        named = {n for a in addresses for n in (*state[a].dependencies, *state[a].depends_on)}
        for name in (name for name in self.dependencies if name not in named):
            advice = did_you_mean(name, named) or f"There are: {some(sorted(named)) or 'none'}."
            yield Diagnostic(
                f"{name} is no dependency of {some(addresses, 3)}", f"{advice} {expected}"
            )

    def _edit(self, state: State, match: Match) -> Instance | None:
        old = instance = state[match.address]
        if self.attributes or self.fields:
            found = current_object(state, match.address)
            places = {at for path in self.attributes for at in expanded(path, found.attributes)}
            # Last first, so that removing one element of a list does not shift the next to go.
            for path in sorted(places, key=path_order, reverse=True):
                if value_at(found.attributes, path) is not ABSENT:
                    refuse_to_break_a_type(found, match.address, path, ABSENT)
                    instance = without_attribute(state, instance, found, path)
                    found = main_object(state, instance)
            stored = {**found.fields, "private": found.private}
            if fields := {name: None for name in self.fields if stored.get(name)}:
                instance = with_current(state, instance, lambda each: with_fields(each, fields))
        if not {*old.dependencies, *old.depends_on}.isdisjoint(self.dependencies):
            instance = without_dependencies(state, instance, self.dependencies)
        return None if instance is old else instance

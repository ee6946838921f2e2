"""`remove`: forget instances. The real objects stay as they are."""

from dataclasses import dataclass

from statekit.address.model import InstanceAddress, ModulePath
from statekit.address.pattern import Pattern
from statekit.edit.module_moves import is_vacated
from statekit.edit.selection import Filter
from statekit.edit.spec import Scope, Spec
from statekit.errors import Problems


@dataclass(frozen=True, slots=True)
class Remove:
    addresses: list[Pattern]
    filter: Filter

    @classmethod
    def of(cls, spec: Spec) -> "Remove":
        return cls(spec.patterns("address"), Filter.of(spec))

    def run(self, scope: Scope) -> None:
        state = scope.draft.state
        leaving: dict[InstanceAddress, None] = {}
        modules: set[ModulePath] = set()
        problems = Problems()
        for pattern in self.addresses:
            with problems:
                matches = self.filter.select(state, pattern)
                if not matches:
                    self.filter.nothing_matched(scope, pattern)
                leaving |= dict.fromkeys(match.address for match in matches)
                modules |= {match.module for match in matches if not pattern.resource}
        problems.raise_any()
        vacated = {module: None for module in modules if is_vacated(state, module, leaving)}
        scope.draft.remove(list(leaving))
        scope.draft.move_empty_parts(vacated)

"""`remove`: forget instances, deposed objects or outputs. The real objects stay as they are."""

from msgspec import Struct

from statekit.address.model import InstanceAddress, ModulePath
from statekit.address.pattern import Match, Pattern
from statekit.errors import Problems, StatekitError, some
from statekit.playbook.edit.moves import is_vacated
from statekit.playbook.edit.outputs import remove_outputs
from statekit.playbook.edit.selection import Filter
from statekit.playbook.edit.spec import Scope, Spec
from statekit.state.objects import objects_of


class Remove(Struct, frozen=True):
    addresses: list[Pattern]
    filter: Filter
    deposed: str | None  # `all`, or one key.

    @classmethod
    def of(cls, spec: Spec) -> "Remove":
        return cls(
            spec.patterns("address"), Filter.of(spec, takes_outputs=True), spec.text("deposed")
        )

    def run(self, scope: Scope) -> None:
        if self.deposed is None:
            self._remove_whole(scope)
        else:
            self._remove_deposed(scope)

    def _remove_whole(self, scope: Scope) -> None:
        state = scope.draft.state
        outputs: list[Match] = []
        leaving: dict[InstanceAddress, None] = {}
        modules: set[ModulePath] = set()
        problems = Problems()
        for pattern in self.addresses:
            with problems:
                matches = self.filter.select(state, pattern)
                outputs += (named := self.filter.select_outputs(state, pattern))
                if not matches and not named:
                    self.filter.nothing_matched(scope, pattern)
                leaving |= dict.fromkeys(match.address for match in matches)
                modules |= {match.module for match in matches if not pattern.resource}
        problems.raise_any()
        vacated = {module: None for module in modules if is_vacated(state, module, leaving)}
        scope.draft.remove(list(leaving))
        scope.draft.move_empty_parts(vacated)
        remove_outputs(scope.draft, [match.address.resource.name for match in outputs])

    def _remove_deposed(self, scope: Scope) -> None:
        draft, state = scope.draft, scope.draft.state
        matches = self.filter.select_each(scope, self.addresses)
        held = {
            m.address: [o.deposed for o in objects_of(state, state[m.address])] for m in matches
        }
        chosen = {
            address: keys
            for address, found in held.items()
            if (keys := [key for key in found if key and self.deposed in ("all", key)])
        }
        others = [key for found in held.values() for key in found if key]
        if others and not chosen and not self.filter.optional:
            raise StatekitError(
                f"{some(held, 3)} has no deposed object {self.deposed}",
                f"There are: {some(others)}. `all` takes every one.",
            )
        if state.format == 3 and chosen and self.deposed != "all":
            raise StatekitError(
                "format 3 gives deposed objects no keys",
                "Write `deposed: all`, or put an `upgrade` step first.",
            )
        for address, keys in chosen.items():
            if len(keys) == len(held[address]):
                draft.remove([address])
            else:
                draft.remove_deposed(address, keys)
        if matches and not chosen:
            scope.already_applied(f"{some(self.addresses)} has no such deposed object")

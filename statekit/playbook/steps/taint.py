"""`taint` and `untaint`: whether the next apply replaces an instance's current object."""

from msgspec import Struct

from statekit.address.pattern import Match, Pattern
from statekit.errors import StatekitError, some
from statekit.playbook.edit.draft import EditKind
from statekit.playbook.edit.selection import Filter, edit_each
from statekit.playbook.edit.spec import Scope, Spec
from statekit.state.entries import with_current, with_fields
from statekit.state.model import Instance, State
from statekit.state.objects import objects_of
from statekit.state.text import Fields, with_field


class Taint(Struct, frozen=True):
    addresses: list[Pattern]
    filter: Filter
    tainted: bool

    @classmethod
    def of(cls, spec: Spec) -> "Taint":
        return cls(spec.patterns("address"), Filter.of(spec), tainted=True)

    @classmethod
    def undone(cls, spec: Spec) -> "Taint":
        return cls(spec.patterns("address"), Filter.of(spec), tainted=False)

    def run(self, scope: Scope) -> None:
        state = scope.draft.state
        matches = self.filter.select_each(scope, self.addresses)
        able = [match for match in matches if _has_managed_current_object(state, match)]
        if matches and not able:
            raise StatekitError(
                f"{some(match.address for match in matches)} cannot be tainted or untainted",
                "Only the current object of a managed resource can be.",
            )
        edited = edit_each(scope, able, lambda match: self._edit(state, state[match.address]))
        for address in edited if self.tainted else ():
            scope.draft.update(address, state[address], EditKind.TAINTED)
        if edited and self.tainted:
            scope.draft.warn(f"the next apply replaces {some(edited)}", where=scope.where)
        if able and not edited:
            amount = "all" if self.tainted else "nothing"
            scope.already_applied(f"{amount} that {some(self.addresses)} matches is tainted")

    def _edit(self, state: State, instance: Instance) -> Instance | None:
        def mark(fields: Fields) -> Fields:
            if state.format == 3:
                return with_field(fields, "tainted", self.tainted)
            return with_fields(fields, {"status": "tainted" if self.tainted else None})

        is_done = objects_of(state, instance)[0].tainted == self.tainted
        return None if is_done else with_current(state, instance, mark)


def _has_managed_current_object(state: State, match: Match) -> bool:
    found = objects_of(state, state[match.address])
    return match.address.resource.mode == "managed" and any(not each.deposed for each in found)

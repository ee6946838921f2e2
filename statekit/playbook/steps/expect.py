"""`expect`: stop unless so many instances match."""

from msgspec import Struct

from statekit.address.pattern import Pattern
from statekit.errors import StatekitError, plural, some
from statekit.playbook.edit.selection import Filter, nearest
from statekit.playbook.edit.spec import Scope, Spec


class Expect(Struct, frozen=True):
    address: Pattern
    filter: Filter
    count: int | None

    @classmethod
    def of(cls, spec: Spec) -> "Expect":
        return cls(
            spec.pattern("address"), Filter.of(spec, takes_outputs=True), spec.number("count")
        )

    def run(self, scope: Scope) -> None:
        draft = scope.draft
        found = [match.address for match in self.filter.select(draft.state, self.address)]
        found += [match.address for match in self.filter.select_outputs(draft.state, self.address)]
        found += [address for address in draft.requested if self.address.covers(address)]
        as_wanted = bool(found) if self.count is None else len(found) == self.count
        if as_wanted or (self.filter.optional and not found):
            return
        wanted = "at least 1 instance" if self.count is None else plural(self.count, "instance")
        raise StatekitError(
            f"expected {wanted} of {self.address}, and found {len(found):,}",
            f"They are: {some(found)}." if found else nearest(draft.state, self.address),
        )

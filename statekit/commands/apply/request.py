"""What `plan` or `apply` was asked to run, and on which states."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from statekit.errors import StatekitError, did_you_mean, some, warning
from statekit.locate.locator import Locator
from statekit.locate.targets import Target, take_shard
from statekit.playbook.loader import Series
from statekit.playbook.model import BoundPlaybook, Playbook
from statekit.services import Notes
from statekit.store.store import sha256


class Request(Struct, frozen=True):
    playbooks: Sequence[Playbook]
    series: Series | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)  # These win over a fleet's.
    again: bool = False


class BoundRequest:
    """A request with each state's variables filled in, and the destinations of its moves."""

    def __init__(
        self, locator: Locator, request: Request, targets: list[Target], shard: str | None = None
    ) -> None:
        self.request = request
        self.playbooks = _bind(request, targets)  # By the identity of each state that was named.
        self.known = {target.backend.identity: target for target in targets}
        self.destinations: dict[str, Target] = {}  # By the text of `into`.
        links = {
            identity: [
                self._open(locator, into).backend for b in books for into in b.destinations()
            ]
            for identity, books in self.playbooks.items()
        }
        self.targets = take_shard(targets, shard, links)

    def _open(self, locator: Locator, into: str) -> Target:
        if into not in self.destinations:
            backend = locator.open(into)
            self.destinations[into] = self.known.setdefault(backend.identity, Target(backend))
        return self.destinations[into]

    @cached_property
    def batch(self) -> str:
        """The same whenever the command names the same states."""
        return sha256("\n".join(target.backend.identity for target in self.targets).encode())

    def may_create(self, into: str) -> bool:
        books = (book for books in self.playbooks.values() for book in books)
        return any(book.destinations().get(into) for book in books)

    def warnings(self) -> Notes:
        request = self.request
        used = [playbook.variables_used() for playbook in request.playbooks]
        unused = [n for n in request.variables if all(u is not None and n not in u for u in used)]
        if not unused:
            return []
        problem = f"the playbook does not use the variable {some(unused)}"
        hint = "Check its name. A variable for Terraform goes in `--tf-arg=-var=NAME=VALUE`."
        if mistaken := self._defaults_mistaken_for(unused):
            raise StatekitError(
                f"{problem}, and would take its default for {some(mistaken)}",
                f"{hint} If the default is meant, give that variable too.",
                code="unused-variable",
            )
        return [] if request.series else [warning(problem, hint)]

    def _defaults_mistaken_for(self, unused: list[str]) -> list[str]:
        """A misspelt name would leave its variable at the default, with no other sign."""
        given = {name for t in self.targets for name in t.variables} | {*self.request.variables}
        defaulted = {
            name
            for playbook in self.request.playbooks
            for name in playbook.defaults.keys() & (playbook.variables_used() or set()) - given
        }
        lowered = [name.lower() for name in unused]
        return sorted(name for name in defaulted if did_you_mean(name.lower(), lowered))


def _bind(request: Request, targets: list[Target]) -> dict[str, list[BoundPlaybook]]:
    by_variables, bound = {}, {}
    for target in targets:
        variables = {**target.variables, **request.variables}
        workspace = target.backend.workspace
        if (key := repr((variables, workspace))) not in by_variables:
            by_variables[key] = [book.bind(variables, workspace) for book in request.playbooks]
        bound[target.backend.identity] = by_variables[key]
    return bound

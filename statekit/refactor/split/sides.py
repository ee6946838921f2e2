"""Which parts of a root go to the new one, which stay, and which both need."""

import shlex
from collections.abc import Sequence

from statekit.config.module import Module, Part, cannot, dotted, has_objects
from statekit.config.references import Name, Reference, Role
from statekit.errors import some
from statekit.refactor.addresses import is_address
from statekit.refactor.cut import Graph, require_no_trigger
from statekit.refactor.providers import (
    Provider,
    inherited_providers,
    named_providers,
    provider_of,
)

_FOLLOWERS = ("local", "data", "ephemeral")  # These have no object, so both roots may have them.


class Sides:
    def __init__(self, module: Module, names: Sequence[Name]) -> None:
        self.module, self.graph = module, (graph := Graph(module))
        self.chosen = graph.in_order(graph.named[name] for name in names)
        self._names = set(names)
        self.former_addresses: list[str] = []  # A `moved` block may not have been applied yet.
        history = self._history()
        own = [*self.chosen, *history]
        self.moved = graph.in_order([*own, *graph.used_only_by(own, _is_a_follower)])
        self.providers: set[Provider] = set()
        self.carried = self._with_what_they_need(self.moved)
        self.staying = [part for part in graph.parts if part not in set(self.moved)]
        if not self.staying:
            raise cannot("no code would stay in this root", "Move its folder instead.", str(module))
        graph.require_movable(self.carried)
        here = {part.name for part in self.carried}
        gone = {part.name for part in self.moved}
        # What an `include` or a `generate` declares is in both units, and in no file here.
        self.of_new = [
            found
            for part in self.carried
            for found in graph.reads(part)
            if found.name not in here and found.name in graph.named
        ]
        self.of_old = [r for part in self.staying for r in graph.reads(part) if r.name in gone]
        require_no_trigger([*self.of_new, *self.of_old])
        self._require_no_test()
        self._require_one_direction()

    def _history(self) -> list[Part]:
        """`import` and `moved` blocks go with the block that they lead to."""
        names, history = list(self._names), list[Part]()
        blocks = [part for part in self.graph.parts if part.kind in ("import", "moved")]
        for name in names:
            for part in (each for each in blocks if each not in history):
                by_role = {found.role: found for found in self.graph.references[part]}
                goal = by_role.get(Role.TARGET) or by_role.get(Role.MOVED_TO)
                if goal and goal.name == name:
                    history.append(part)
                    if (former := by_role.get(Role.MOVED_FROM)) and former.name not in names:
                        self.former_addresses.append(former.file.between(former.start, former.end))
                        names += [former.name] * (former.name not in self.graph.named)
        return history

    def _with_what_they_need(self, parts: list[Part]) -> list[Part]:
        """Variables, providers, and copies of the values that the old root needs too."""
        carried = set(parts)
        while True:
            self.providers = named_providers(carried) | inherited_providers(self.module, carried)
            blocks = (part for part in self.graph.parts if part.kind == "provider")
            needed = {part for part in blocks if provider_of(part.item) in self.providers}
            needed.update(filter(self._is_copied, self.graph.upstream(carried, lambda _: False)))
            if needed <= carried:
                return self.graph.in_order(carried)
            carried |= needed

    def _is_copied(self, part: Part) -> bool:
        """A data source that reads an object belongs with that object."""
        if part.kind != "data":
            return part.kind in ("variable", *_FOLLOWERS)
        upstream = self.graph.upstream([part], _is_a_follower)
        return not any(each.name and has_objects(each.name) for each in upstream)

    def _require_no_test(self) -> None:
        for name in self._names:
            for found in self.module.references_to(name):
                if found.file in self.module.test_files:
                    raise cannot(
                        f"this test names {dotted(name)}, which would be in another root",
                        "Take that part of the test out first.",
                        found.where,
                    )

    def _require_one_direction(self) -> None:
        of_new, of_old = values_among(self.of_new), values_among(self.of_old)
        if not (of_new and of_old):
            return
        moved = set(self.moved)
        upstream = self.graph.upstream(self.carried, lambda _: True)
        needed = [str(p) for p in self.graph.in_order(upstream) if p not in moved and _is_named(p)]
        readers = [
            str(part)
            for part in self.staying
            if (_is_named(part) or part.kind == "output")
            if moved.intersection(self.graph.upstream([part], lambda _: True))
        ]
        raise cannot(
            f"the two states would read each other: the new one reads {dotted(of_new[0].name)} "
            f"({of_new[0].where}), and the old one {dotted(of_old[0].name)} ({of_old[0].where})",
            f"Take along what these blocks read: {_listed(needed)}\n"
            f"Or take along all that reads them: {_listed(readers)}",
        )


def values_among(references: Sequence[Reference]) -> list[Reference]:
    return [found for found in references if found.role is Role.VALUE and not is_address(found)]


def _is_a_follower(part: Part) -> bool:
    return part.kind in _FOLLOWERS


def _is_named(part: Part) -> bool:
    return part.kind in ("resource", "module")


def _listed(names: list[str]) -> str:
    return shlex.join(names) if len(names) <= 50 else some(names, 50)

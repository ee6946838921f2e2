"""After moves, dependants name the new addresses. Terraform's own `state mv` erases their lists."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from statekit.address.model import InstanceAddress, ModulePath, ResourceAddress
from statekit.playbook.edit.draft import Draft, EditKind
from statekit.state.model import Instance
from statekit.state.text import decode_fields, decode_value, encode, with_field

# `aws_vpc.main.*`, `aws_vpc.main[0]` or `module.net`: the name, then the rest.
_REFERENCE = re.compile(r"((?:data\.)?[^.]+\.[^.\[]+)(.*)", re.DOTALL)


def rename_dependencies(draft: Draft) -> None:
    """Call once, after a playbook's steps."""
    if not draft.recent and not draft.moved_empty_resources:
        return
    renames = _Renames(draft)
    if not renames.renamed:
        return
    edits = [
        (address, edited)
        for address, instance in draft.state.instances()
        if (edited := renames.apply(address, instance)) is not instance
    ]
    for address, edited in edits:
        draft.update(address, edited, EditKind.DEPENDENCIES_RENAMED)


class _Renames:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        moves = {(o.draft, o.address.resource, new.resource) for new, o in draft.recent.items()}
        moves |= {(draft, old, new) for old, new in draft.moved_empty_resources.items()}
        # By the state that they came from, the old name, and the module instance that they left.
        self.absolute: dict[tuple[Draft, str], dict[ModulePath, set[str]]] = defaultdict(dict)
        self.relative: dict[tuple[ModulePath, str], set[ResourceAddress]] = defaultdict(set)
        for source_draft, old, new in moves:
            targets = self.absolute[source_draft, old.in_configuration].setdefault(
                old.module, set()
            )
            targets.add(new.in_configuration)
            for reference in _references_to(old):
                self.relative[reference].add(new)
        self.renamed = {
            name
            for (_, name), by_module in self.absolute.items()
            if any(targets != {name} for targets in by_module.values())
        }
        self.occupied: defaultdict[str, set[ModulePath]] = defaultdict(set)
        self.referable: set[tuple[ModulePath, str]] = set()
        for resource in draft.state.resources if self.renamed else ():
            self.occupied[resource.in_configuration].add(resource.module)
            if self._has_unmoved_instance(resource):
                self.referable.update(_references_to(resource))

    def _has_unmoved_instance(self, resource: ResourceAddress) -> bool:
        keys = self.draft.state.resources[resource].instances
        if not keys:
            return resource not in self.draft.moved_empty_resources.values()
        return any(InstanceAddress(resource, key) not in self.draft.recent for key in keys)

    def apply(self, address: InstanceAddress, instance: Instance) -> Instance:
        source_draft, start = self.draft.recent.get(address, (self.draft, address))
        old_module, here = start.resource.module, address.resource
        if not self.renamed.isdisjoint(instance.dependencies):
            instance = _rewrite(
                instance,
                "dependencies",
                lambda n: self._absolute(n, source_draft, old_module, here),
            )
        if instance.depends_on:
            instance = _rewrite(
                instance, "depends_on", lambda n: self._relative(n, old_module, here.module)
            )
        return instance

    def _absolute(
        self, name: str, source_draft: Draft, module: ModulePath, dependant: ResourceAddress
    ) -> Iterable[str]:
        by_module = self.absolute.get((source_draft, name))
        if not by_module:
            return [name]
        # Inside one module instance, a dependency means the resource in that same instance.
        homes = {module} if module in by_module else self.occupied[name]
        targets = by_module.get(module) or {new for news in by_module.values() for new in news}
        stays = source_draft is self.draft and any(
            (home, _local(name, home)) in self.referable for home in homes
        )
        return sorted((targets | ({name} if stays else set())) - {dependant.in_configuration})

    def _relative(self, reference: str, old: ModulePath, new: ModulePath) -> Iterable[str]:
        found = _REFERENCE.fullmatch(reference)
        if not found or (old, found[1]) in self.referable:
            return [reference]
        names = {
            name
            for target in self.relative.get((old, found[1]), ())
            for module, name in _references_to(target)
            if module == new
        }
        # What lies outside the dependant's module cannot be named from it.
        return sorted(name + found[2] for name in names) or [reference]


def _local(name: str, module: ModulePath) -> str:
    return name.split(".", 2 * len(module))[-1]  # A dependency has no keys, so dots are dots.


def _references_to(resource: ResourceAddress) -> Iterator[tuple[ModulePath, str]]:
    """How each module on the way down names it."""
    yield resource.module, resource.local
    for depth, step in enumerate(resource.module):
        yield resource.module[:depth], f"module.{step.name}"


def _rewrite(instance: Instance, field: str, rename: Callable[[str], Iterable[str]]) -> Instance:
    entries, everything, changed = [], [], False
    for entry in instance.entries:
        fields = decode_fields(entry)
        old: Any = decode_value(fields[field]) if field in fields else None
        new = list(dict.fromkeys(name for each in filter(None, old or ()) for name in rename(each)))
        if old and set(new) != set(old):
            new = sorted(new) if old == sorted(old) else new
            entry, changed = Raw(encode(with_field(fields, field, new or None))), True
        entries.append(entry)
        everything += new
    if not changed:
        return instance
    return replace(instance, entries=tuple(entries), **{field: tuple(everything)})

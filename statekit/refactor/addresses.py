"""The addresses in `moved`, `removed`, `import` and test blocks, which may lead into modules."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from statekit.config.module import CallPath, Module, cannot, dotted
from statekit.config.references import Name, Reference, Role
from statekit.refactor.context import Context
from statekit.refactor.rewrite import Rewrite

_ROLES = (Role.TARGET, Role.MOVED_TO, Role.MOVED_FROM, Role.REMOVED)


class Address(NamedTuple):
    """One that names a block, or something inside a module call."""

    reference: Reference
    start: int  # Of the block's own name.
    last_label: Node
    leads_inside: bool

    def follows_a_move(self, rewrite: Rewrite) -> bool:
        """Whether it must be given the block's new address. `moved` blocks form a chain by
        themselves, and a playbook runs before any of them."""
        role = self.reference.role
        if role in (Role.MOVED_FROM, Role.REMOVED) and not self.leads_inside:
            return False
        return role in (Role.TARGET, Role.REMOVED) or not rewrite.uses_blocks


def is_address(reference: Reference) -> bool:
    return reference.role in _ROLES


def addresses_of(context: Context, module: Module, name: Name) -> Iterator[Address]:
    """In that module, and in all that call it at any depth."""
    return addresses_in(context.paths_to(module, context.modules), name)


def addresses_in(callers: Iterable[tuple[Module, CallPath]], name: Name) -> Iterator[Address]:
    for caller, path in callers:
        wanted = (*(word for call in path for word in ("module", call)), *name)
        for reference in filter(is_address, caller.references_to(wanted[:2] if path else name)):
            labels, size = reference.labels(), len(wanted) - len(reference.name)
            if (*reference.name, *map(reference.file.text, labels[:size])) == wanted:
                start = labels[size - len(name)].start_byte if path else reference.start
                last = labels[size - 1] if path else reference.last_label
                yield Address(reference, start, last, len(labels) > size)


def require_never_left(context: Context, module: Module, name: Name) -> None:
    """Terraform refuses code that declares an address which an object is said to have left."""
    for found in addresses_of(context, module, name):
        if found.reference.role in (Role.MOVED_FROM, Role.REMOVED) and not found.leads_inside:
            raise cannot(
                f"this block says that {dotted(name)} is no longer in use",
                "Choose another name, or delete the block if every state has had it applied.",
                found.reference.where,
            )

"""Outputs of a root that a sensitive value feeds, which must now say so."""

from collections.abc import Iterator

from statekit.config.module import Module, references_in
from statekit.config.references import Reference, Role
from statekit.config.variables import is_declared_sensitive
from statekit.hcl import writing
from statekit.hcl.edits import adding_to
from statekit.hcl.file import Item
from statekit.refactor.upgrade.provider_schemas import ProviderSchemas
from statekit.refactor.upgrade.work import Fix, Work, fix


def sensitive_outputs(work: Work, schemas: ProviderSchemas, module: Module) -> Iterator[Fix]:
    for block in module.blocks("output") if work.roots_of(module) else ():
        value = block.attribute("value")
        if (
            value
            and not block.attribute("sensitive")
            and _Flow(schemas).feeds((module,), [], value)
        ):
            edits = adding_to(block, writing.attributes({"sensitive": "true"}))
            yield fix("a sensitive value feeds this output", block.file, *edits)


class _Flow:
    """Follows a value back through the modules on one path of calls."""

    def __init__(self, schemas: ProviderSchemas) -> None:
        self._schemas, self._seen = schemas, set[tuple[object, ...]]()

    def feeds(self, modules: tuple[Module, ...], calls: list[Item], item: Item | None) -> bool:
        if (
            item is None
            or (key := (item, *calls)) in self._seen
            or "nonsensitive(" in item.file.text(item.node)
        ):
            return False
        self._seen.add(key)
        found = (each for each in references_in(item.file, item.node) if each.role is Role.VALUE)
        return any(self._is_sensitive(modules, calls, each) for each in found)

    def _is_sensitive(
        self, modules: tuple[Module, ...], calls: list[Item], found: Reference
    ) -> bool:
        module, (kind, *_, name) = modules[-1], found.name
        part = module.declaration(found.name)
        attribute = next(map(found.file.text, found.labels()), None)
        if part is None:
            return False
        if kind == "var":
            passed = calls[-1].attribute(name) if calls else None
            return is_declared_sensitive(module, name) or self.feeds(
                modules[:-1], calls[:-1], passed
            )
        if kind == "local":
            return self.feeds(modules, calls, part.item)
        if kind == "module":
            child = module.child(name)
            outputs = (
                [b for b in child.blocks("output") if attribute in (None, *b.labels)]
                if child
                else []
            )
            return child is not None and any(
                block.literal("sensitive") in (True, "true")
                or self.feeds((*modules, child), [*calls, part.item], block.attribute("value"))
                for block in outputs
            )
        schema = self._schemas.of(module, part.item)
        described = schema.attributes.get(attribute or "") if schema else None
        configured = (item for item in part.item.items if item.name == attribute)
        return bool(described and described.sensitive) or any(
            self.feeds(modules, calls, each) for each in configured
        )

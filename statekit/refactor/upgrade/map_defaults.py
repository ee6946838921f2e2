"""A root's map variables, whose values 0.11 merged with their defaults."""

from collections.abc import Iterator

from statekit.config.module import Module
from statekit.hcl.edits import adding_to
from statekit.refactor.upgrade.work import Fix, Work, fix


def merged_defaults(work: Work, module: Module) -> Iterator[Fix]:
    for given in work.given_values(module):
        part = module.declaration(("var", given.name))
        default = part.item.attribute("default") if part else None
        if default and given.value.type == "object":
            own = {item.name for item in given.items}
            missing = [item.file.text(item.node) for item in default.items if item.name not in own]
            if missing:
                reason = f"this value is no longer merged with the default of var.{given.name}"
                yield fix(reason, given.file, *adding_to(given, "\n".join(missing)))

"""Variables whose names Terraform now keeps for itself."""

from collections.abc import Iterator

from statekit.config.module import Module
from statekit.errors import note
from statekit.hcl.edits import Edit
from statekit.hcl.writing import quoted
from statekit.refactor.rename.variables import RESERVED
from statekit.refactor.upgrade.work import Fix, Work, fix

_NEVER_PASSED = ("source", "version", "providers")  # A call's own, in 0.11 too.
_ONLY_ADVISED_AGAINST = ("provisioner", "connection")


def reserved_variables(work: Work, module: Module) -> Iterator[Fix]:
    for old in (name for name in RESERVED if name not in _ONLY_ADVISED_AGAINST):
        if not (parts := module.declarations(("var", old))):
            continue
        new = f"{old}_value"
        reason = f"a variable cannot be named {old}, and becomes {new}"
        if existing := module.declaration(("var", new)):
            work.refuse_item(f"{reason}, which exists", "Rename one of them.", existing.item)
        for item in (part.item for part in parts):
            yield fix(reason, item.file, Edit.replacing(item.label_nodes[0], quoted(new)))
        for found in module.references_to(("var", old)):
            yield fix(reason, found.file, Edit.replacing(found.last_label, new))
        passed = (
            call.attribute(old) for _, call in work.calls_of(module) if old not in _NEVER_PASSED
        )
        for item in (
            *filter(None, passed),
            *(i for i in work.given_values(module) if i.name == old),
        ):
            yield fix(reason, item.file, Edit.replacing(item.name_node, new))
        if work.roots_of(module):
            text = f"if a pipeline sets TF_VAR_{old} or passes `-var {old}`, it must now use {new}"
            work.findings.append(note(text))

"""The outputs of a `terraform_remote_state`, which are now under `.outputs`."""

from collections.abc import Iterator

from statekit.config.module import Module
from statekit.config.references import Role
from statekit.hcl.edits import Edit
from statekit.refactor.upgrade.work import Fix, Work, fix

_OWN = ("outputs", "backend", "config", "defaults", "workspace", "count")


def remote_state_outputs(work: Work, module: Module) -> Iterator[Fix]:
    for part in module.parts("terraform_remote_state"):
        if part.name and part.name[:2] == ("data", "terraform_remote_state"):
            if old := part.item.attribute("environment"):
                yield fix(
                    "`environment` is now `workspace`",
                    old.file,
                    Edit.replacing(old.name_node, "workspace"),
                )
            for found in (
                each for each in module.references_to(part.name) if each.role is Role.VALUE
            ):
                first = next((step for step in found.steps if step.kind == "attribute"), None)
                if first and first.inner and found.file.text(first.inner) not in _OWN:
                    edit = Edit.inserting(first.start, ".outputs")
                    yield fix("an output of another state is under `.outputs`", found.file, edit)

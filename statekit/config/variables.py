"""Where a root module's variables get their values, and which of them are secret."""

import os
from collections.abc import Iterable
from pathlib import Path

from statekit.config.files import configuration_files
from statekit.config.module import Module

_SUFFIXES = (".tfvars", ".tfvars.json")


def is_variables_file(path: Path) -> bool:
    return path.name.endswith(_SUFFIXES)


def variables_files(folder: Path, named: Iterable[Path] = ()) -> list[Path]:
    """Those of the folder, those of its subfolders that have no code of their own, such as
    env/prod.tfvars, and those that were named."""
    found = {Path(os.path.normpath(folder / path)) for path in named}
    for name, children, files in os.walk(folder):
        here = Path(name)
        if here != folder and (configuration_files(here) or "terragrunt.hcl" in files):
            children.clear()
            continue
        children[:] = [child for child in children if child[0] != "."]
        found.update(here / file for file in files if is_variables_file(Path(file)))
    return sorted(path for path in found if path.is_file())


def is_declared_sensitive(module: Module, variable: str) -> bool:
    blocks = (part.item for part in module.declarations(("var", variable)))
    marks = (block.literal(flag) for block in blocks for flag in ("sensitive", "ephemeral"))
    return any(mark not in (None, False) for mark in marks)

"""The folders of a tree that may hold a state."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from statekit.errors import Diagnostic, StatekitError, warning
from statekit.files import read_text
from statekit.terraform import terragrunt
from statekit.terraform.workdir import Workdir, configuration_files

_NEVER = ("terraform.tfstate.d", "node_modules")


def walk(root: Path, store: Path, notes: list[Diagnostic]) -> Iterator[Path]:
    """One that cannot be read is among them, so that it is reported."""
    unreadable: list[OSError] = []
    for name, children, files in os.walk(root, onerror=unreadable.append):
        folder = Path(name)
        if terragrunt.DOWNLOAD_MARK in files:
            children.clear()
            continue
        skipped = (store, Workdir(folder).data_dir.absolute())
        children[:] = sorted(
            child
            for child in children
            if child not in _NEVER and (child == terragrunt.STACK_FOLDER or child[0] != ".")
            if (folder / child).absolute() not in skipped
        )
        for link in (folder / child for child in children if os.path.islink(folder / child)):
            if not link.resolve().is_relative_to(root.resolve()):
                text = "this link leads out of the tree, and was not followed"
                notes.append(warning(text, "Name it too, if it holds states.", str(link)))
        yield folder
    yield from (Path(error.filename) for error in unreadable)


def is_included_parent(folder: Path, units: list[Path]) -> bool:
    """A terragrunt.hcl above other units is only their settings, unless it has code to run."""
    if folder not in units or not any(folder in unit.parents for unit in units):
        return False
    with suppress(StatekitError):
        file = terragrunt.written_blocks(folder)
        has_source = any("source" in block.attributes for block in file.find("terraform"))
        # A source may be shared too. Only a file that is included has a use for this function.
        text = read_text(terragrunt.unit_file(folder) or folder, "unit's file")
        has_source = has_source and "path_relative_to_include" not in text
        return not (has_source or any(file.find("include")) or configuration_files(folder))
    return False

"""The folders of a tree that may hold a state."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from statekit.config.files import configuration_files
from statekit.errors import StatekitError
from statekit.files import read_text
from statekit.terraform import terragrunt
from statekit.terraform.workdir import Workdir

_NEVER = ("terraform.tfstate.d", "node_modules")


def walk(root: Path, store: Path) -> Iterator[Path]:
    """Folders that cannot be read, and links out of the tree, are among them to be reported."""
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
        yield folder
        yield from (folder / child for child in children if leads_out(folder / child, root))
    yield from (Path(error.filename) for error in unreadable)


def leads_out(folder: Path, root: Path) -> bool:
    return os.path.islink(folder) and not folder.resolve().is_relative_to(root.resolve())


def state_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.tfstate"), *folder.glob("terraform.tfstate.d/*/*.tfstate")])


def may_hold_states(root: Path, store: Path) -> bool:
    """Whether it has more than modules. No program is run, and no backend is asked."""
    with suppress(StatekitError):
        return any(
            terragrunt.is_unit(folder)
            or (folder / terragrunt.STACK_FILE).is_file()
            or state_files(folder)
            or Workdir(folder).pointer()
            or Workdir(folder).blocks()
            for folder in walk(root, store)
        )
    return True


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

"""The backend block of a folder's code."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from statekit.config.files import configuration_files, files_read, mentions
from statekit.files import read_text
from statekit.hcl.blocks import read_file

_NAMES_A_BACKEND = re.compile(r'^\s*(backend\s+"?\w+"?|cloud)\s*\{', re.MULTILINE)


class BackendBlock(NamedTuple):
    type: str
    settings: dict[str, Any]  # An expression stands as `COMPUTED`.


def backend_blocks(folder: Path) -> dict[str, BackendBlock]:
    """The backend as `terraform` and as `tofu` read it, for each that finds one."""
    found = {path: _backend_in(path) for path in configuration_files(folder)}
    return {
        program: block
        for program in ("terraform", "tofu")
        for path in files_read(folder, by_tofu=program == "tofu")
        if (block := found[path])
    }


def _backend_in(path: Path) -> BackendBlock | None:
    if not mentions(path, b"backend", b"cloud", b"state_store"):
        return None
    file = read_file(path)
    for settings in file.find("terraform"):
        for block in settings.find("backend", "cloud", "state_store"):
            kind = block.labels[0] if block.type == "backend" and block.labels else block.type
            inner = {found.type: found.attributes for found in block.find("workspaces")}
            attributes = block.require_sound().attributes | inner
            return BackendBlock(kind, {k: v for k, v in attributes.items() if k != "//"})
    if _NAMES_A_BACKEND.search(read_text(path, "configuration file", 100)):
        file.require_sound()  # A syntax error must not hide a backend.
    return None

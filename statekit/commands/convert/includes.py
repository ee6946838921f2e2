"""Which old Terragrunt files are parents that others include, and what each file is named now."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from statekit.commands.convert.files import refusal
from statekit.commands.convert.tfvars import Tfvars
from statekit.config.files import configuration_files
from statekit.hcl.syntax import value_of
from statekit.terraform.terragrunt import UNIT_FILE

OLD_FILE = "terraform.tfvars"
# A parent named terragrunt.hcl would be taken for a unit by `terragrunt run --all`.
ROOT_FILE = "root.hcl"
_OWN_FOLDER = r"(?:\$\{\s*get_tfvars_dir\(\s*\)\s*\}/)?"
_WRITTEN_OUT = re.compile(rf'"{_OWN_FOLDER}([^$"]+)"')
_SEARCHED = re.compile(r'find_in_parent_folders\(\s*(?:"([^$"]+)"[^()]*)?\)\s*\}"$')
_NAMED = re.compile(r'([^/"}]+\.tfvars)"$')


def parent_name(old: str) -> str:
    return ROOT_FILE if old == OLD_FILE else f"{old.removesuffix('.tfvars')}.hcl"


class Includes:
    """The old files that have a `terragrunt` block, by their absolute paths."""

    def __init__(self, files: Collection[Tfvars]) -> None:
        self._files = {_absolute(file.path): file for file in files}
        self._included = {found for file in files for found in _included_by(file, self._files)}

    def new_names(self, file: Tfvars) -> list[str]:
        """A parent that has code of its own becomes two files, since it is a unit as well."""
        has_code = bool(configuration_files(file.path.parent))
        if file.path.name != OLD_FILE:
            return [parent_name(file.path.name)]
        if _absolute(file.path) in self._included:
            return [ROOT_FILE, UNIT_FILE] if has_code else [ROOT_FILE]
        # One with nothing to run is a parent, though its units may lie outside this conversion.
        is_unit = has_code or file.setting("include") or file.setting("terraform", "source")
        return [UNIT_FILE if is_unit else ROOT_FILE]

    def require_same_parent(self, file: Tfvars) -> None:
        """Under its new name, the parent must still be the file that this one finds."""
        if (path := file.setting("include", "path")) is None:
            return
        text = file.text(value_of(path))
        if not (_SEARCHED.search(text) or _WRITTEN_OUT.fullmatch(text)):
            if not (named := _NAMED.search(text)) or named[1] == OLD_FILE:
                raise refusal(
                    "statekit cannot tell which file this includes",
                    "Write the path out, or use find_in_parent_folders, and convert again.",
                    file.where(path),
                )
            return
        for parent in _included_by(file, self._files) if _SEARCHED.search(text) else ():
            name = parent_name(parent.name)
            for folder in _absolute(file.path).parent.parents:
                if folder == parent.parent:
                    break
                if (folder / name).exists() or self._will_write(folder, name):
                    raise refusal(
                        f"this would find {os.path.relpath(folder / name)} before its own parent",
                        "Give that file, or the .tfvars file that it comes from, another name.",
                        file.where(path),
                    )

    def _will_write(self, folder: Path, name: str) -> bool:
        olds = (OLD_FILE, f"{name.removesuffix('.hcl')}.tfvars")
        files = (self._files.get(folder / old) for old in olds)
        return any(file and name in self.new_names(file) for file in files)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _included_by(file: Tfvars, files: Mapping[Path, Tfvars]) -> Iterator[Path]:
    """Its parent, if that is one of the files."""
    path, folder = file.setting("include", "path"), _absolute(file.path).parent
    text = file.text(value_of(path)) if path else ""
    candidates = []
    if searched := _SEARCHED.search(text):
        candidates = [above / (searched[1] or OLD_FILE) for above in folder.parents]
    elif written := _WRITTEN_OUT.fullmatch(text):
        candidates = [folder / written[1]]
    yield from [found for found in map(_absolute, candidates) if found in files][:1]

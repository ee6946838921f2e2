"""New code laid over a linked copy of the user's files, which stay as they are."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from statekit.config.declarations import Configuration
from statekit.config.files import is_local_source
from statekit.terraform.linked_tree import is_private, link_tree, make_writable
from statekit.terraform.workdir import MANIFEST, Workdir

_INSTALLED = ".terraform/modules/"


class Overlay(Struct, frozen=True):
    home: Path  # The user's own root, which has the providers and modules that `init` installed.
    files: Mapping[Path, bytes | None]  # By real path. None deletes one.
    # The local modules, as their calls spell them. Terraform would follow a link to one, and so
    # find the user's own files for any module that it calls in turn.
    modules: Sequence[Path]

    def build(self, root: Path, planned: Path) -> None:
        """`planned` is the folder in which the binary will run, and so will write."""
        link_tree(Workdir(self.home), root)
        for entry in _own_folder(planned, root).iterdir():
            if entry.is_symlink() and is_private(entry.name):
                entry.unlink()
        _lay_over(root, self.files, self.modules)

    def adopt_modules(self, copy: Path) -> None:
        """A call that was renamed or moved gets the module that is installed for its old self, so
        that nothing is downloaded and its version stays."""
        home = Workdir(self.home)
        if not (records := {record["Key"]: record for record in home.installed_modules()}):
            return
        old, new = (dict(_calls(folder)) for folder in (self.home, copy))
        adopted = {"": records[""]}
        (copy / _INSTALLED).mkdir(parents=True, exist_ok=True)
        for key, source in new.items():
            if is_local_source(source):
                adopted[key] = _local_record(key, source, adopted[key.rpartition(".")[0]]["Dir"])
                continue
            alike = (each for each in old if old[each] == source and each in records)
            call = key.rpartition(".")[2]
            ranked = sorted(alike, key=lambda k: (k != key, k in new, not k.endswith(call)))
            for before in ranked[:1]:
                for name in (k for k in records if f"{k}.".startswith(f"{before}.")):
                    after = key + name.removeprefix(before)
                    folder = records[name]["Dir"].replace(_INSTALLED + before, _INSTALLED + key, 1)
                    adopted[after] = records[name] | {"Key": after, "Dir": folder}
                    (copy / _INSTALLED / after).unlink(missing_ok=True)
                    if (installed := home.data_dir / "modules" / name).is_dir():
                        (copy / _INSTALLED / after).symlink_to(installed)
        (copy / ".terraform" / MANIFEST).write_text(json.dumps({"Modules": [*adopted.values()]}))


def stage(root: Path, files: Mapping[Path, bytes | None], folders: Iterable[Path]) -> None:
    """The whole file system as links, with those files. It stands for the user's folders as they
    will be, and so nothing may run in it that would not run in those."""
    root.mkdir()
    for entry in Path(root.anchor).iterdir():
        (root / entry.name).symlink_to(entry)
    _lay_over(root, files, folders)


def _lay_over(root: Path, files: Mapping[Path, bytes | None], folders: Iterable[Path]) -> None:
    for folder in folders:
        _own_folder(folder, root)
    for path, data in files.items():
        copy = _own_folder(path.parent, root) / path.name
        copy.unlink(missing_ok=True)
        if data is not None:
            copy.write_bytes(data)


def in_tree(path: Path, root: Path) -> Path:
    return root / path.relative_to(path.anchor)


def _own_folder(folder: Path, root: Path) -> Path:
    """Its copy, as a real folder. A link of the user's on the way to it leads into the copy."""
    if folder == folder.parent:
        return root
    parent = _own_folder(folder.parent, root)
    copy = parent / folder.name
    if folder.is_symlink():
        target = _own_folder(folder.resolve(), root)
        copy.unlink(missing_ok=True)
        copy.symlink_to(target)
        return target
    make_writable(copy, root)
    copy.mkdir(exist_ok=True)
    return copy


def _calls(folder: Path) -> Iterator[tuple[str, str]]:
    for names, module in Configuration(folder, {}).modules.items():
        yield from ((".".join((*names, name)), source) for name, source in module.calls.items())


def _local_record(key: str, source: str, caller: str) -> dict[str, str]:
    """Without it, `init` would install afresh all that the module calls."""
    tidy = os.path.normpath(source)
    tidy = tidy if tidy.startswith("../") else f"./{tidy}"
    return {"Key": key, "Source": tidy, "Dir": os.path.normpath(os.path.join(caller, source))}

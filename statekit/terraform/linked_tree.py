"""A copy of a Terraform folder that is made of links, and has none of its states."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from statekit.backends.local import state_file, workspaces_folder
from statekit.config.files import LOCK_FILE
from statekit.hcl.values import without_computed
from statekit.terraform.workdir import Workdir


def link_tree(workdir: Workdir, root: Path) -> Path:
    """The ancestors are recreated too, so that `../` in a module source leads where it did."""
    folder, states = workdir.path, set()
    for settings in [{}, *(b.settings for b in workdir.blocks().values() if b.type == "local")]:
        literal = without_computed(settings)
        states |= {state_file(literal, "default", folder), workspaces_folder(literal, folder)}
    chain = {folder, *folder.parents}
    copy = root / folder.relative_to(folder.anchor)
    copy.mkdir(parents=True)
    for parent in chain:
        with suppress(PermissionError):
            for entry in set(parent.iterdir()) - chain - states:
                if parent != folder or not is_private(entry.name):
                    (root / entry.relative_to(entry.anchor)).symlink_to(entry)
    if (folder / LOCK_FILE).is_file():
        shutil.copyfile(folder / LOCK_FILE, copy / LOCK_FILE)
    if workdir.installed_modules():
        (modules := copy / ".terraform/modules").mkdir(parents=True)
        for entry in (workdir.data_dir / "modules").iterdir():
            if entry.is_dir():
                (modules / entry.name).symlink_to(entry)
            else:
                shutil.copyfile(entry, modules / entry.name)
    return copy


def keep_module_paths(copy: Path) -> None:
    """`init` follows the links to a local module, which would change its `path.module`."""
    file = copy / ".terraform/modules/modules.json"
    if not file.is_file():
        return
    manifest = json.loads(file.read_bytes())
    records = {record["Key"]: record for record in manifest.get("Modules") or ()}
    for key, record in sorted(records.items()):
        if os.path.isabs(record["Dir"]) and record["Source"].startswith(("./", "../")):
            caller = records[key.rpartition(".")[0]]["Dir"]
            path = os.path.normpath(os.path.join(caller, record["Source"]))
            if (copy / path).resolve() == Path(record["Dir"]).resolve():
                record["Dir"] = path
    file.write_text(json.dumps(manifest))


def is_private(name: str) -> bool:
    """With a state linked in, `init` would offer to migrate the user's real file."""
    is_state = ".tfstate" in name and not name.endswith((".tf", ".tofu", ".json"))
    return is_state or name in (".terraform", LOCK_FILE, "crash.log")


def make_writable(folder: Path, root: Path) -> bool:
    """Turns each link on the way to it into a folder of links, so that a file put there is not put
    in the user's folder. False if it is not beneath the root."""
    if not folder.is_relative_to(root):
        return False
    for path in (path for path in reversed((folder, *folder.parents)) if root in path.parents):
        if path.is_symlink():
            real = path.resolve()
            path.unlink()
            path.mkdir()
            for entry in real.iterdir():
                (path / entry.name).symlink_to(entry)
    return True

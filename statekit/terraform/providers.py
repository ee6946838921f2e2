"""The providers that `init` installed in a folder, offered to a scratch copy of it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from statekit.address.provider import PUBLIC_REGISTRIES
from statekit.config.files import LOCK_FILE
from statekit.errors import StatekitError
from statekit.hcl.blocks import read_file
from statekit.terraform.workdir import Workdir

RUNNING_PROVIDERS = "TF_REATTACH_PROVIDERS"
_LOCKED = re.compile(r"\w[^/]*(/\w[^/]*){3}")  # Host, namespace, type and version, and no `..`.


def plugin_dirs(workdir: Workdir) -> list[Path]:
    """Where each generation of Terraform keeps, or was told to find, a folder's providers."""
    data_dir = workdir.data_dir
    found = [data_dir / "providers", data_dir / "plugins", *data_dir.glob("plugins/*_*")]
    if (recorded := data_dir / "plugin_path").is_file():
        try:
            found += [workdir.path / path for path in json.loads(recorded.read_bytes())]
        except (ValueError, TypeError):
            raise StatekitError("the file is damaged", "Run init again.", str(recorded)) from None
    return [path for path in found if path.is_dir()]


def under_the_other_registry(workdir: Workdir, into: Path) -> list[Path]:
    """OpenTofu looks for Terraform's providers under its own registry's name, and the reverse."""
    installed = workdir.data_dir / "providers"
    for host, other in zip(PUBLIC_REGISTRIES, reversed(PUBLIC_REGISTRIES), strict=True):
        for platform in (installed / host).glob("*/*/*/*/"):
            package = platform.relative_to(installed / host)
            if not any((folder / other / package).exists() for folder in (installed, into)):
                _link_package(platform, into / other / package)
    return [into] if into.exists() else []


def locked_and_installed(workdir: Workdir, copy: Path) -> dict[str, Path]:
    """For each provider of the copy's lock file, the folder in which the user has that version."""
    lock_file, installed = copy / LOCK_FILE, workdir.data_dir / "providers"
    found = {}
    for block in read_file(lock_file).find("provider") if lock_file.is_file() else ():
        source, version = "".join(block.labels), str(block.attributes.get("version"))
        folder = installed / source / version
        if _LOCKED.fullmatch(f"{source}/{version}") and any(folder.glob("*/")):
            found[source] = folder
    return found


def lend(versions: Mapping[str, Path], copy: Path) -> dict[str, str]:
    """Links those providers into the copy, and gives the variable that makes `init` pass them by.

    `init` would hash each one four or five times. It leaves alone a provider that is said to be
    running already, and starts none itself. The plan still holds each to the lock file's hashes.
    """
    for source, version in versions.items():
        if not (into := copy / ".terraform/providers" / source / version.name).exists():
            for platform in version.glob("*/"):
                _link_package(platform, into / platform.name)
    nowhere = {"Protocol": "grpc", "Test": True, "Addr": {"Network": "unix", "String": os.devnull}}
    return {RUNNING_PROVIDERS: json.dumps(dict.fromkeys(versions, nowhere))}


def _link_package(package: Path, folder: Path) -> None:
    """File by file, since a link to a folder is neither followed by OpenTofu nor hashed."""
    folder.mkdir(parents=True)
    for entry in package.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            _link_package(entry, folder / entry.name)
        else:
            (folder / entry.name).symlink_to(entry.resolve())

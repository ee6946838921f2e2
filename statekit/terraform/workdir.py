"""A Terraform working folder: its files, its backend block, its pointer and its workspace."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from statekit.address.provider import TOFU_REGISTRY
from statekit.errors import StatekitError
from statekit.files import read_bytes, read_text
from statekit.terraform import hcl
from statekit.terraform.binary import is_tofu

LOCK_FILE = ".terraform.lock.hcl"
RUN_INIT = "Run `terraform init` there, or name the state's own location."
_PROVIDER_FOLDERS = ("providers", "plugins", "plugin_path")
_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_TOFU_SUFFIX = re.compile(r"\.tofu(?=(\.json)?$)")
_NAMES_A_BACKEND = re.compile(r'^\s*(backend\s+"?\w+"?|cloud)\s*\{', re.MULTILINE)


class BackendBlock(NamedTuple):
    type: str
    settings: dict[str, Any]  # An expression stands as `hcl.COMPUTED`.


class Pointer(NamedTuple):
    """What `init` recorded of the backend."""

    type: str
    settings: dict[str, Any]
    block_hash: int | None = None


def is_override(path: Path) -> bool:
    return bool(re.search(r"(^|_)override\.(tf|tofu)(\.json)?$", path.name))


def is_configuration_file(path: Path) -> bool:
    return path.name.endswith(_SUFFIXES) and path.name[0] not in ".#" and path.is_file()


def configuration_files(folder: Path) -> list[Path]:
    """Both Terraform's and OpenTofu's, in the order in which they are read: overrides last."""
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise StatekitError(
            f"cannot read the folder: {error.strerror}", "Check it.", str(folder)
        ) from error
    paths = filter(is_configuration_file, (folder / name for name in sorted(names)))
    return sorted(paths, key=is_override)


def files_read_by(program: str, folder: Path) -> list[Path]:
    """Terraform skips a .tofu file, and OpenTofu the .tf file of the same name."""
    paths = configuration_files(folder)
    skipped = [path for path in paths if _TOFU_SUFFIX.search(path.name)]
    if is_tofu(program):
        skipped = [path.with_name(_TOFU_SUFFIX.sub(".tf", path.name)) for path in skipped]
    return [path for path in paths if path not in skipped]


class Workdir(Struct, frozen=True):
    path: Path
    environment: Mapping[str, str] = field(default_factory=dict)  # What Terragrunt adds.

    def variable(self, name: str) -> str:
        return self.environment.get(name, os.environ.get(name, ""))

    @property
    def data_dir(self) -> Path:
        return self.path / (self.variable("TF_DATA_DIR") or ".terraform")

    @property
    def has_selection(self) -> bool:
        return (self.data_dir / "environment").is_file()

    def workspace(self) -> str:
        file = self.data_dir / "environment"
        chosen = read_text(file, "workspace file").strip() if self.has_selection else ""
        return self.variable("TF_WORKSPACE") or chosen or "default"

    def blocks(self) -> dict[str, BackendBlock]:
        """The backend as `terraform` and as `tofu` read it, for each that finds one."""
        found = {path: _backend_in(path) for path in configuration_files(self.path)}
        return {
            program: block
            for program in ("terraform", "tofu")
            for path in files_read_by(program, self.path)
            if (block := found[path])
        }

    def encrypts_state(self) -> bool:
        files = (path for path in configuration_files(self.path) if mentions(path, b"encryption"))
        settings = (block for path in files for block in hcl.read_file(path).find("terraform"))
        return bool(self.variable("TF_ENCRYPTION")) or any(
            any(block.find("encryption")) for block in settings
        )

    @property
    def has_providers(self) -> bool:
        """Whether `init` has installed any, or was told where they are."""
        return any((self.data_dir / name).exists() for name in _PROVIDER_FOLDERS)

    def usual_programs(self) -> tuple[str, ...]:
        """The programs that can run it, the likeliest first. Terraform cannot use what OpenTofu
        has installed or encrypted."""
        lock_file, registry = self.path / LOCK_FILE, f'provider "{TOFU_REGISTRY}/'.encode()
        is_locked_by_tofu = lock_file.is_file() and mentions(lock_file, registry)
        for_tofu = {bool(_TOFU_SUFFIX.search(p.name)) for p in configuration_files(self.path)}
        if is_locked_by_tofu or for_tofu == {True} or self.encrypts_state():
            return ("tofu",)
        return ("tofu", "terraform") if True in for_tofu else ("terraform", "tofu")

    def pointer(self) -> Pointer | None:
        file = self.data_dir / "terraform.tfstate"
        if not file.is_file():
            return None
        try:
            stored = json.loads(read_text(file, "backend pointer", 1024) or "{}")
            if stored.get("state_store"):
                return Pointer("state_store", {})
            backend = stored.get("backend") or stored.get("remote")
            if not backend or not backend.get("type"):
                return None
            return Pointer(backend["type"], dict(backend.get("config") or {}), backend.get("hash"))
        except (ValueError, AttributeError, TypeError, RecursionError):
            raise StatekitError("the backend pointer is damaged", RUN_INIT, str(file)) from None


def mentions(path: Path, *words: bytes) -> bool:
    """Most files need not be parsed."""
    data = read_bytes(path, "configuration file", 100).replace(b"\0", b"")
    return any(word in data for word in words)


def _backend_in(path: Path) -> BackendBlock | None:
    if not mentions(path, b"backend", b"cloud", b"state_store"):
        return None
    file = hcl.read_file(path)
    for settings in file.find("terraform"):
        for block in settings.find("backend", "cloud", "state_store"):
            kind = block.labels[0] if block.type == "backend" and block.labels else block.type
            inner = {found.type: found.attributes for found in block.find("workspaces")}
            attributes = block.require_sound().attributes | inner
            return BackendBlock(kind, {k: v for k, v in attributes.items() if k != "//"})
    if _NAMES_A_BACKEND.search(read_text(path, "configuration file", 100)):
        file.require_sound()  # A syntax error must not hide a backend.
    return None

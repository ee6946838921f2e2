"""A Terraform working folder: its backend block, its pointer and its workspace."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from statekit.errors import StatekitError
from statekit.files import read_text
from statekit.terraform import hcl

_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_NAMES_A_BACKEND = re.compile(r'^\s*(backend\s+"\w+"|cloud)\s*\{', re.MULTILINE)
# The settings that decide which state is meant, and how it is locked.
_DECISIVE = (
    *("bucket", "key", "workspace_key_prefix", "dynamodb_table", "use_lockfile", "address"),
    *("lock_address", "path", "workspace_dir", "prefix", "container_name", "schema_name"),
    *("storage_account_name", "organization"),
)
_INIT = "Run `terraform init` there, or name the state's own location."


class BackendConfig(NamedTuple):
    type: str
    settings: dict[str, Any]


def configuration_files(folder: Path) -> list[Path]:
    """In the order in which Terraform reads them: overrides last."""
    try:
        names = [n for n in os.listdir(folder) if n.endswith(_SUFFIXES) and n[0] not in ".#"]
    except OSError as error:
        raise StatekitError(
            f"cannot read the folder: {error.strerror}", "Check it.", str(folder)
        ) from error
    names.sort(key=lambda name: (bool(re.search(r"(^|_)override\.", name)), name))
    return [folder / name for name in names if (folder / name).is_file()]


def backend_in(file: hcl.Block) -> BackendConfig | None:
    for settings in file.find("terraform"):
        for block in settings.find("backend", "cloud", "state_store"):
            kind = block.labels[0] if block.type == "backend" and block.labels else block.type
            return BackendConfig(kind, hcl.without_computed(block.require_sound().attributes))
    return None


@dataclass(frozen=True)
class Workdir:
    path: Path

    @property
    def data_dir(self) -> Path:
        return self.path / (os.environ.get("TF_DATA_DIR") or ".terraform")

    def workspace(self) -> str:
        file = self.data_dir / "environment"
        chosen = read_text(file, "workspace file").strip() if file.is_file() else ""
        return os.environ.get("TF_WORKSPACE") or chosen or "default"

    def block(self) -> BackendConfig | None:
        found = None
        for path in configuration_files(self.path):
            data = path.read_bytes().replace(b"\0", b"")
            if not any(word in data for word in (b"backend", b"cloud", b"state_store")):
                continue
            file = hcl.read_file(path)
            here = backend_in(file)
            if not here and _NAMES_A_BACKEND.search(read_text(path, "configuration file", 100)):
                file.require_sound()  # A syntax error must not hide a backend.
            found = here or found
        return found

    def pointer(self) -> BackendConfig | None:
        file = self.data_dir / "terraform.tfstate"
        if not file.is_file():
            return None
        try:
            stored = json.loads(read_text(file, "backend pointer", 1024) or "{}")
            if stored.get("state_store"):
                return BackendConfig("state_store", {})
            backend = stored.get("backend") or stored.get("remote")
            if not backend or not backend.get("type"):
                return None
            return BackendConfig(backend["type"], dict(backend.get("config") or {}))
        except (ValueError, AttributeError, TypeError, RecursionError):
            raise StatekitError("the backend pointer is damaged", _INIT, str(file)) from None

    def backend(self, *, trust_environment: bool = True) -> BackendConfig:
        """Where Terraform would look. Whatever is in doubt is an error."""
        block, pointer = self.block(), self.pointer()
        has_configuration = bool(configuration_files(self.path))
        if pointer and has_configuration:
            _check_agreement(block or BackendConfig("local", {}), pointer)
        if pointer:
            return pointer
        from_environment = trust_environment and bool(os.environ.get("TF_HTTP_ADDRESS"))
        if block is None:
            is_bare = not has_configuration and not (self.path / "terraform.tfstate").exists()
            return BackendConfig("http" if is_bare and from_environment else "local", {})
        has_address = from_environment or bool(block.settings.get("address"))
        if block.type == "local" or (block.type == "http" and has_address):
            return block
        raise StatekitError(
            f"the configuration names the {block.type} backend, and the folder is not initialised",
            _INIT,
        )


def _check_agreement(block: BackendConfig, pointer: BackendConfig) -> None:
    if block.type != pointer.type:
        raise StatekitError(
            f"the configuration uses the {block.type} backend, "
            f"but the folder was initialised for {pointer.type}",
            _INIT,
        )
    for name in _DECISIVE:
        written, stored = block.settings.get(name), pointer.settings.get(name)
        if written not in (None, "") and _spelt(written) != _spelt(stored):
            raise StatekitError(
                f"the backend's `{name}` differs from the one the folder was initialised with",
                _INIT,
            )


def _spelt(value: object) -> str:
    return str(value or False).lower() if isinstance(value, bool | None) else str(value)

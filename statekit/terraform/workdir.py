"""A Terraform working folder: its files, its backend block, its pointer and its workspace."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from statekit.address.provider import TOFU_REGISTRY
from statekit.config.backend import BackendBlock, backend_blocks
from statekit.config.declarations import Configuration
from statekit.config.files import LOCK_FILE, configuration_files, is_for_tofu, mentions
from statekit.errors import StatekitError
from statekit.files import read_text
from statekit.hcl.blocks import read_file

MANIFEST = "modules/modules.json"  # In the data folder.
RUN_INIT = "Run `terraform init` there, or name the state's own location."
_PROVIDER_FOLDERS = ("providers", "plugins", "plugin_path")


class Pointer(NamedTuple):
    """What `init` recorded of the backend."""

    type: str
    settings: dict[str, Any]
    block_hash: int | None = None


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
        return backend_blocks(self.path)

    def encrypts_state(self) -> bool:
        files = (path for path in configuration_files(self.path) if mentions(path, b"encryption"))
        settings = (block for path in files for block in read_file(path).find("terraform"))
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
        for_tofu = {is_for_tofu(p) for p in configuration_files(self.path)}
        if is_locked_by_tofu or for_tofu == {True} or self.encrypts_state():
            return ("tofu",)
        return ("tofu", "terraform") if True in for_tofu else ("terraform", "tofu")

    def installed_modules(self) -> list[dict[str, str]]:
        """What `init` recorded. Nothing for 0.11's manifest, which has no record of the root."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            records = json.loads((self.data_dir / MANIFEST).read_bytes())["Modules"]
            if any(record["Key"] == "" for record in records):
                return [record for record in records if isinstance(record["Dir"], str)]
        return []

    def configuration(self) -> Configuration:
        installed = {each["Key"]: self.path / each["Dir"] for each in self.installed_modules()}
        return Configuration(self.path, installed)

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

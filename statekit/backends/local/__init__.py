"""States in local files."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from statekit.backends.base import Backend
from statekit.backends.kind import BackendConfig, Kind, Settings
from statekit.backends.storage import Storage
from statekit.backends.urls import scheme_of
from statekit.errors import StatekitError


def state_file(settings: Settings, workspace: str, folder: Path) -> Path:
    if workspace == "default":
        return folder / str(settings.get("path") or "terraform.tfstate")
    return workspaces_folder(settings, folder) / workspace / "terraform.tfstate"


def workspaces_folder(settings: Settings, folder: Path) -> Path:
    return folder / str(settings.get("workspace_dir") or "terraform.tfstate.d")


def _open(path: Path) -> Backend:
    from statekit.backends.local.backend import LocalBackend

    return LocalBackend(path)


class LocalKind(Kind):
    backend_type = "local"
    naming_settings = ("path", "workspace_dir")

    def owns_location(self, text: str) -> bool:
        return scheme_of(text) is None

    def open_location(self, text: str) -> Backend:
        if text.endswith("/"):
            raise StatekitError("there is no such folder", "Check the path.")
        path = Path(text)
        if path.name == "terraform.tfstate" and path.absolute().parent.name == ".terraform":
            raise StatekitError(
                "not a state: this is the backend pointer that `terraform init` writes",
                "Name the Terraform folder, and statekit will follow the pointer.",
            )
        return _open(path)

    def open_configuration(self, config: BackendConfig, workspace: str) -> Backend:
        return _open(state_file(config.settings, workspace, config.folder))

    def reopen(self, reference: Settings) -> Backend:
        path = Path(reference["path"])
        return _open(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

    def other_workspaces(self, config: BackendConfig) -> list[str]:
        found = workspaces_folder(config.settings, config.folder).glob("*/terraform.tfstate")
        return sorted(path.parent.name for path in found)

    def open_beneath(self, prefix: str, name: str) -> Backend:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise StatekitError(
                f"the name {name} leads out of the folder", "Leave it out with --exclude."
            )
        return self.open_location(os.path.join(prefix, name))

    def block_for(self, backend: Backend) -> tuple[str, dict[str, Any]]:
        return self.backend_type, {"path": backend.identity}

    def open_storage(self, text: str) -> Storage:
        from statekit.backends.local.storage import FolderStorage

        return FolderStorage(Path(text).expanduser())

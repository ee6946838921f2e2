"""One location, or one stored reference, to one backend."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from statekit.backends.base import Backend
from statekit.backends.local import LocalBackend
from statekit.backends.readonly import ReadOnly, unreachable
from statekit.backends.s3_options import normalise
from statekit.errors import StatekitError
from statekit.locate.urls import (
    is_prefix,
    open_http,
    open_s3,
    open_url,
    s3_options,
    scheme_of,
    without_secrets,
)
from statekit.store.events import require_snapshot
from statekit.store.records import StateRef
from statekit.store.storage import FolderStorage
from statekit.store.store import Store
from statekit.terraform import terragrunt
from statekit.terraform.pullpush import PullPushBackend
from statekit.terraform.workdir import BackendConfig, Workdir


def open_store(location: str | None) -> Store:
    location = location or os.environ.get("STATEKIT_STORE")
    if not location:
        from platformdirs import user_state_path

        return Store(FolderStorage(user_state_path("statekit")), is_default=True)
    if scheme_of(location) == "s3":
        from statekit.store.s3 import S3Storage

        return Store(S3Storage(s3_options(location)[0]))
    if scheme_of(location):
        raise StatekitError("a store is a folder or an s3:// prefix", "Check --store.")
    return Store(FolderStorage(Path(location).expanduser()))


def reference_to(backend: Backend) -> StateRef:
    location = backend.location if backend.is_remote else backend.identity
    return StateRef(
        backend.identity, location, backend.reference(), backend.folder, backend.workspace
    )


@dataclass
class Locator:
    store: Store
    program: str | None = None
    units: dict[Path, terragrunt.Unit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.program = self.program or os.environ.get("STATEKIT_BINARY") or None

    def open(self, text: str) -> Backend:
        """Never raises: an error comes when the backend is used, with the state's other results."""
        try:
            backend = self._open(text)
            _ = backend.identity
        except StatekitError as error:
            return unreachable(without_secrets(text), error)
        return backend

    def _open(self, text: str) -> Backend:
        if not text or "\0" in text:
            raise StatekitError("the location is empty", "Check for a variable that is not set.")
        if text.startswith("snapshot:"):
            return ReadOnly(text, lambda: self._read_snapshot(text.removeprefix("snapshot:")))
        if is_prefix(text):
            raise StatekitError("one state is needed here, and this is a prefix", "Name one.")
        if scheme_of(text):
            return open_url(text)
        path = Path(text)
        if os.path.isdir(path):
            return self.open_folder(path)
        if text.endswith("/"):
            raise StatekitError("there is no such folder", "Check the path.")
        if path.name == "terraform.tfstate" and path.absolute().parent.name == ".terraform":
            raise StatekitError(
                "not a state: this is the backend pointer that `terraform init` writes",
                "Name the Terraform folder, and statekit will follow the pointer.",
            )
        return LocalBackend(path)

    def _read_snapshot(self, prefix: str) -> bytes:
        event = require_snapshot(self.store, self.store.record_names(), prefix)
        return self.store.read_blob(event.write.before.sha256 or "")

    def unit(self, folder: Path) -> terragrunt.Unit:
        folder = folder.resolve()
        if folder not in self.units:
            self.units[folder] = terragrunt.render(folder, self.program)
        return self.units[folder]

    def configuration(self, folder: Path, *, trust_environment: bool = True) -> BackendConfig:
        rendered = self.unit(folder).backend if terragrunt.is_unit(folder) else None
        return rendered or Workdir(folder).backend(trust_environment=trust_environment)

    def open_folder(
        self, folder: Path, workspace: str | None = None, config: BackendConfig | None = None
    ) -> Backend:
        workdir = Workdir(folder)
        kind, settings = config or self.configuration(folder)
        workspace = workspace or workdir.workspace()
        if "/" in workspace or workspace in (".", ".."):
            raise StatekitError(f"{workspace!r} is not a workspace's name", "Check TF_WORKSPACE.")
        backend: Backend
        if kind == "local":
            backend = LocalBackend(workdir.local_state(settings, workspace))
        elif kind == "s3":
            backend = open_s3(normalise({**settings, "workspace": workspace}))
        elif kind == "http":
            if workspace != "default":
                raise StatekitError("the http backend has no workspaces", "Unset TF_WORKSPACE.")
            backend = open_http(settings)
        else:
            is_unit = terragrunt.is_unit(folder)
            program = terragrunt.terragrunt_for(self.program)[0] if is_unit else self.program
            backend = PullPushBackend(kind, folder, workspace, program)
        backend.folder, backend.workspace = str(folder.resolve()), workspace
        return backend

    def reopen(self, ref: StateRef) -> Backend:
        """The state that a record names. Its folder comes first, as it may hold credentials."""
        reference = ref.reference
        if ref.folder and reference["kind"] != "local" and os.path.isdir(ref.folder):
            with suppress(StatekitError):
                backend = self.open_folder(Path(ref.folder), ref.workspace)
                if isinstance(backend, PullPushBackend):
                    backend.program = backend.program or reference["binary"]
                if backend.identity == ref.identity:
                    return backend
        try:
            backend = _from_reference(ref)
            if backend.identity != ref.identity:
                raise StatekitError(
                    f"the environment now leads to {backend.identity}, not to {ref.identity}",
                    "Check the endpoint's variables, or name the state with --state.",
                )
        except StatekitError as error:
            return unreachable(ref.location, error)
        backend.folder, backend.workspace = ref.folder, ref.workspace
        return backend


def _from_reference(ref: StateRef) -> Backend:
    reference = ref.reference
    if reference["kind"] == "local":
        path = Path(reference["path"])
        is_nearby = path.is_relative_to(Path.cwd())
        return LocalBackend(path.relative_to(Path.cwd()) if is_nearby else path)
    if reference["kind"] == "s3":
        return open_s3(normalise(reference["options"]))
    if reference["kind"] == "http":
        return open_http(reference["options"])
    raise StatekitError(
        f"{ref.folder} no longer leads to this state", "Initialise it again, or pass --state."
    )

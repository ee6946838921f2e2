"""One location, or one stored reference, to one backend."""

import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from platformdirs import user_state_dir

from statekit.backends.base import Backend, LockWitness
from statekit.backends.keys import OUT_OF_REACH
from statekit.backends.kind import BackendConfig
from statekit.backends.kinds import (
    is_prefix,
    kind_of_configuration,
    kind_of_location,
    kind_of_reference,
    named_by,
    unsupported_option,
    without_secret_options,
)
from statekit.backends.readonly import Earlier, ReadOnly, at_version, unreachable
from statekit.backends.urls import scheme_of, without_option, without_secrets
from statekit.config.files import configuration_files
from statekit.errors import Diagnostic, StatekitError, warning
from statekit.locate.aliases import Aliases, is_native_record_of, was_pulled
from statekit.store.catalogue import Catalogue
from statekit.store.events import Event, require_snapshot
from statekit.store.records import StateRef
from statekit.store.store import Store
from statekit.store.timeline import Timeline
from statekit.terraform.backend_choice import choose_backend, literal_backend
from statekit.terraform.pullpush import PullPushBackend
from statekit.terraform.terragrunt import is_unit
from statekit.terraform.terragrunt.unit import Unit
from statekit.terraform.workdir import Workdir

SNAPSHOT = "snapshot:"
SAMPLE = "sample:"
SERIAL = "[0-9]{1,20}"
WORKSPACE = "?workspace="
_KEY_OPTIONS = (
    *("kms_key_id", "sse_customer_key", "encryption_key", "kms_encryption_key"),
    *("encryption_scope", "customer_provided_key"),
)
_EARLIER = re.compile(rf"(.*?)(?:@({SERIAL})|\?version=(.*))")
Added = Mapping[str, str] | None  # The environment variables of a fleet's entry.


class FixedWorkspaceError(StatekitError):
    """Terragrunt always selects another workspace."""


def open_store(location: str | None) -> Store:
    if given := location or os.environ.get("STATEKIT_STORE"):
        storage = kind_of_location(given).open_storage(given)
        return Store(storage, given=location and without_secret_options(location))
    default = user_state_dir("statekit")
    return Store(kind_of_location(default).open_storage(default), is_default=True)


def is_path(location: str) -> bool:
    return not scheme_of(location) and not location.startswith(SNAPSHOT) and location != SAMPLE


def lacks_its_state(location: str) -> bool:
    """Whether it is `@SERIAL` or `?version=ID` alone."""
    found = _EARLIER.fullmatch(location)
    return bool(found and not found[1]) and not os.path.lexists(location)


def holds_configuration(folder: Path) -> bool:
    return folder.is_dir() and (is_unit(folder) or bool(configuration_files(folder)))


def refuse_variables_for_a_unit(folder: Path, added: Added) -> None:
    if added and is_unit(folder):
        raise StatekitError(
            "a fleet's `env` does not apply to a Terragrunt unit",
            "Use `inputs` or `env_vars` in the unit, or set the variables for the whole command.",
        )


def location_to_print(backend: Backend) -> str:
    """For a command that the user is to run, perhaps in another checkout."""
    if not backend.folder:
        return backend.full_location
    workspace = "" if backend.workspace == "default" else WORKSPACE + backend.workspace
    return os.path.relpath(backend.folder) + workspace


def reference_to(backend: Backend) -> StateRef:
    location = backend.identity if backend.is_local_file else backend.location
    return StateRef(
        backend.identity, location, backend.reference(), backend.folder, backend.workspace
    )


class SnapshotBackend(ReadOnly):
    def __init__(self, store: Store, location: str) -> None:
        super().__init__(location, self._from_the_store)
        self._store = store

    def _from_the_store(self) -> bytes:
        self.encryption_key = self.event.write.key
        return self._store.blobs.read(self.event.write.before.sha256 or "")

    @cached_property
    def event(self) -> Event:
        identifier = self.location.removeprefix(SNAPSHOT)
        return require_snapshot(self._store, self._store.record_names(), identifier)


class Locator:
    def __init__(self, store: Store, program: str | None = None) -> None:
        self.store, self.program = store, program or os.environ.get("STATEKIT_BINARY") or None
        self.units: dict[Path, Unit] = {}
        self.aliases = Aliases(self.store, partial(self._open_folder, config=None))
        self._described: dict[Path, BackendConfig | None] = {}
        self._describing = threading.Lock()

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.store)

    def with_history(self, backend: Backend) -> Backend:
        """For every state that is opened, since its records may be under an earlier identity."""
        current = backend.current if isinstance(backend, Earlier) else backend
        if current.kind.former_prefixes:
            self.aliases.anywhere(current)
        self._add_witness(current, Path(), "the backend of the current folder")
        return backend

    def pair(self, backend: Backend, folder: Path) -> None:
        """Takes what a URL cannot show from the folder that was given as the state's code."""
        if backend.folder or backend.is_named_by_path:
            return
        self._add_witness(backend, folder, f"the backend of {folder}")
        with suppress(StatekitError):
            config = self._described_by(folder)
            backend.workspace = (config and backend.workspace_in(config)) or backend.workspace

    def _add_witness(self, backend: Backend, folder: Path, name: str) -> None:
        def reference() -> dict[str, Any] | None:
            with suppress(StatekitError):
                config = self._described_by(folder)
                return backend.lock_options.in_configuration(config) if config else None
            return None

        if backend.lock_options.may_be_incomplete:
            backend.lock_options.witnesses += (LockWitness(name, reference),)

    def _described_by(self, folder: Path) -> BackendConfig | None:
        """As much of a folder's backend as can be told. It need not be in order, or be a root."""
        with self._describing:
            if folder not in self._described:
                self._described[folder] = None
                with suppress(StatekitError):
                    self._described[folder] = self._describe(folder)
            return self._described[folder]

    def _describe(self, folder: Path) -> BackendConfig | None:
        if not is_unit(folder):
            return literal_backend(Workdir(folder))
        # It must not join `units`, which are those whose states the command works on.
        return (self.units.get(folder.resolve()) or Unit(folder, self.program)).backend()

    def open(self, text: str, owner: Backend | None = None, added: Added = None) -> Backend:
        """Never raises: an error comes when the backend is used, with the state's other results.
        A bare `@SERIAL` is a content of the state `owner`, or else of the current folder's."""
        try:
            backend = self._open_earlier(text, owner, added) or self._open(text, added)
            _ = backend.identity
        except StatekitError as error:
            return unreachable(without_secrets(text), error)
        return backend

    def _open_earlier(self, text: str, owner: Backend | None, added: Added) -> Backend | None:
        if scheme_of(text):
            location, serial = without_option(text, "serial")
            if serial is not None and not re.fullmatch(SERIAL, serial):
                raise StatekitError("`serial` is not a whole number", "Write ?serial=41.")
            return None if serial is None else self._at_serial(self._open(location), int(serial))
        found = _EARLIER.fullmatch(text)
        if not found or not is_path(text) or os.path.lexists(text):
            return None
        state, serial, version = found.groups()
        current = self._open(state, added) if state else self.state_of(owner or self.open("."))
        if version is not None:
            return at_version(current, unquote(version))
        # If there never was such a state, the whole is the name of a file that may be created.
        is_known = not state or current.folder or current.exists()
        if is_known or self.store.record_names(current.identity):
            return self._at_serial(current, int(serial))
        return None

    def _at_serial(self, current: Backend, serial: int) -> Earlier:
        suffix = f"?serial={serial}" if scheme_of(current.location) else f"@{serial}"
        return Earlier(current, suffix, lambda: Timeline.of(self.store, current).at_serial(serial))

    def state_of(self, backend: Backend) -> Backend:
        """The state that a snapshot or an earlier content belongs to. Any other is its own."""
        if isinstance(backend, SnapshotBackend):
            return self.reopen(backend.event.write.state)
        return backend.current if isinstance(backend, Earlier) else backend

    def _open(self, text: str, added: Added = None) -> Backend:
        if not text or "\0" in text:
            raise StatekitError("the location is empty", "Check for a variable that is not set.")
        if text.startswith(SNAPSHOT):
            return SnapshotBackend(self.store, text)
        if text == SAMPLE:
            return ReadOnly(text, (Path(__file__).parents[1] / "sample.tfstate").read_bytes)
        if is_prefix(text):
            raise StatekitError("one state is needed here, and this is a prefix", "Name one.")
        if is_path(text) and os.path.isdir(text):
            return self.open_folder(Path(text), added=added)
        folder, _, workspace = text.rpartition(WORKSPACE)
        if is_path(text) and WORKSPACE in text and not os.path.exists(text):
            if not (workspace and os.path.isdir(folder)):
                problem = f"there is no folder {folder}" if workspace else "the workspace is empty"
                raise StatekitError(problem, "Write FOLDER?workspace=NAME.")
            return self.open_folder(Path(folder), workspace, added=added)
        return self.with_history(kind_of_location(text).open_location(text))

    def unit(self, folder: Path) -> Unit:
        if (real := folder.resolve()) not in self.units:
            self.units[real] = Unit(folder, self.program)
        return self.units[real]

    def configuration(
        self, folder: Path, added: Added = None, *, trust_environment: bool = True
    ) -> BackendConfig:
        refuse_variables_for_a_unit(folder, added)
        if is_unit(folder):
            return self.unit(folder).backend()
        return choose_backend(
            Workdir(folder, added or {}), self.program, trust_environment=trust_environment
        )

    def open_folder(
        self,
        folder: Path,
        workspace: str | None = None,
        config: BackendConfig | None = None,
        added: Added = None,
    ) -> Backend:
        return self.with_history(self._open_folder(folder, workspace, config, added))

    def _open_folder(
        self, folder: Path, workspace: str | None, config: BackendConfig | None, added: Added = None
    ) -> Backend:
        refuse_variables_for_a_unit(folder, added)
        unit = self.unit(folder) if is_unit(folder) else None
        source = unit or Workdir(folder, added or {})
        workspace = workspace or source.workspace()
        if "/" in workspace or workspace in (".", ".."):
            raise StatekitError(f"{workspace!r} is not a workspace's name", "Check TF_WORKSPACE.")
        config = unit.backend(workspace) if unit else config or self.configuration(folder, added)
        pulled = PullPushBackend(config.type, folder, workspace, self.program, added)
        kind, option = kind_of_configuration(config), unsupported_option(config)
        if kind and kind.former_prefixes and _only_the_binary_decrypts(source):
            kind, option = None, "encryption"
        if kind:
            backend = kind.open_configuration(config, workspace)
            if kind.former_prefixes:
                self.aliases.in_folder(backend, pulled.identity)
        elif unit and unit.fixes_workspace and workspace != unit.workspace():
            raise FixedWorkspaceError(
                f"the workspace {workspace} can be reached only through Terragrunt, "
                f"and `extra_arguments` always selects {unit.workspace()}",
                "Run it with the settings that select that workspace.",
            )
        else:
            backend = pulled
            backend.notice = _fallback_warning(option, backend) if option else None
            if option:
                self.aliases.by_the_fallback(backend, named_by(config, workspace))
            if any(config.settings.get(name) or name == option for name in _KEY_OPTIONS):
                backend.encryption_key = OUT_OF_REACH
            backend.is_decrypted_on_read = source.encrypts_state()
        backend.folder, backend.workspace = str(folder.resolve()), workspace
        return backend

    def workspaces(self, folder: Path, config: BackendConfig) -> list[str]:
        """The default one comes first, even if it has no state."""
        if kind := kind_of_configuration(config):
            configs = [config]
            if is_unit(folder) and (own := self.unit(folder).backend("")) != config:
                configs.append(own)  # A unit's local states may lie in its folder or in its cache.
            names = [name for each in configs for name in kind.workspaces(each)]
        else:
            added = None if is_unit(folder) else config.environment
            names = PullPushBackend(
                config.type, folder, "default", self.program, added
            ).workspaces()
        return sorted(set(names), key=lambda name: (name != "default", name))

    def reopen(self, ref: StateRef, added: Added = None) -> Backend:
        """The state that a record names. Its folder comes first, as it may hold credentials."""
        if backend := self._reopen_by_folder(ref, added):
            return backend
        try:
            backend = _reopen_by_reference(ref)
        except StatekitError as error:
            return unreachable(ref.location, error)
        backend.folder, backend.workspace = ref.folder, ref.workspace
        return backend

    def _reopen_by_folder(self, ref: StateRef, added: Added) -> Backend | None:
        needs_no_credentials = "path" in ref.reference
        if needs_no_credentials or not ref.folder or not os.path.isdir(ref.folder):
            return None
        with suppress(StatekitError):
            backend = self.open_folder(Path(ref.folder), ref.workspace, added=added)
            if isinstance(backend, PullPushBackend):
                backend.program = backend.program or ref.reference.get("binary")
            elif was_pulled(ref) and ref.identity.startswith(backend.kind.former_prefixes):
                if not any(map(self.store.record_names, (ref.identity, backend.identity))):
                    backend.former_identity = ref.identity  # A saved plan, and no history yet.
            elif backend.former_identity and not is_native_record_of(ref, backend):
                return None  # The folder has been initialised for another state.
            if backend.identity == ref.identity:
                return backend
        return None


def _only_the_binary_decrypts(source: Unit | Workdir) -> bool:
    return not os.environ.get("STATEKIT_PASSPHRASE") and source.encrypts_state()


def _fallback_warning(option: str, backend: Backend) -> Diagnostic:
    hint = "No lock spans the run, and there is no freeze and no versions."
    hint += " STATEKIT_PASSPHRASE lifts that for a pbkdf2 key." * (option == "encryption")
    text = f"statekit cannot follow `{option}` itself, so it uses `state pull` and `state push`"
    return warning(text, hint, backend.location)


def _reopen_by_reference(ref: StateRef) -> Backend:
    kind = kind_of_reference(ref.reference)
    if kind is None:
        raise StatekitError(
            f"{ref.folder} no longer leads to this state", "Initialise it again, or pass --state."
        )
    backend = kind.reopen(ref.reference)
    if ref.identity.startswith(kind.former_prefixes):  # The reference fixes where it is.
        backend.former_identity = ref.identity
    if backend.identity != ref.identity:
        raise StatekitError(
            f"the environment now leads to {backend.identity}, not to {ref.identity}",
            "Check the endpoint's variables, or name the state with --state.",
        )
    return backend

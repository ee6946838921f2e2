"""A kind of backend: how its states are named, opened and listed. `kinds.py` has the table."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from statekit.backends.base import Backend
from statekit.backends.storage import Storage
from statekit.backends.urls import scheme_of
from statekit.errors import StatekitError

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class BackendConfig:
    """A backend as a Terraform folder configures it."""

    type: str
    settings: Settings = field(repr=False)
    folder: Path = Path()  # Where the binary runs, and so where a relative path starts.
    # What Terragrunt adds to the binary's environment, and the role that it assumed for it.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    role: str | None = None
    copied_from: Path | None = None  # The unit whose files Terragrunt copies into `folder`.


class Listed(NamedTuple):
    name: str  # Beneath the prefix.
    backend: Backend
    # Gives its first bytes, where its name alone does not show that it is a state.
    peek: Callable[[], bytes] | None = None


class Kind:
    """A subclass imports its backend only when it opens one, since that takes long."""

    backend_type = ""  # As in Terraform's `backend` block, and in a stored reference.
    schemes: tuple[str, ...] = ()
    naming_settings: tuple[str, ...] = ()  # Those that say which state it is.
    former_prefixes: tuple[str, ...] = ()  # Of its identities when it was reached by pulling.
    hint_to_keep_versions = ""
    hint_if_missing = (
        "Run it in the Terraform folder, or name the state with --state. Check the workspace too. "
        "For all the states beneath a folder, add --recursive."
    )

    def owns_location(self, text: str) -> bool:
        return scheme_of(text) in self.schemes

    def owns_configuration(self, config: BackendConfig) -> bool:
        return config.type == self.backend_type

    def unsupported_option(self, config: BackendConfig) -> str | None:
        """One that only Terraform itself can follow."""
        return None

    def open_location(self, text: str) -> Backend:
        raise NotImplementedError

    def open_configuration(self, config: BackendConfig, workspace: str) -> Backend:
        raise NotImplementedError

    def reopen(self, reference: Settings) -> Backend:
        """From what `Backend.reference` gave."""
        raise NotImplementedError

    def workspaces(self, config: BackendConfig) -> list[str]:
        """The default one comes first, even if it has no state."""
        return ["default", *self.other_workspaces(config)]

    def other_workspaces(self, config: BackendConfig) -> list[str]:
        """Those other than the default. DeniedError means that they may not be listed."""
        return []

    def is_prefix(self, text: str) -> bool:
        """Whether the location names every state beneath it."""
        return False

    def list_states(self, prefix: str) -> Iterator[Listed]:
        raise NotImplementedError

    def open_beneath(self, prefix: str, name: str) -> Backend:
        """Where `copy` puts a state of that name."""
        raise StatekitError("many states need a prefix to go to", "End the destination with /.")

    def name_in(self, rest: str) -> str:
        """That name, from what follows the prefix in a state's location."""
        return rest

    def prefix_around(self, backend: Backend) -> str | None:
        """The prefix of every state in the same bucket, project or organization."""
        return None

    def block_for(self, backend: Backend) -> tuple[str, dict[str, Any]]:
        """The type and the settings of a `backend` block that leads to that state."""
        return self.backend_type, dict(backend.reference()["options"])

    def open_storage(self, text: str) -> Storage:
        raise StatekitError(
            "a store is a folder, or a prefix on S3, Azure or Google Cloud", "Check --store."
        )

    def name_at_any_host(self, backend: Backend) -> str:
        """The same for every spelling of that state's address, and perhaps for other states."""
        return backend.identity if backend.is_named_by_path else backend.location.split("/", 3)[-1]

    def is_secret_option(self, name: str) -> bool:
        return False

    def without_a_lock(self, backend: Backend) -> tuple[str, str]:
        """Why a backend that cannot lock has no lock, and what to do about it."""
        return "no lock is configured for this state", "Name its lock as Terraform has it"

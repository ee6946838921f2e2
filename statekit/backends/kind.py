"""A kind of backend: how its states are named, opened and listed. `kinds.py` has the table."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from statekit.backends.base import Backend
from statekit.backends.storage import Storage
from statekit.backends.urls import scheme_of
from statekit.errors import StatekitError

Settings = Mapping[str, Any]


class Listed(NamedTuple):
    name: str  # Beneath the prefix.
    backend: Backend
    # Gives its first bytes, where its name alone does not show that it is a state.
    peek: Callable[[], bytes] | None = None


class Kind:
    """A subclass imports its backend only when it opens one, since that takes long."""

    backend_type = ""  # As in Terraform's `backend` block, and in a stored reference.
    schemes: tuple[str, ...] = ()
    hint_if_missing = (
        "Run it in the Terraform folder, or name the state with --state. Check the workspace too."
    )

    def owns_location(self, text: str) -> bool:
        return scheme_of(text) in self.schemes

    def owns_configuration(self, backend_type: str, settings: Settings) -> bool:
        return backend_type == self.backend_type

    def open_location(self, text: str) -> Backend:
        raise NotImplementedError

    def open_configuration(self, settings: Settings, workspace: str, folder: Path) -> Backend:
        raise NotImplementedError

    def reopen(self, reference: Settings) -> Backend:
        """From what `Backend.reference` gave."""
        raise NotImplementedError

    def other_workspaces(self, settings: Settings, folder: Path) -> list[str]:
        return []

    def is_prefix(self, text: str) -> bool:
        """Whether the location names every state beneath it."""
        return False

    def list_states(self, prefix: str) -> Iterator[Listed]:
        raise NotImplementedError

    def open_beneath(self, prefix: str, name: str) -> Backend:
        """Where `copy` puts a state of that name."""
        raise StatekitError("many states need a prefix to go to", "End the destination with /.")

    def open_storage(self, text: str) -> Storage:
        raise StatekitError("a store is a folder or an s3:// prefix", "Check --store.")

    def is_secret_option(self, name: str) -> bool:
        return False

    def without_a_lock(self, backend: Backend) -> tuple[str, str]:
        """Why a backend that cannot lock has no lock, and what to do about it."""
        return "no lock is configured for this state", "Name its lock as Terraform has it"

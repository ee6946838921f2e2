"""Which of a run's states a `terraform_remote_state` reads."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from statekit.backends.base import Backend, place_of
from statekit.backends.kind import BackendConfig
from statekit.backends.kinds import named_by
from statekit.errors import StatekitError
from statekit.locate.locator import Locator
from statekit.state.remote_state import Reading
from statekit.terraform.pullpush import PullPushBackend


def folder_of(backend: Backend) -> Path:
    """Where a relative path in that state's configuration starts, as far as that can be told."""
    if backend.folder or not backend.is_local_file:
        return Path(backend.folder or ".")
    parent = Path(backend.location).parent
    return parent.parent.parent if backend.workspace != "default" else parent


def state_read_by(reading: Reading, folder: Path) -> Backend | None:
    """Only to be named. None for a backend that only Terraform itself can reach."""
    config = BackendConfig(reading.backend, reading.config, folder)
    return named_by(config, reading.workspace or "default")


class StateIndex:
    def __init__(self, locator: Locator, backends: Iterable[Backend]) -> None:
        self._locator = locator
        self.by_identity = {backend.identity: backend for backend in backends}
        self._native = {backend.native_identity: backend for backend in self.by_identity.values()}
        self._places = set(map(place_of, self.by_identity.values()))
        self._others = [b for b in self.by_identity.values() if isinstance(b, PullPushBackend)]

    def find(self, reading: Reading, folder: Path) -> Backend | None:
        named = state_read_by(reading, folder)
        if named is None:
            return next((b for b in self._others if self._is_configured_as(b, reading)), None)
        with suppress(StatekitError):  # An identity may take a client, so the place comes first.
            return self._native.get(named.identity) if place_of(named) in self._places else None
        return None

    def _is_configured_as(self, backend: PullPushBackend, reading: Reading) -> bool:
        """statekit does not know which of this backend's settings matter, so all must agree."""
        if (backend.backend_type, backend.workspace) != (
            reading.backend,
            reading.workspace or "default",
        ):
            return False
        sides = self._locator.configuration(backend.path).settings, reading.config
        ours, theirs = ({k: v for k, v in side.items() if v is not None} for side in sides)
        return ours == theirs

"""Reading the contents that `restore` steps name."""

from statekit.edit.spec import EarlierContent
from statekit.errors import located
from statekit.locate.locator import Locator
from statekit.locate.targets import connected
from statekit.transaction.stored_state import CurrentState, StoredState


class EarlierContents:
    """For one state. Each is read once, so that every step sees the same."""

    def __init__(self, locator: Locator, live: CurrentState) -> None:
        self._locator, self._live = locator, live
        self._read: dict[str, EarlierContent] = {}
        self.digests: list[str] = []

    def __call__(self, location: str) -> EarlierContent:
        if location not in self._read:
            backend = self._locator.open(location, self._live.backend)
            with located(backend.location):
                stored = StoredState.read(backend)
                aliases = connected(self._live.history.new_identities())
                self._read[location] = EarlierContent(backend.location, stored.state, aliases)
            self.digests.append(stored.summary.sha256 or "")
        return self._read[location]

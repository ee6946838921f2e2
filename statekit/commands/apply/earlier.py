"""Reading the contents that `restore` steps name."""

from collections.abc import Iterable
from functools import partial

from statekit.address.model import InstanceAddress
from statekit.backends.base import Backend
from statekit.errors import StatekitError, located
from statekit.playbook.edit.spec import EarlierContent
from statekit.store.past_secrets import recall_secrets
from statekit.store.renamings import matcher_since
from statekit.store.stored_state import CurrentState, StoredState
from statekit.write.context import Run
from statekit.write.plaintext import loss_of_encryption

# For the whole run: the state that takes each instance, by the hash of its source.
Claims = dict[tuple[str, InstanceAddress], Backend]


class EarlierContents:
    """For one state. Each is read once, so that every step sees the same."""

    def __init__(self, run: Run, live: CurrentState, claims: Claims) -> None:
        self._claims, self._allow_plaintext = claims, run.options.allow_plaintext
        self._locator, self._live = run.services.locator, live
        self._read: dict[str, EarlierContent] = {}
        self.digests: list[str] = []

    def __call__(self, location: str) -> EarlierContent:
        if location not in self._read:
            backend = self._locator.open(location, self._live.backend)
            with located(backend.location):
                stored = StoredState.read(backend)
                if not self._allow_plaintext and (loss := loss_of_encryption(stored, self._live)):
                    raise StatekitError.of([loss])
                recall_secrets(self._live, stored.state)
                if matcher := matcher_since(stored.summary, self._live):
                    matcher = matcher.only_if_distinct(each.identity for each in stored.objects())
                claim = partial(self._claim, digest := stored.summary.sha256 or "")
                self._read[location] = EarlierContent(
                    backend.location, stored.state, matcher, claim
                )
            self.digests.append(digest)
        return self._read[location]

    def _claim(self, digest: str, addresses: Iterable[InstanceAddress]) -> None:
        for address in addresses:
            first = self._claims.setdefault((digest, address), self._live.backend)
            if first is not self._live.backend and address.resource.mode == "managed":
                raise StatekitError(
                    f"the same {address} would also be restored to {first.location}",
                    "Two states would manage one real object. Name only the state that owns it.",
                )

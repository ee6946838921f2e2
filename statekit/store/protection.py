"""A snapshot is protected no less than its state. This chooses how."""

import threading
from functools import cached_property

from statekit.backends.keys import OPENTOFU, StateKey
from statekit.backends.storage import Storage
from statekit.errors import Diagnostic, StatekitError, some, warning
from statekit.store.blobs import Blobs, Protection
from statekit.store.keyring import HOW_TO_MAKE_ONE, VARIABLE, StoreKey


class Protector:
    """`key` is that of a state which statekit holds in clear, or None if the state has none."""

    def __init__(self, storage: Storage, blobs: Blobs, *, makes_a_key: bool) -> None:
        self._storage, self._blobs, self._makes_a_key = storage, blobs, makes_a_key
        self._keyring, self._guard = blobs.keyring, threading.Lock()

    def check(self, key: StateKey | None, *, allow_plaintext: bool) -> None:
        """Raises what `choose` would, and makes no key."""
        if self._keyring.given or key is None:
            return
        if self._makes_a_key:
            self._refuse_to_replace_a_lost_key()
        elif not (allow_plaintext or self._by_the_service(key)):
            how = "by OpenTofu" if key == OPENTOFU else "under a key of its own"
            raise StatekitError(
                f"the state is encrypted {how}, and the store {self._storage.location} would "
                "hold it in clear",
                f"Set {VARIABLE} to a key that you keep safe: {HOW_TO_MAKE_ONE} Or give --store "
                "the option `kms_key_id` on S3, `kms_encryption_key` on Google Cloud, or "
                "`encryption_scope` on Azure. --allow-plaintext stores it in clear.",
                code="plaintext",
            )

    def choose(
        self, key: StateKey | None, notes: list[Diagnostic], *, allow_plaintext: bool
    ) -> Protection:
        self.check(key, allow_plaintext=allow_plaintext)
        own = next(iter(self._keyring.given), None)
        if key and not own and self._makes_a_key:
            own = self._default_key(notes)
        if own:
            return Protection(f"store key {own.id}", own)
        return (self._by_the_service(key) if key else None) or Protection()

    def _by_the_service(self, key: StateKey) -> Protection | None:
        if self._has_its_own_key:
            return Protection("the bucket's key")
        storage = self._storage.under_key(key)
        name = "the customer's key" if key.is_customers else key.name
        return Protection(name, storage=storage) if storage else None

    @cached_property
    def _has_its_own_key(self) -> bool:
        return self._storage.has_a_key()

    def _default_key(self, notes: list[Diagnostic]) -> StoreKey | None:
        with self._guard:
            if self._keyring.default() is None and self._keyring.make_default():
                text = f"statekit made the key {self._keyring.file} to encrypt its snapshots"
                hint = "Keep a copy in a safe place. Without it, they cannot be restored."
                notes.append(warning(text, hint))
        return self._keyring.default()

    def _refuse_to_replace_a_lost_key(self) -> None:
        if self._keyring.default():
            return
        needed = sorted({name.key_id for name in self._blobs.names() if name.key_id})
        if needed and self._keyring.default() is None:  # Another run may just have made it.
            raise StatekitError(
                f"the store's snapshots are encrypted under the key {some(needed)}, and there is "
                f"no {self._keyring.file}",
                f"Put the key back there, or set {VARIABLE} to it. If it is lost for good, write a "
                f"new key to that file: {HOW_TO_MAKE_ONE}",
                code="missing-key",
            )

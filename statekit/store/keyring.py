"""The keys that statekit itself encrypts snapshots under. The scheme is Fernet."""

import base64
import hashlib
import os
from functools import cached_property
from pathlib import Path

from platformdirs.unix import Unix

from statekit.errors import StatekitError
from statekit.files import read_text

VARIABLE = "STATEKIT_STORE_KEY"
HOW_TO_MAKE_ONE = "`openssl rand -base64 32` makes one."


class StoreKey:
    def __init__(self, text: str, source: str) -> None:
        try:
            secret = base64.b64decode(text.strip(), altchars="-_", validate=True)
        except ValueError:
            secret = b""
        if len(secret) != 32:
            raise StatekitError(
                f"{source} does not hold a key",
                f"A key is 32 bytes in base64. {HOW_TO_MAKE_ONE} Keep the one that you have used.",
            )
        self._secret = base64.urlsafe_b64encode(secret)
        # It is in a snapshot's name, so that a wrong key is never taken for damage.
        self.id = hashlib.sha256(secret).hexdigest()[:12]

    def encrypt(self, data: bytes) -> bytes:
        from cryptography.fernet import Fernet

        return Fernet(self._secret).encrypt(data)

    def decrypt(self, token: bytes) -> bytes | None:
        """None if it is damaged."""
        from cryptography.fernet import Fernet, InvalidToken

        try:
            return Fernet(self._secret).decrypt(token)
        except InvalidToken:
            return None


class Keyring:
    """Nothing is read until a snapshot needs it."""

    def __init__(self) -> None:
        # On macOS too, since the usual folder there is the default store itself.
        self.file = Path(Unix("statekit").user_config_dir) / "store.key"

    @cached_property
    def given(self) -> list[StoreKey]:
        """The first encrypts. The others are earlier ones, which snapshots may still need."""
        text = os.environ.get(VARIABLE)
        if text is not None and not text.strip():
            raise StatekitError(
                f"{VARIABLE} is set, and is empty", "Check for a secret that the job was not given."
            )
        return [StoreKey(each, VARIABLE) for each in text.split(",")] if text else []

    def default(self) -> StoreKey | None:
        if not os.path.lexists(self.file):
            return None
        return StoreKey(read_text(self.file, "key", 1), str(self.file))

    def make_default(self) -> bool:
        """False if another process was quicker."""
        from statekit.backends.local.storage import FolderStorage

        key = base64.urlsafe_b64encode(os.urandom(32)) + b"\n"
        try:
            return FolderStorage(self.file.parent).put_new(self.file.name, key)
        except StatekitError as error:
            cause = getattr(error.__cause__, "strerror", error)
            raise StatekitError(
                f"cannot write the key {self.file}: {cause}", f"Set {VARIABLE}. {HOW_TO_MAKE_ONE}"
            ) from error

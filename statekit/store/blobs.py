"""The contents of states, each compressed, perhaps encrypted, and named by its hash."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import zstandard

from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.storage import Storage
from statekit.errors import StatekitError, some
from statekit.store.keyring import VARIABLE, Keyring, StoreKey

_NAME = re.compile(r"blobs/([^/.]+)\.zst(?:\.([0-9a-f]+)\.fernet)?")


class DamagedSnapshotError(StatekitError):
    """It was read, and is not what was stored. A failure to read it is another error."""


class MissingKeyError(StatekitError):
    """The snapshot may well be sound."""


class BlobName(NamedTuple):
    digest: str  # Of the state's own bytes.
    key_id: str | None = None

    @classmethod
    def parse(cls, name: str) -> "BlobName | None":
        found = _NAME.fullmatch(name)
        return cls(found[1], found[2]) if found else None

    def __str__(self) -> str:
        return f"blobs/{self.digest}.zst" + (f".{self.key_id}.fernet" if self.key_id else "")


class Protection(NamedTuple):
    """How a blob is stored. With nothing given, it is as it is."""

    name: str | None = None  # For people, and to tell whether a blob must be stored again.
    key: StoreKey | None = None
    storage: Storage | None = None  # The store's own, but writing under a state's key.


class Blobs:
    def __init__(self, storage: Storage) -> None:
        self._storage, self.keyring = storage, Keyring()

    def names(self) -> list[BlobName]:
        return [name for name in map(BlobName.parse, self._storage.names("blobs")) if name]

    def old_copies(self) -> list[OldCopy]:
        return self._storage.old_copies("blobs/")

    def as_stored(self, name: BlobName) -> Content | None:
        return self._storage.content(str(name))

    def put(self, digest: str, data: bytes, protection: Protection) -> None:
        packed, key = zstandard.compress(data, 1), protection.key
        name = str(BlobName(digest, key.id if key else None))
        (protection.storage or self._storage).put(name, key.encrypt(packed) if key else packed)
        if not self.holds(digest, data, protection):
            raise StatekitError(
                f"the store {self._storage.location} did not give back the snapshot that it was "
                "given",
                "Check its disk, or name another with --store.",
            )

    def holds(self, digest: str, data: bytes, protection: Protection) -> bool:
        """Comparing is quicker than hashing again, and proves as much."""
        position = 0
        for chunk in _unpacked(self._get(digest, protection.key), protection.key):
            position = position + len(chunk) if data.startswith(chunk, position) else len(data) + 1
        return position == len(data)

    def delete(self, name: BlobName) -> None:
        self._storage.delete(str(name))

    def read(self, digest: str) -> bytes:
        return b"".join(self._chunks(digest, keep=True))

    def check(self, digest: str) -> None:
        self._chunks(digest, keep=False)

    def opened(self, name: BlobName, stored: bytes) -> bytes:
        """As much as can be read of a file that had that name."""
        key = next((key for key in self._keys() if key and key.id == name.key_id), None)
        if name.key_id and key is None:
            raise self._missing_key([name])
        return b"".join(_unpacked(stored, key))

    def _keys(self) -> Iterator[StoreKey | None]:
        """The likeliest first. None stands for a blob that statekit did not encrypt."""
        yield from (*self.keyring.given, None)
        yield from filter(None, [self.keyring.default()])

    def _get(self, digest: str, key: StoreKey | None) -> bytes | None:
        return self._storage.get(str(BlobName(digest, key.id if key else None)))

    def _chunks(self, digest: str, *, keep: bool) -> list[bytes]:
        spoilt, tried = None, []
        for key in self._keys():
            tried.append(name := BlobName(digest, key.id if key else None))
            if (stored := self._get(digest, key)) is not None:
                found, chunks = hashlib.sha256(), []
                for chunk in _unpacked(stored, key):
                    found.update(chunk)
                    chunks += [chunk] * keep
                if found.hexdigest() == digest:
                    return chunks
                spoilt = name
        if others := [name for name in self._listed if name.digest == digest and name not in tried]:
            raise self._missing_key(others)
        raise DamagedSnapshotError(
            f"the snapshot is damaged: {spoilt or BlobName(digest)} in {self._storage.location} "
            f"{'does not match its hash' if spoilt else 'is missing'}",
            "Choose another; `statekit snapshots verify` shows which are sound.",
        )

    @cached_property
    def _listed(self) -> list[BlobName]:
        return self.names()

    def _missing_key(self, names: list[BlobName]) -> MissingKeyError:
        at_hand = [key.id for key in self._keys() if key]
        has = f"statekit has only {some(at_hand)}" if at_hand else "statekit has no key"
        return MissingKeyError(
            f"the snapshot is encrypted under the key {names[0].key_id}, and {has}",
            f"Set {VARIABLE} to that key, or put it back in {self.keyring.file}. The variable "
            "takes several keys, with commas between them.",
            code="missing-key",
        )


def _unpacked(stored: bytes | None, key: StoreKey | None) -> Iterator[bytes]:
    """As much as can be read. The caller finds out whether that is all."""
    packed = key.decrypt(stored) if key and stored else stored
    with suppress(zstandard.ZstdError):
        yield from zstandard.ZstdDecompressor().read_to_iter(packed or b"")

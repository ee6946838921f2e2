"""OpenTofu's state encryption, for the pbkdf2 key provider with the aes_gcm method."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import pbkdf2_hmac
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from statekit.errors import StatekitError, some
from statekit.state.text import to_utf8

NONCE_BYTES = 12
MAX_ITERATIONS = 20_000_000
_BACKUP_WORKS = "`statekit backup` still works."


class _Envelope(Struct):
    serial: int
    lineage: str
    meta: dict[str, bytes]
    encrypted_data: bytes
    encryption_version: str


class _Derivation(Struct, frozen=True):
    salt: bytes
    iterations: Annotated[int, Meta(ge=1, le=MAX_ITERATIONS)]
    hash_function: Literal["sha256", "sha512"]
    key_length: Literal[16, 24, 32]


@dataclass(frozen=True)
class Encryption:
    """What is needed to encrypt a state again as it was found."""

    meta: dict[str, bytes]
    key: bytes = field(repr=False)

    def encrypt(self, plaintext: bytes, serial: int, lineage: str) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(NONCE_BYTES)
        ciphertext = nonce + AESGCM(self.key).encrypt(nonce, plaintext, None)
        return msgspec.json.encode(_Envelope(serial, lineage, self.meta, ciphertext, "v0"))


def _envelope(data: bytes) -> _Envelope | None:
    try:
        return msgspec.json.decode(to_utf8(data), type=_Envelope)
    except (msgspec.DecodeError, RecursionError, StatekitError):
        return None


def is_envelope(data: bytes) -> bool:
    return _envelope(data) is not None


def decrypt(data: bytes) -> tuple[bytes, Encryption | None]:
    """Anything but an envelope comes back as it is; so does one with no passphrase set."""
    passphrase = os.environ.get("STATEKIT_PASSPHRASE")
    if not passphrase or not (envelope := _envelope(data)):
        return data, None
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce, ciphertext = envelope.encrypted_data[:NONCE_BYTES], envelope.encrypted_data[NONCE_BYTES:]
    for derivation in _derivations(envelope):
        key = _derive(passphrase, derivation)
        try:
            return AESGCM(key).decrypt(nonce, ciphertext, None), Encryption(envelope.meta, key)
        except (InvalidTag, ValueError):
            continue
    raise StatekitError(
        "STATEKIT_PASSPHRASE does not decrypt this state",
        "Check the passphrase. Chained key providers and a method with `aad` are not supported.",
    )


def _derivations(envelope: _Envelope) -> list[_Derivation]:
    if envelope.encryption_version != "v0":
        raise StatekitError(
            "the state has an encryption version unknown to statekit", _BACKUP_WORKS
        )
    found = []
    for stored in envelope.meta.values():  # An alias may stand for the name, so go by content.
        try:
            found.append(msgspec.json.decode(stored, type=_Derivation))
        except msgspec.DecodeError:
            continue
    if not found:
        raise StatekitError(
            f"the state is encrypted with {some(envelope.meta) or 'an unnamed key provider'}; "
            f"statekit decrypts only pbkdf2, up to {MAX_ITERATIONS:,} iterations",
            _BACKUP_WORKS,
        )
    return found


@lru_cache(maxsize=64)
def _derive(passphrase: str, how: _Derivation) -> bytes:
    secret = os.fsencode(passphrase)
    return pbkdf2_hmac(how.hash_function, secret, how.salt, how.iterations, how.key_length)

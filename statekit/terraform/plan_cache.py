"""Plans that showed no change, kept so that `--resume` need not run them again.

A plan holds secrets. So each is encrypted with a key that is derived from all that it was made
from, the state included, and only someone who has all of that can read it.
"""

import hashlib
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_cache_dir

from statekit.errors import StatekitError
from statekit.files import write_private

KEPT_FOR_DAYS = 7
_FORMAT = b"1"
_LARGEST_TO_READ = 10_000_000  # A larger file goes by its size and its time.


class KeptPlan(msgspec.Struct):
    arguments: list[str]
    said: bytes
    document: bytes


class PlanCache:
    def __init__(self, *, may_reuse: bool) -> None:
        self.may_reuse, self._folder = may_reuse, Path(user_cache_dir("statekit"), "plans")
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - KEPT_FOR_DAYS * 86_400:
                    path.unlink()

    def _path(self, inputs: bytes) -> Path:
        return self._folder / hashlib.sha256(b"name" + _FORMAT + inputs).hexdigest()

    def get(self, inputs: bytes) -> KeptPlan | None:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        with suppress(OSError, InvalidTag, ValueError):
            data = self._path(inputs).read_bytes() if self.may_reuse else b""
            plain = AESGCM(inputs).decrypt(data[:12], data[12:], _FORMAT)
            return msgspec.msgpack.decode(zlib.decompress(plain), type=KeptPlan)
        return None

    def put(self, inputs: bytes, plan: KeptPlan) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce, plain = os.urandom(12), zlib.compress(msgspec.msgpack.encode(plan), 1)
        with suppress(OSError, StatekitError):  # The plan is then run again, and no more.
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            write_private(self._path(inputs), nonce + AESGCM(inputs).encrypt(nonce, plain, _FORMAT))


def digest_of(words: Iterable[str], files: Iterable[tuple[str, Path]], scratch: Path) -> bytes:
    """The scratch folder has another name in each run, so that does not count."""
    digest, own = hashlib.sha256(), os.fsencode(scratch)
    for data in (
        *map(os.fsencode, words),
        *(os.fsencode(name) + b"\0" + _content(p) for name, p in files),
    ):
        digest.update(hashlib.sha256(data.replace(own, b"")).digest())
    return digest.digest()


def _content(path: Path) -> bytes:
    with suppress(OSError):
        size, changed = path.stat().st_size, path.stat().st_mtime_ns
        return path.read_bytes() if size <= _LARGEST_TO_READ else b"%d %d" % (size, changed)
    return b""


def files_under(folder: Path) -> Iterator[tuple[str, Path]]:
    """With their names beneath it. A link is followed unless it leads back."""
    seen = set()
    for name, children, files in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(name))
        children[:] = sorted(
            child
            for child in children
            if child[0] != "." and ".tfstate" not in child
            if os.path.realpath(os.path.join(name, child)) not in seen
        )
        paths = (Path(name, file) for file in sorted(files) if not file.startswith(".terragrunt-"))
        yield from (
            (str(p.relative_to(folder)), p)
            for p in paths
            if p.is_file() and ".tfstate" not in p.name
        )

"""A store in a local folder."""

import errno
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from statekit.backends.keys import StateKey
from statekit.backends.local.old_files import old_file
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.storage import FullError
from statekit.errors import StatekitError

_LONGEST_WRITE_SECONDS = 60


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.location = str(self.root)

    def put(self, name: str, data: bytes) -> None:
        with self._translated("write to"), self._draft(name, data) as draft:
            os.replace(draft, self.root / name)

    def put_new(self, name: str, data: bytes) -> bool:
        with self._translated("write to"), self._draft(name, data) as draft:
            try:
                os.link(draft, self.root / name)
            except FileExistsError:
                return False
        return True

    @contextmanager
    def _draft(self, name: str, data: bytes) -> Iterator[str]:
        folder = (self.root / name).parent
        _make_folder(folder)
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".")
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            yield draft
        finally:
            Path(draft).unlink(missing_ok=True)
        _sync(folder)

    def get(self, name: str) -> bytes | None:
        with self._translated("read"), suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def delete(self, name: str) -> None:
        with self._translated("delete from"):
            (self.root / name).unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        def unless_missing(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error  # An unreadable history must not pass for an empty one.

        with self._translated("read"):
            return sorted(
                f"{Path(parent).relative_to(self.root)}/{name}"
                for parent, _, names in os.walk(self.root / folder, onerror=unless_missing)
                for name in names
                if not name.startswith(".")
            )

    def content(self, name: str) -> Content | None:
        data = self.get(name)
        return None if data is None else Content(data)

    def old_copies(self, start: str) -> list[OldCopy]:
        """The drafts that killed processes left behind."""
        drafts = filter(None, map(_left_behind, (self.root / start).glob(".*")))
        return [draft._replace(name=start + draft.name) for draft in drafts]

    def has_a_key(self) -> bool:
        return False

    def under_key(self, key: StateKey) -> None:
        return None

    @contextmanager
    def _translated(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            remedy = (
                "Free some space, for example with `statekit snapshots prune`"
                if full
                else "Check it"
            )
            raise (FullError if full else StatekitError)(
                f"cannot {verb} the store {self.location}: {error.strerror}",
                f"{remedy}, or name another with --store.",
            ) from error


def _left_behind(draft: Path) -> OldCopy | None:
    def refuse() -> NoReturn:
        raise StatekitError("a run may still be writing it, so try again in a minute")

    with suppress(FileNotFoundError):
        is_new = time.time() - draft.stat().st_mtime < _LONGEST_WRITE_SECONDS
        return old_file(draft)._replace(delete=refuse) if is_new else old_file(draft)
    return None


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

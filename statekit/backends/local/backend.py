"""A state in a local file, under the POSIX lock that Terraform takes."""

import errno
import fcntl
import os
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from statekit.backends.base import MAX_STATE_BYTES, Backend, ConflictError, check_size
from statekit.backends.local import LocalKind
from statekit.backends.local.old_files import backups_of
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.old_copies import OldCopy
from statekit.errors import StatekitError

TORN_MARK = b"!"  # Every Terraform refuses a file that begins with it.
_PIECE = 2**16
_ANYONE_WRITES = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_WAIT = "Wait, or pass --lock-timeout 5m. A local lock ends with its process."


class LocalBackend(Backend):
    kind = LocalKind()
    is_local_file = is_named_by_path = True
    empty_means_missing = False

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self.path = Path(os.path.realpath(path))
        self._info_path = self.path.with_name(f".{self.path.name.removeprefix('.')}.lock.info")
        if self.path.parent.parent.name == "terraform.tfstate.d":
            self.workspace = self.path.parent.name
        self._locked: int | None = None
        self._created = False
        self._seen: tuple[int, ...] = ()  # The file's version when it was last read under the lock.

    @property
    def identity(self) -> str:
        return str(self.path)

    def reference(self) -> dict[str, Any]:
        if not self.path.is_file() and os.path.exists(self.location):
            raise StatekitError("this is not a regular file", "Save the state to a file first.")
        return {"kind": "local", "path": str(self.path)}

    def old_copies(self) -> list[OldCopy]:
        with _translated("read"):
            return backups_of(Path(self.location))

    def check_writable(self) -> None:
        super().check_writable()
        with _translated("lock"), suppress(FileNotFoundError):
            if not self.path.stat().st_mode & _ANYONE_WRITES or not os.access(self.path, os.W_OK):
                raise PermissionError(errno.EACCES, "the file is read-only")  # Even for root.

    def exists(self) -> bool:
        with _translated("read"):
            return self.path.exists()

    def read(self) -> bytes | None:
        with _translated("read"):
            if self._locked is not None:
                self._seen = _version(os.fstat(self._locked))
                os.lseek(self._locked, 0, os.SEEK_SET)
                data = _read_all(self._locked)
                return None if self._created and not data else data
            try:
                descriptor = os.open(self.location, os.O_RDONLY)
            except FileNotFoundError:
                return None
            try:
                return _read_all(descriptor)
            finally:
                os.close(descriptor)

    def holds(self, data: bytes) -> bool:
        """In pieces, since a second copy of a large state costs more than comparing it."""
        assert self._locked is not None
        with _translated("read"):
            pieces = (
                (os.pread(self._locked, _PIECE, at), at) for at in range(0, len(data), _PIECE)
            )
            is_whole = os.fstat(self._locked).st_size == len(data)
            return is_whole and all(piece == data[at : at + _PIECE] for piece, at in pieces)

    def last_write(self) -> datetime | None:
        with _translated("read"):
            return datetime.fromtimestamp(self.path.stat().st_mtime, UTC)

    def write(self, data: bytes, lock: Lock | None) -> None:
        """In place, since a waiting Terraform has the file open and would miss a rename. A
        write cut short could be valid JSON, so the first byte stays wrong until the end."""
        descriptor = self._locked
        assert descriptor is not None
        with _translated("write"):
            if not self.path.exists() or _version(self.path.stat()) != self._seen:
                raise ConflictError(
                    "another program changed the file meanwhile, without the lock",
                    "Close any editor that has it open, and run the command again.",
                )
            _write_at(descriptor, TORN_MARK, 0)
            os.fsync(descriptor)
            _write_at(descriptor, memoryview(data)[1:], 1)
            os.ftruncate(descriptor, len(data))
            os.fsync(descriptor)
            _write_at(descriptor, data[:1], 0)
            os.fsync(descriptor)

    def lock(self, info: LockInfo) -> Lock:
        self.check_writable()
        with _translated("lock"):
            self._created = not self.path.exists()
            if self._created:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                self._take(descriptor)
            except BaseException:
                os.close(descriptor)
                raise
        self._locked = descriptor
        with suppress(OSError):  # Only information: the lock holds without it.
            self._info_path.touch(mode=0o600)
            self._info_path.write_bytes(replace(info, path=self.location).to_json())
        return Lock(info.id)

    def _take(self, descriptor: int) -> None:
        opened = os.fstat(descriptor)
        try:
            _set_lock(descriptor)
        except (BlockingIOError, PermissionError):
            raise self._recorded_holder().refusal(_WAIT) from None
        if not os.path.samestat(opened, self.path.stat()):
            raise StatekitError("the file was replaced while it was being locked", "Try again.")

    def unlock(self, lock: Lock) -> None:
        if self._locked is None:
            return
        with suppress(OSError):
            self._info_path.unlink(missing_ok=True)
            if self._created and not os.fstat(self._locked).st_size:
                self.path.unlink()
        os.close(self._locked)
        self._locked = None

    def lock_holder(self) -> LockInfo | None:
        with _translated("read"), suppress(FileNotFoundError), self.path.open("rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return self._recorded_holder()
        return None

    def force_unlock(self, lock: Lock) -> bool:
        """The lock itself ends with its process; only the information file can be left."""
        recorded = self._recorded_holder().id
        if not recorded and not self.lock_holder():  # Killed before it could fill the file.
            with _translated("unlock"):
                self._info_path.unlink(missing_ok=True)
        if recorded != lock.id:
            return False
        if holder := self.lock_holder():
            raise holder.refusal("Its process is still running, and the lock will end with it.")
        with _translated("unlock"):
            self._info_path.unlink(missing_ok=True)
        return True

    def _recorded_holder(self) -> LockInfo:
        try:
            return LockInfo.parse(self._info_path.read_bytes())
        except OSError:
            return LockInfo.parse(b"")


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _set_lock(descriptor: int) -> None:
    if sys.platform == "linux":
        # Unlike lockf, this survives the closing of another descriptor for the same file.
        whole_file = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, whole_file)
    else:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _read_all(descriptor: int) -> bytes:
    found = os.fstat(descriptor)
    check_size(found.st_size)
    with open(descriptor, "rb", closefd=False) as file:
        data = file.read(-1 if stat.S_ISREG(found.st_mode) else MAX_STATE_BYTES + 1)
    check_size(len(data))
    return data


def _write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


@contextmanager
def _translated(verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        hint = "Free some space on its disk." if full else "Check the path and its permissions."
        raise StatekitError(f"cannot {verb} the state: {error.strerror}", hint) from error

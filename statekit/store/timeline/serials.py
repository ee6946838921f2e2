"""`@SERIAL`: an earlier content of a state, from its backend's versions or from the store."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from statekit.backends.base import Backend, DeniedError
from statekit.backends.versions import (
    ArchivedError,
    KeptVersion,
    NoSuchVersionError,
    Versions,
    download,
)
from statekit.errors import StatekitError, some
from statekit.state.text import to_utf8
from statekit.store.blobs import DamagedSnapshotError
from statekit.store.store import Store, sha256
from statekit.store.timeline.recorded import RecordedContent
from statekit.workers import Workers

NEAREST_SHOWN = 4
_HEAD_BYTES = 1024
# Plain and encrypted states alike give their serial before anything that is nested.
_SERIAL_IN_HEAD = re.compile(rb'[^{]*\{[^{\[]*"serial":\s*([0-9]{1,20})\s*,')


class _Numbered(msgspec.Struct):
    serial: int


class _Candidate(NamedTuple):
    serial: int
    name: str  # How the user can name this very one.
    read: Callable[[], bytes]
    digest: str | None = None  # Where it is known without reading.


def _serial_of(data: bytes) -> int | None:
    with suppress(msgspec.DecodeError, StatekitError, RecursionError):
        return msgspec.json.decode(to_utf8(data), type=_Numbered).serial
    return None


class SerialSearch:
    """Looks everywhere, since a serial is used again once an old content is copied back."""

    def __init__(
        self, store: Store, backend: Backend, recorded: Sequence[RecordedContent], serial: int
    ) -> None:
        self.store, self.backend, self.recorded, self.serial = store, backend, recorded, serial
        self.unread: defaultdict[str, list[str]] = defaultdict(list)  # Versions, by the cause.
        self.obstacles: list[str] = []  # Why it may exist although it was not found.

    def read(self) -> bytes:
        self.backend.reference()  # A location that is broken says so.
        candidates = [*self._kept(), *self._current(), *self._stored()]
        contents: dict[str, tuple[str, bytes]] = {}
        for found in candidates:
            if found.serial == self.serial and found.digest not in contents:
                try:
                    data = found.read()
                    contents.setdefault(found.digest or sha256(data), (found.name, data))
                except DamagedSnapshotError:
                    self.obstacles.append(f"It is {found.name}, which is damaged.")
        if len(contents) > 1:
            names = "; ".join(name for name, _ in contents.values())
            raise StatekitError(
                f"{len(contents)} different contents have the serial {self.serial}: {names}",
                "Write that version or snapshot in place of the serial. `statekit log` shows what "
                "each changed.",
            )
        for _, data in contents.values():
            return data
        raise self._not_found({found.serial for found in candidates} - {self.serial})

    def _not_found(self, known: set[int]) -> StatekitError:
        versions = self.backend.versions
        if versions and versions.are_enabled() is False:
            self.obstacles.append("The bucket does not keep versions.")
        elif versions is None:
            self.obstacles.append("This backend keeps no versions, so only snapshots count.")
        for cause, ids in self.unread.items():
            self.obstacles.append(f"It may be one that was not read ({cause}): {some(ids, 3)}.")
        nearest = sorted(known, key=lambda other: (abs(other - self.serial), other))[:NEAREST_SHOWN]
        listed = some(f"@{serial}" for serial in sorted(nearest))
        advice = f"The nearest are: {listed}." if nearest else "Check --state and --store."
        return StatekitError(
            f"no version or snapshot has the serial {self.serial}",
            " ".join([advice, *self.obstacles]),
        )

    def _current(self) -> Iterator[_Candidate]:
        data = self.backend.read() or b""
        if (serial := _serial_of(data)) is not None:
            yield _Candidate(
                serial, f"the state as it is now, {self.backend.location}", lambda: data
            )

    def _stored(self) -> Iterator[_Candidate]:
        # A snapshot comes first, since it has an ID.
        for found in sorted(self.recorded, key=lambda each: each.was_written):
            serial, digest = found.summary.serial, found.summary.sha256 or ""
            if serial is not None and not found.is_pruned:
                yield _Candidate(serial, found.name, partial(self.store.blobs.read, digest), digest)
            elif serial == self.serial:
                self.obstacles.append(f"The store had it as {found.name}, which was deleted.")

    def _kept(self) -> list[_Candidate]:
        versions = self.backend.versions
        if versions is None:
            return []
        if versions.go_by_serial:
            return self._by_serial(versions)
        try:
            found = list(Workers().stream(partial(self._peek, versions), versions.newest_first()))
        except DeniedError as error:
            self.obstacles.append(f"No version could be looked at: {error}")
            return []
        return [each for each in found if each]

    def _peek(self, versions: Versions, version: KeptVersion) -> _Candidate | None:
        read = partial(versions.read, version.id)
        name = f"?version={version.id}, from {version.time}"
        if version.serial is not None:
            return _Candidate(version.serial, name, read)
        _, head, error = download(versions, version, _HEAD_BYTES)
        if isinstance(error, ArchivedError | DeniedError):
            self.unread[error.diagnostics[0].message].append(version.id)
        elif error and not isinstance(error, NoSuchVersionError):
            raise error
        if not head:
            return None
        in_head = _SERIAL_IN_HEAD.match(head)
        serial = int(in_head[1]) if in_head else _serial_of(read())
        return None if serial is None else _Candidate(serial, name, read)

    def _by_serial(self, versions: Versions) -> list[_Candidate]:
        """That one, or else its neighbours."""

        def fetch(serial: int) -> list[_Candidate]:
            with suppress(NoSuchVersionError):
                data = versions.read(str(serial))
                return [_Candidate(serial, f"?version={serial}", lambda: data)]
            return []

        if exact := fetch(self.serial):
            return exact
        try:
            next(versions.newest_first(), None)  # It says so if none can be had.
        except StatekitError as error:
            self.obstacles.append(f"No version could be looked at: {error}")
        around = range(max(self.serial - NEAREST_SHOWN, 0), self.serial + NEAREST_SHOWN + 1)
        others = (serial for serial in around if serial != self.serial)
        return [each for found in Workers().stream(fetch, others) for each in found]

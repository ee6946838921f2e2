"""The earlier contents of a state, on a service that keeps them."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Protocol

from statekit.errors import StatekitError, some
from statekit.workers import Workers

LONGEST_GAP = 100  # Versions that go by serial are found by asking for each, until so many fail.


class NoSuchVersionError(StatekitError):
    def __init__(self, version: str) -> None:
        super().__init__(f"there is no version {version}", "`statekit versions` lists them.")


class ArchivedError(StatekitError):
    """The service has the version, but not at hand."""


class KeptVersion(NamedTuple):
    id: str
    time: str | None = None
    size: int | None = None
    data: bytes | None = None  # If the listing had to read it anyway.
    serial: int | None = None  # If the listing gives it.
    is_deletion: bool = False  # The state was deleted at that time, so there is nothing to read.


class Versions(Protocol):
    # Then each ID is a serial, and the listing gives every serial that may have a version.
    go_by_serial: bool

    def newest_first(self) -> Iterator[KeptVersion]: ...

    def read(self, version: str, first_bytes: int | None = None) -> bytes:
        """Takes an exact ID. With `first_bytes`, it may leave out the rest."""

    def are_enabled(self) -> bool | None:
        """None if the service will not say."""


class Download(NamedTuple):
    version: KeptVersion
    data: bytes | None = None
    error: StatekitError | None = None


def downloads(
    versions: Versions, workers: Workers, *, needed: int | None = None, since: str = ""
) -> Iterator[Download]:
    """Newest first, several at a time. Reading ahead pauses after `needed` versions, and after the
    first that is older than `since`, until the caller asks for another."""
    listed = versions.newest_first()

    def surely_needed() -> Iterator[KeptVersion]:
        for number, version in enumerate(listed, 1):
            yield version
            if number == needed or (version.time and version.time < since):
                return

    missing = 0
    for batch in (surely_needed(), listed):
        for found in workers.stream(lambda version: download(versions, version), batch):
            missing = missing + 1 if isinstance(found.error, NoSuchVersionError) else 0
            if not missing:
                yield found
            elif missing == LONGEST_GAP:
                return


def download(versions: Versions, version: KeptVersion, first_bytes: int | None = None) -> Download:
    if version.data is not None or version.is_deletion:
        return Download(version, version.data)
    try:
        return Download(version, versions.read(version.id, first_bytes))
    except StatekitError as error:
        return Download(version, error=error)


def newest_contents(versions: Versions, count: int) -> Iterator[Download]:
    """Without deletions. One that is archived has no data, and any other failure is raised."""
    every = downloads(versions, Workers(), needed=count)
    for found in islice((each for each in every if not each.version.is_deletion), count):
        if found.error and not isinstance(found.error, ArchivedError):
            raise found.error
        yield found


def read_by_prefix(versions: Versions, prefix: str) -> bytes:
    """An exact ID wins. A serial is a number, and so has no prefix: 4 never means 41."""
    if not prefix:
        raise StatekitError("the version is empty", "Check for a variable that is not set.")
    try:
        return versions.read(prefix)
    except NoSuchVersionError:
        listed = versions.newest_first()
        if versions.go_by_serial:
            next(listed, None)  # It says so if none can be had.
            raise
        fitting = [
            each.id for each in listed if each.id.startswith(prefix) and not each.is_deletion
        ]
        if not fitting:
            raise
    if len(fitting) > 1:
        raise StatekitError(
            f"several versions begin with {prefix}: {some(fitting)}", "Give more of the ID."
        )
    return versions.read(fitting[0])

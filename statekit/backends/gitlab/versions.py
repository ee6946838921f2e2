"""The versions that GitLab keeps of a state, one for each serial."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import httpx

from statekit.backends.http.client import HttpClient, unexpected
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.versions import KeptVersion, NoSuchVersionError
from statekit.errors import StatekitError

MOST_SERIALS = 10_000


class GitLabVersions:
    go_by_serial = True

    def __init__(self, client: HttpClient, url: str, current: Callable[[], bytes | None]) -> None:
        # The route of versions ends a name at a dot, unless the dot is escaped.
        folder, _, self.name = url.rpartition("/")
        self.url = f"{folder}/{self.name.replace('.', '%2E')}"
        self.client, self.current = client, current

    def are_enabled(self) -> bool:
        return True

    def newest_first(self) -> Iterator[KeptVersion]:
        data = self.current()
        try:
            serial = int(json.loads(data, parse_int=str)["serial"]) if data else -1
        except (ValueError, KeyError, TypeError):
            raise StatekitError("the current version has no serial", "Check the address.") from None
        if data and "." in self.name and self._fetch(str(serial)) is None:
            raise StatekitError(
                "this GitLab does not serve the versions of a state whose name has a dot",
                "`statekit snapshots list` shows statekit's own.",
            )
        for number in range(serial, -1, -1):  # They cannot be listed.
            yield KeptVersion(str(number), data=data if number == serial else None)

    def read(self, version: str, first_bytes: int | None = None) -> bytes:
        found = self._fetch(version) if version.isdecimal() else None
        if found is None:
            raise NoSuchVersionError(version)
        return found

    def old_copies(self) -> Iterator[OldCopy]:
        """One for each serial below the current one, whether it has a version or not."""

        def read(serial: str) -> Content | None:
            data = self._fetch(serial)
            return None if data is None else Content(data)

        def delete(serial: str) -> None:
            reply = self.client.request("DELETE", httpx.URL(f"{self.url}/versions/{serial}"))
            if reply.status not in (204, 404):
                raise unexpected(reply, "DELETE")

        for number, (serial, *_) in enumerate(islice(self.newest_first(), 1, None)):
            if number == MOST_SERIALS:
                raise StatekitError(
                    f"GitLab lists no versions, and those below {serial} were not tried"
                )
            yield OldCopy(self.name, serial, None, partial(read, serial), partial(delete, serial))

    def _fetch(self, serial: str) -> bytes | None:
        reply = self.client.request("GET", httpx.URL(f"{self.url}/versions/{serial}"))
        if reply.status not in (200, 404):
            raise unexpected(reply, "GET")
        return reply.body if reply.status == 200 else None

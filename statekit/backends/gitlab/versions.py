"""The versions that GitLab keeps of a state, one for each serial."""

import json
from collections.abc import Callable, Iterator

import httpx

from statekit.backends.base import KeptVersion, no_such_version
from statekit.backends.http.client import HttpClient, unexpected
from statekit.errors import StatekitError

LONGEST_GAP = 100  # They cannot be listed, so they are found by asking for each serial.


class GitLabVersions:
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
        missing = 0
        if data and "." in self.name and self._fetch(str(serial)) is None:
            raise StatekitError(
                "this GitLab does not serve the versions of a state whose name has a dot",
                "`statekit snapshots list` shows statekit's own.",
            )
        while serial >= 0 and missing < LONGEST_GAP:
            found = self._fetch(str(serial))
            if found is not None:
                yield KeptVersion(str(serial), None, len(found), found)
            serial, missing = serial - 1, 0 if found is not None else missing + 1

    def read(self, version: str) -> bytes:
        found = self._fetch(version) if version.isdecimal() else None
        if found is None:
            next(self.newest_first(), None)  # It says so if none can be had.
            raise no_such_version(version)
        return found

    def _fetch(self, serial: str) -> bytes | None:
        reply = self.client.request("GET", httpx.URL(f"{self.url}/versions/{serial}"))
        if reply.status not in (200, 404):
            raise unexpected(reply, "GET")
        return reply.body if reply.status == 200 else None

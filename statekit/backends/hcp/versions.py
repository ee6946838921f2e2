"""A workspace's state versions."""

from collections.abc import Iterator
from datetime import datetime

from statekit.backends.hcp.api import Api, Record, too_low
from statekit.backends.lock import timestamp
from statekit.backends.versions import ArchivedError, KeptVersion, NoSuchVersionError

_WITHOUT_CONTENT = ("pending", "discarded")


def cannot_read() -> Exception:
    return too_low("read the state", "read state versions")


class HcpVersions:
    go_by_serial = False

    def __init__(self, api: Api, workspace: str) -> None:
        self.api, self.workspace = api, workspace
        self._listed: dict[str, Record] = {}

    def are_enabled(self) -> bool:
        return True

    def records(self, page_size: int = 100) -> Iterator[Record]:
        """Newest first."""
        query = {
            "filter[organization][name]": self.api.organization,
            "filter[workspace][name]": self.workspace,
        }
        listed = self.api.records("state-versions", query, page_size)
        return (each for each in listed if each["attributes"].get("status") not in _WITHOUT_CONTENT)

    def newest_first(self) -> Iterator[KeptVersion]:
        for record in self.records():
            self._listed[record["id"]] = record
            found = record["attributes"]
            time = timestamp(datetime.fromisoformat(found["created-at"]))
            yield KeptVersion(record["id"], time, found.get("size"), serial=found.get("serial"))

    def read(self, version: str, first_bytes: int | None = None) -> bytes:
        """Only from the listing, since an ID alone could be that of another workspace."""
        if version not in self._listed and not any(
            each.id == version for each in self.newest_first()
        ):
            raise NoSuchVersionError(version)
        return self.download(self._listed[version])

    def download(self, record: Record) -> bytes:
        if "deleted" in record["attributes"].get("status", ""):
            raise ArchivedError(
                "the version's content was deleted", "Look at the retention policy."
            )
        url = record["attributes"].get("hosted-state-download-url")
        reply = self.api.request("GET", url, 403, 404) if url else None
        if reply is None or reply.status != 200:
            raise cannot_read()
        return reply.body

"""A workspace's state versions."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import islice

from statekit.backends.base import DeniedError
from statekit.backends.hcp.api import Api, Record, too_low
from statekit.backends.lock import timestamp
from statekit.backends.old_copies import Content, OldCopy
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

    def old_copies(self) -> Iterator[OldCopy]:
        def read(record: Record) -> Content:
            return Content(self.download(record))

        for record in islice(self.records(), 1, None):
            found, version = record["attributes"], record["id"]
            if found.get("status") == "backing_data_soft_deleted":
                yield OldCopy.soft_deleted(self.workspace, version, None)
            elif "deleted" not in found.get("status", ""):
                time = timestamp(datetime.fromisoformat(found["created-at"]))
                delete = partial(self._delete, version)
                yield OldCopy(self.workspace, version, time, partial(read, record), delete)

    def _delete(self, version: str) -> None:
        for action in ("soft_delete_backing_data", "permanently_delete_backing_data"):
            path = f"state-versions/{version}/actions/{action}"
            if self.api.request("POST", path, 400, 403, 404, 422).status >= 400:
                raise DeniedError(
                    "only Terraform Enterprise can delete a version, with an owner's token"
                )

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

"""The lock record that Terraform and OpenTofu write and read."""

import getpass
import json
import socket
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct, field
from msgspec.structs import astuple

from statekit.errors import LockedError

FREEZE = "statekit freeze"
_NAMES = ("ID", "Operation", "Info", "Who", "Version", "Created", "Path")


def timestamp(time: datetime) -> str:
    """These sort as the times do."""
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def now() -> str:
    return timestamp(datetime.now(UTC))


def age(time: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)} {unit}"
    return f"{max(int(seconds), 0)} s"


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user that has no name.
        user = "unknown"
    return f"{user}@{socket.gethostname()}"


class Lock(Struct, frozen=True):
    """A lock that is held. Its ID is the one asked for, unless the service chooses its own."""

    id: str
    record: bytes = b""  # As it was sent, if that is known. Some servers want it back.


class LockInfo(Struct, frozen=True):
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    operation: str = "statekit"
    info: str = ""
    who: str = field(default_factory=whoami)
    version: str = "statekit"
    created: str = field(default_factory=now)
    path: str = ""
    service_id: str = ""  # What `terraform force-unlock` takes, where that is not the ID.

    @property
    def shown_id(self) -> str:
        return self.service_id or self.id

    def to_json(self) -> bytes:
        """Exactly as Go would: OpenTofu's `force-unlock` compares the text."""
        fields = dict(zip(_NAMES, astuple(self), strict=False))
        text = json.dumps(fields, separators=(",", ":"), ensure_ascii=False)
        for char in "<>&\u2028\u2029":
            text = text.replace(char, f"\\u{ord(char):04x}")
        return text.encode(errors="replace")

    def as_lock(self) -> Lock:
        return Lock(self.id, self.to_json())

    @classmethod
    def parse(cls, data: bytes) -> "LockInfo":
        """An unreadable record is still a lock, with no details."""
        fields: object = None
        with suppress(ValueError, RecursionError):
            fields = json.loads(data)
        found = fields if isinstance(fields, dict) else {}
        return cls(*(str(found.get(name) or "") for name in _NAMES))

    def describe(self) -> str:
        purpose = ": ".join(filter(None, (self.operation, self.info)))
        details = [purpose, self._age(), f"lock ID {self.shown_id or 'unknown'}"]
        return f"locked by {self.who or 'another process'} ({', '.join(filter(None, details))})"

    def _age(self) -> str:
        try:
            return f"for {age(self.created)}"
        except (ValueError, TypeError):
            return ""

    def refusal(self, hint: str | None = None) -> LockedError:
        stale = f"If its holder is gone, run `statekit unlock --id {self.shown_id or 'ID'}`."
        error = LockedError(
            f"the state is {self.describe()}", hint or f"Wait, or pass --lock-timeout 5m. {stale}"
        )
        error.holder_id = self.id
        return error

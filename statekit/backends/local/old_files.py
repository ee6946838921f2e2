"""The backups that Terraform leaves beside a local state."""

import re
from datetime import UTC, datetime
from pathlib import Path

from statekit.backends.lock import timestamp
from statekit.backends.old_copies import Content, OldCopy
from statekit.errors import StatekitError
from statekit.files import read_bytes


def backups_of(state: Path) -> list[OldCopy]:
    """A write leaves NAME.backup, and each `terraform state` command leaves NAME.TIME.backup."""
    pattern = re.escape(state.name) + r"(\.[0-9]+)?\.backup"
    files = (file for file in state.parent.glob("*.backup") if re.fullmatch(pattern, file.name))
    own = [file for file in files if file.is_file() and file.resolve() != state.resolve()]
    return [old_file(file) for file in sorted(own, key=lambda file: -file.stat().st_mtime_ns)]


def old_file(file: Path) -> OldCopy:
    def read() -> Content | None:
        return Content(read_bytes(file, "backup", 1024)) if file.exists() else None

    def delete() -> None:
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            raise StatekitError(f"the file cannot be deleted: {error.strerror}") from error

    time = timestamp(datetime.fromtimestamp(file.stat().st_mtime, UTC))
    return OldCopy(file.name, "", time, read, delete)

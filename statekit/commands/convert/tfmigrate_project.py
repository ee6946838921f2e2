"""tfmigrate's own settings: where its migrations are, and which of them it has applied."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from statekit.errors import Diagnostic, StatekitError, note, plural, warning
from statekit.files import read_text
from statekit.hcl.blocks import read_file

SETTINGS_FILE = ".tfmigrate.hcl"
APPLIED = ".applied"  # The subfolder for migrations that have run. `apply` passes over it.


class Project(Struct, frozen=True):
    file: Path
    migrations: Path
    has_history: bool
    history_file: Path | None  # None where the history is in a bucket.

    @classmethod
    def around(cls, path: Path) -> "Project | None":
        """Its paths start where tfmigrate is run, which is taken to be beside the file."""
        start = Path(os.path.abspath(path))
        files = [*filter(None, [os.environ.get("TFMIGRATE_CONFIG")])]
        files += [os.path.relpath(folder / SETTINGS_FILE) for folder in (start, *start.parents)]
        file = next((Path(name) for name in files if os.path.isfile(name)), None)
        if file is None:
            return None
        blocks = read_file(file).sound_blocks("tfmigrate")
        folders = [block.attributes.get("migration_dir") for block in blocks]
        storages = [s for b in blocks for h in b.find("history") for s in h.find("storage")]
        paths = [storage.attributes.get("path") for storage in storages]
        return cls(
            file,
            file.parent / next((name for name in folders if isinstance(name, str)), "."),
            bool(storages),
            next((file.parent / name for name in paths if isinstance(name, str)), None),
        )

    def is_in(self, folder: Path) -> bool:
        return self.file.parent.samefile(folder) and self.migrations.is_dir()

    def owns(self, path: Path) -> bool:
        return path.resolve() in [own.resolve() for own in (self.file, self.history_file) if own]

    def advice(self, marking: Mapping[str, str], destination: Path | None) -> list[Diagnostic]:
        """`marking` has, for each migration's file, the command that marks it as applied."""
        applied = self.applied()
        commands = [text for name, text in marking.items() if applied is None or name in applied]
        if not commands:
            return []
        if applied is None:
            message = "tfmigrate keeps a history, and statekit takes every migration for pending"
            first = (
                "Leave out those that `tfmigrate list --status unapplied` shows, and mark the rest:"
            )
        else:
            message = f"tfmigrate has applied {plural(len(commands), 'migration')}"
            first = "Mark each as applied before you apply the folder, or it will run again:"
            if destination:
                message += f", and {destination / APPLIED} keeps those from running again"
                first = "To have them in statekit's history too, run:"
                return [note(message, "\n".join([first, *commands]), str(self.file))]
        return [warning(message, "\n".join([first, *commands]), str(self.file))]

    def applied(self) -> set[str] | None:
        """The names of the migrations' files, or None if there is a history that cannot be read."""
        if not self.has_history:
            return set()
        if self.history_file:
            with suppress(StatekitError, ValueError, KeyError, TypeError):
                return set(json.loads(read_text(self.history_file, "history"))["records"])
        return None

"""New files made from old ones. Nothing is ever overwritten or deleted."""

import difflib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from statekit.errors import Diagnostic, StatekitError, some
from statekit.results import Result


def refusal(problem: str, hint: str, where: str | None = None) -> StatekitError:
    """For what would convert to a file that runs, and gives another result than the old one."""
    return StatekitError.of([Diagnostic(problem, hint, where, code="not-convertible")])


class NewFile(Struct, frozen=True):
    source: Path
    original: str
    path: Path
    content: str


class Conversion(Struct):
    files: list[NewFile] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)  # Warnings are what needs a person.

    def diff(self) -> Iterator[str]:
        for file in self.files:
            old, new = file.original.splitlines(), file.content.splitlines()
            yield from difflib.unified_diff(old, new, str(file.source), str(file.path), lineterm="")

    def concluded(self, *, write: bool) -> Result:
        if write:
            self._write()
        files = [
            {"path": str(f.path), "source": str(f.source), "content": f.content, "written": write}
            for f in self.files
        ]
        return Result(diagnostics=self.notes, details={"files": files})

    def _write(self) -> None:
        paths = [file.path for file in self.files]
        if taken := [path for path in paths if path.exists() or paths.count(path) > 1]:
            raise StatekitError(
                f"this would overwrite {some(taken)}", "Move it, or write elsewhere."
            )
        for file in self.files:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            # The old file may hold secrets, so the new one is no more readable than it.
            file.path.touch(mode=file.source.stat().st_mode & 0o666 | 0o200, exist_ok=False)
            file.path.write_text(file.content, "utf-8")

"""Writing a refactoring's files, all or none, and keeping the patch that takes them back."""

import os
import shlex
import stat
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from platformdirs import user_data_dir

from statekit.commands.refactor.patch import as_patch
from statekit.config.files import configuration_files
from statekit.config.module import Code
from statekit.errors import StatekitError
from statekit.interrupts import uninterrupted
from statekit.refactor.repository import git_top
from statekit.refactor.rewrite import FileChange


def base_of(changes: Sequence[FileChange]) -> Path:
    """The folder in which `git apply` finds them all. In a repository it goes by the top."""
    common = Path(os.path.commonpath([Path.cwd(), *(each.path.parent for each in changes)]))
    return git_top(common) or common


def require_writable(changes: Sequence[FileChange]) -> None:
    for path in (each.path for each in changes):
        folder = next(each for each in path.parents if each.exists())
        for place in (folder, *[path] * path.exists()):
            if not os.access(place, os.W_OK) or (place == folder and not folder.is_dir()):
                hint = "Check its permissions, or choose another place."
                raise StatekitError("statekit cannot write here", hint, os.path.relpath(place))


def require_unchanged(code: Code, changes: Sequence[FileChange]) -> None:
    """Any file that was read counts, and so does a new one: it may refer to an old name."""
    expected: dict[Path, bytes | None] = {path: file.source for path, file in code.files.items()}
    expected |= {each.path: each.before for each in changes}
    for folder in code.modules:
        expected |= {path: None for path in configuration_files(folder) if path not in expected}
    for path, data in expected.items():
        if (path.read_bytes() if path.is_file() else None) != data:
            raise StatekitError(
                "this file has changed since statekit read the code, so nothing was written",
                "Run the command again.",
                os.path.relpath(path),
                code="file-changed",
            )


def save_reverse_patch(changes: Sequence[FileChange], base: Path) -> Path:
    """It may hold secrets, so it is private and never lies in the repository."""
    folder = Path(user_data_dir("statekit"), "patches")
    if (top := git_top(base)) and folder.resolve().is_relative_to(top):
        folder = Path(tempfile.gettempdir())
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        prefix = f"undo-{datetime.now(UTC):%Y%m%d-%H%M%S}-"
        with tempfile.NamedTemporaryFile(
            dir=folder, prefix=prefix, suffix=".patch", delete=False
        ) as file:
            file.write(as_patch((each.reversed() for each in changes), base).encode())
    except OSError as error:
        raise StatekitError(
            f"cannot save the patch that would undo this, so nothing was written: {error.strerror}",
            "Set XDG_DATA_HOME to a folder that you can write to.",
            str(folder),
        ) from error
    return Path(file.name)


def undo_command(changes: Sequence[FileChange], base: Path, patch: Path) -> str:
    """git writes each file anew, and would make a private one readable to all."""
    where = [] if base == Path.cwd() else ["-C", os.path.relpath(base)]
    commands = [["git", *where, "apply", "--whitespace=nowarn", str(patch)]]
    for path in (each.path for each in changes if each.before is not None):
        if not (mode := path.stat().st_mode & 0o777) & stat.S_IROTH:
            commands.append(["chmod", f"{mode:o}", "--", os.path.relpath(path)])
    return " && ".join(map(shlex.join, commands))


def write_files(changes: Sequence[FileChange]) -> None:
    """A failure puts back what was written. An interrupt waits for the end."""
    with uninterrupted(), ExitStack() as undo:
        for change in changes:
            try:
                _write(change, undo)
            except OSError as error:
                raise StatekitError(
                    f"cannot write the file, so none was changed: {error.strerror}",
                    "Correct that, and run the command again.",
                    os.path.relpath(change.path),
                ) from error
        undo.pop_all()
    for change in (each for each in changes if each.after is None):
        with suppress(OSError):  # Only if it is left empty.
            os.removedirs(change.path.parent)


def _write(change: FileChange, undo: ExitStack) -> None:
    path = change.path
    for folder in (each for each in reversed(path.parents) if not each.exists()):
        folder.mkdir()
        undo.callback(folder.rmdir)
    mode = change.mode if change.before is None else path.stat().st_mode & 0o7777
    _put(path, change.after, mode)
    undo.callback(_put, path, change.before, mode)


def _put(path: Path, data: bytes | None, mode: int | None) -> None:
    """By a rename, so that the file is never half written."""
    if data is None:
        path.unlink()
        return
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".statekit-") as folder:
        (draft := Path(folder, "file")).write_bytes(data)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)

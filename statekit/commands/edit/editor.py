"""The private file that the user's editor is opened on."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from statekit.errors import StatekitError
from statekit.files import read_bytes, write_private
from statekit.interrupts import uninterrupted

_NAME_ONE = (
    "Set VISUAL or EDITOR to an editor that waits until you close it, such as `code --wait`."
)


def editor_command() -> list[str]:
    try:
        words = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "")
    except ValueError:
        raise StatekitError(
            "the editor's command has a quote that is not closed", _NAME_ONE
        ) from None
    if not words:
        raise StatekitError("no editor is set", _NAME_ONE)
    return words


class EditedFile:
    """It has a folder of its own, so that the editor's swap and backup files go with it."""

    def __init__(self, editor: list[str], name: str, original: bytes) -> None:
        self.editor, self.original = editor, original
        self.path = Path(tempfile.mkdtemp(prefix="statekit-edit-"), name)
        write_private(self.path, original)

    def open_in_editor(self) -> bytes:
        # Ctrl-C belongs to the editor while it runs. Unlike SIG_IGN, a handler is not inherited.
        handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            # Standard output is for the result, which a program may be reading.
            code = subprocess.run([*self.editor, self.path], stdout=2, check=False).returncode
        except OSError as error:
            raise StatekitError(
                f"cannot run the editor {self.editor[0]}: {error.strerror}", _NAME_ONE
            ) from None
        finally:
            signal.signal(signal.SIGINT, handler)
        if code:
            raise StatekitError(f"the editor failed with exit code {code}", "Nothing was written.")
        edited = read_bytes(self.path, "edited file", 1024)
        if edited == self.original:
            raise StatekitError("the editor saved no change, so nothing was written", _NAME_ONE)
        return edited

    @property
    def holds_work(self) -> bool:
        size = self.path.stat().st_size if self.path.is_file() else 0
        return size > 0 and (size != len(self.original) or self.path.read_bytes() != self.original)

    def keep(self) -> None:
        self.path.chmod(0o600)  # An editor may have put a new file in its place.

    def delete(self) -> None:
        with uninterrupted():
            shutil.rmtree(self.path.parent, ignore_errors=True)

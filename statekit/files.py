"""Reading the files that users name, and writing files that may hold secrets."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from statekit.errors import StatekitError

_TERRAFORM_INPUTS = (
    *(".tf", ".tf.json", ".tofu", ".tofu.json", ".tfvars", ".tfvars.json"),
    *(".hcl", ".hcl.json", ".tfbackend", ".tftpl"),
)


def read_bytes(path: Path, what: str, limit_mb: int) -> bytes:
    limit = limit_mb * 1024 * 1024
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(-1 if path.is_file() else limit + 1)
    except OSError as error:
        raise StatekitError(
            f"cannot read the {what}: {error.strerror}", "Check the path.", str(path)
        ) from error
    if too_large or len(data) > limit:
        raise StatekitError(
            f"the {what} is over the limit of {limit_mb} MB",
            "Check that it is the right file, or split it.",
            str(path),
        )
    return data


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data))


def read_text(path: Path, what: str, limit_mb: int = 10) -> str:
    data = read_bytes(path, what, limit_mb)
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise StatekitError(
            f"the {what} is not UTF-8 or UTF-16 text", "Save it as UTF-8.", f"{path}:{line}"
        ) from error


class OutputFile:
    """A file that the user named for a command's output. It replaces only an earlier output of
    the same kind, and so never a state or anything that Terraform reads."""

    def __init__(
        self,
        path: Path,
        kind: str,
        is_of_that_kind: Callable[[bytes], bool],
        *,
        is_a_state: bool = False,
    ) -> None:
        self.path = path
        names = [path.name, path.resolve().name]
        is_input = any(name.endswith(_TERRAFORM_INPUTS) for name in names)
        if is_input or (not is_a_state and any(".tfstate" in name for name in names)):
            raise StatekitError(
                "Terraform would take a file of this name for its own",
                "Choose another name.",
                str(path),
                code="output-file",
            )
        old = read_bytes(path, "file", 1024) if path.is_file() else b""
        if old and not is_of_that_kind(old):
            raise StatekitError(
                f"this file exists, and is not {kind}",
                "Choose another name, or delete the file if nothing needs it.",
                str(path),
                code="output-file",
            )

    def write(self, data: bytes) -> None:
        write_private(self.path, data)


def write_private(path: Path, data: bytes) -> None:
    """Put a whole file, mode 0600, in place of whatever was there."""
    try:
        if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
            path.write_bytes(data)
            return
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".statekit-") as folder:
            draft = Path(folder, "file")
            draft.touch(mode=0o600)
            draft.write_bytes(data)
            draft.replace(path)
    except OSError as error:
        raise StatekitError(
            f"cannot write the file: {error.strerror}", "Choose another path.", str(path)
        ) from error

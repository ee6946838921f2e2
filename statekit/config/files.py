"""Which files of a folder Terraform and OpenTofu read."""

import os
import re
from pathlib import Path

from statekit.errors import StatekitError
from statekit.files import read_bytes

LOCK_FILE = ".terraform.lock.hcl"
_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_TOFU_SUFFIX = re.compile(r"\.tofu(?=(\.json)?$)")


def is_for_tofu(path: Path) -> bool:
    return bool(_TOFU_SUFFIX.search(path.name))


def is_local_source(source: str) -> bool:
    return source.startswith(("./", "../"))


def is_override(path: Path) -> bool:
    return bool(re.search(r"(^|_)override\.(tf|tofu)(\.json)?$", path.name))


def is_configuration_file(path: Path) -> bool:
    return path.name.endswith(_SUFFIXES) and path.name[0] not in ".#" and path.is_file()


def configuration_files(folder: Path) -> list[Path]:
    """Both Terraform's and OpenTofu's, in the order in which they are read: overrides last."""
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise StatekitError(
            f"cannot read the folder: {error.strerror}", "Check it.", str(folder)
        ) from error
    paths = filter(is_configuration_file, (folder / name for name in sorted(names)))
    return sorted(paths, key=is_override)


def files_read(folder: Path, *, by_tofu: bool) -> list[Path]:
    """Terraform skips a .tofu file, and OpenTofu the .tf file of the same name."""
    paths = configuration_files(folder)
    skipped = [path for path in paths if is_for_tofu(path)]
    if by_tofu:
        skipped = [path.with_name(_TOFU_SUFFIX.sub(".tf", path.name)) for path in skipped]
    return [path for path in paths if path not in skipped]


def mentions(path: Path, *words: bytes) -> bool:
    """Most files need not be parsed."""
    data = read_bytes(path, "configuration file", 100).replace(b"\0", b"")
    return any(word in data for word in words)

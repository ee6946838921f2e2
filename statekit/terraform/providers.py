"""The providers that `init` installed in a folder, offered to a scratch copy of it."""

import json
from pathlib import Path

from statekit.address.provider import PUBLIC_REGISTRIES
from statekit.errors import StatekitError
from statekit.terraform.workdir import Workdir


def plugin_dirs(workdir: Workdir) -> list[Path]:
    """Where each generation of Terraform keeps, or was told to find, a folder's providers."""
    data_dir = workdir.data_dir
    found = [data_dir / "providers", data_dir / "plugins", *data_dir.glob("plugins/*_*")]
    if (recorded := data_dir / "plugin_path").is_file():
        try:
            found += [workdir.path / path for path in json.loads(recorded.read_bytes())]
        except (ValueError, TypeError):
            raise StatekitError("the file is damaged", "Run init again.", str(recorded)) from None
    return [path for path in found if path.is_dir()]


def under_the_other_registry(workdir: Workdir, into: Path) -> list[Path]:
    """OpenTofu looks for Terraform's providers under its own registry's name, and the reverse."""
    installed = workdir.data_dir / "providers"
    for host, other in zip(PUBLIC_REGISTRIES, reversed(PUBLIC_REGISTRIES), strict=True):
        for platform in (installed / host).glob("*/*/*/*/"):
            package = platform.relative_to(installed / host)
            if not any((folder / other / package).exists() for folder in (installed, into)):
                (into / other / package).mkdir(parents=True)
                for file in platform.iterdir():  # OpenTofu does not follow a link to a folder.
                    (into / other / package / file.name).symlink_to(file.resolve())
    return [into] if into.exists() else []

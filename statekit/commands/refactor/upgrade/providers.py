"""The providers of an upgrade: those that are installed, and each one's schema, read once."""

import re
from collections.abc import Iterator
from pathlib import Path

from statekit.address.provider import Source
from statekit.config.files import LOCK_FILE
from statekit.config.module import cannot
from statekit.errors import StatekitError
from statekit.hcl import writing
from statekit.hcl.blocks import read_file
from statekit.services import Services
from statekit.state.model import version_tuple
from statekit.state.schemas import Schemas
from statekit.terraform import arguments
from statekit.terraform.binary import Binary, BinaryError
from statekit.terraform.providers import plugin_dirs
from statekit.terraform.workdir import Workdir

_PROGRAM = re.compile(r"terraform-provider-(.+?)_v([0-9]+\.[0-9]+\.[0-9]+)")


def installed_versions(folder: Path) -> dict[str, str]:
    """By the provider's type. Of several, the old `init` chose the newest."""
    cached = (path.parent for path in folder.glob(".terragrunt-cache/*/*/**/.terraform"))
    found = [pair for each in (folder, *cached) for pair in _installed_in(each)]
    return dict(sorted(found, key=lambda pair: version_tuple(pair[1])))


def _installed_in(folder: Path) -> Iterator[tuple[str, str]]:
    if (folder / LOCK_FILE).is_file():
        for block in read_file(folder / LOCK_FILE).find("provider"):
            yield block.labels[0].rpartition("/")[2], str(block.attributes.get("version"))
        return
    for place in (*plugin_dirs(Workdir(folder)), *folder.glob("terraform.d/plugins/*_*")):
        names = (_PROGRAM.match(path.name) for path in place.iterdir())
        yield from ((name[1], name[2]) for name in names if name)


class Installer:
    """It installs each provider into a folder of its own, as the user's `init` would."""

    def __init__(self, services: Services, program: str, scratch: Path) -> None:
        self._services, self._program, self._scratch = services, program, scratch
        self._results: dict[tuple[Source, tuple[str, ...]], Schemas | StatekitError] = {}

    @property
    def plugin_dirs(self) -> list[Path]:
        return sorted(self._scratch.glob("provider-*/.terraform/providers"))

    def schemas(self, source: Source, constraints: tuple[str, ...]) -> Schemas:
        if (key := (source, constraints)) not in self._results:
            try:
                self._results[key] = self._read(source, ", ".join(constraints))
            except BinaryError as error:
                named = " ".join((str(source), *constraints))
                problem = f"{Path(self._program).name} cannot install or run the provider {named}"
                self._results[key] = cannot(problem, error.diagnostics[0].hint or "")
        if isinstance(result := self._results[key], StatekitError):
            raise StatekitError.of(result.diagnostics)
        return result

    def _read(self, source: Source, constraint: str) -> Schemas:
        (folder := self._scratch / f"provider-{len(self._results)}").mkdir()
        entry = {"source": str(source)} | ({"version": constraint} if constraint else {})
        required = writing.block("required_providers", (), {source.type: writing.value(entry)})
        (folder / "main.tf").write_text(writing.block("terraform", (), required))
        unset = arguments.UNSET_IN_A_COPY | {"TF_CLI_ARGS_init": None, "TF_WORKSPACE": None}
        binary = Binary(self._program, folder, unset)
        binary.run(
            "init", "-no-color", *arguments.only(arguments.from_environment("init"), "plugin-dir")
        )

        def read() -> Schemas:
            self._services.workers.announce(f"Reading the schema of the provider {source}")
            return Schemas(binary.run("providers", "schema", "-json"))

        locked = read_file(folder / LOCK_FILE).blocks[0]
        return self._services.schemas.of((*locked.labels, locked.attributes.get("version")), read)

"""The `terraform_remote_state` blocks of a configuration, and overrides that redirect them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from statekit.config.files import files_read, mentions
from statekit.hcl.blocks import read_file
from statekit.hcl.values import is_literal
from statekit.hcl.writing import quoted
from statekit.state.remote_state import Reading
from statekit.terraform.binary import is_tofu
from statekit.terraform.workdir import Workdir

TYPE = "terraform_remote_state"
_ARGUMENTS = ("backend", "config", "workspace")
_UNKNOWN = "timestamp()"  # No plan knows it, so the read is put off and its outputs are unknown.


class RemoteStateBlock(Struct, eq=False):
    folder: Path
    name: str
    calls: list[str] = field(default_factory=list)  # Such as a.b for each use; "" for the root.
    values: dict[str, Any] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)

    @property
    def addresses(self) -> list[str]:
        """With no keys."""
        modules = ("".join(f"module.{n}." for n in call.split(".") if n) for call in self.calls)
        return [f"{module}data.{TYPE}.{self.name}" for module in modules]

    @property
    def targets(self) -> list[str]:
        """For -target, which cannot reach into a module that has keys."""
        tops = (call.partition(".")[0] for call in self.calls)
        return [f"module.{top}" if top else f"data.{TYPE}.{self.name}" for top in tops]

    @property
    def literal(self) -> Reading | None:
        """What it reads, if that takes no evaluation."""
        given = {name: self.values.get(name) for name in _ARGUMENTS}
        return Reading.of(given) if is_literal(given) else None

    def reporting(self) -> str:
        """An override that reads nothing, and shows in the plan what it would have read."""
        report = "".join(f"{name} = {self._original(name)}\n" for name in _ARGUMENTS)
        return self._override(**_local(_UNKNOWN), defaults=f"{{\n{report}}}")

    def holding(self, expressions: Sequence[str]) -> str:
        """A block that reads nothing, and shows in the plan the values of those expressions."""
        values = "".join(f"e{number} = (\n{text}\n)\n" for number, text in enumerate(expressions))
        return self._override(**_local(_UNKNOWN), defaults=f"{{\n{values}}}")

    def reading(self, file: Path) -> str:
        """An override that reads that file, whatever it would have read."""
        return self._override(**_local(quoted(str(file))))

    def redirected(self, files: Mapping[Reading, Path | None]) -> str:
        """An override that reads those files instead. None leaves the outputs unknown."""
        paths = {r: quoted(str(path)) if path else _UNKNOWN for r, path in files.items()}
        if literal := self.literal:
            return self._override(**_local(paths[literal])) if literal in paths else ""
        # Its instances may read different states, so each chooses for itself.
        digest = f"sha256(jsonencode([{', '.join(map(self._original, _ARGUMENTS))}]))"
        numbers = ", ".join(f'"{reading.digest}" = {n}' for n, reading in enumerate(paths, 1))
        arguments = {}
        for name in _ARGUMENTS:
            choices = [self._original(name), *(_local(path)[name] for path in paths.values())]
            arguments[name] = f"[{', '.join(choices)}][lookup({{{numbers}}}, {digest}, 0)]"
        return self._override(**arguments) if paths else ""

    def _original(self, name: str) -> str:
        return f"(\n{self.expressions.get(name, 'null')}\n)"

    def _override(self, **arguments: str) -> str:
        body = "".join(f"{name} = {expression}\n" for name, expression in arguments.items())
        return f"data {quoted(TYPE)} {quoted(self.name)} {{\n{body}}}\n"


def _local(path: str) -> dict[str, str]:
    return {"backend": '"local"', "config": f"{{ path = {path} }}", "workspace": '"default"'}


def find_blocks(workdir: Workdir, program: str) -> list[RemoteStateBlock]:
    """In the root module, and in each module that `init` recorded."""
    modules = {record["Key"]: record["Dir"] for record in workdir.installed_modules()} | {"": "."}
    by_folder: dict[Path, list[RemoteStateBlock]] = {}
    for call, relative in sorted(modules.items()):
        folder = Path(os.path.normpath(workdir.path / relative))
        if folder not in by_folder:
            by_folder[folder] = list(_blocks_in(folder, program)) if folder.is_dir() else []
        for block in by_folder[folder]:
            block.calls.append(call)
    return [block for blocks in by_folder.values() for block in blocks]


def _blocks_in(folder: Path, program: str) -> Iterator[RemoteStateBlock]:
    found: dict[str, RemoteStateBlock] = {}
    for path in (
        p for p in files_read(folder, by_tofu=is_tofu(program)) if mentions(p, TYPE.encode())
    ):
        for written in read_file(path).find("data"):
            if written.labels[:-1] == [TYPE]:
                name = written.require_sound().labels[-1]
                block = found.setdefault(name, RemoteStateBlock(folder, name))
                block.values |= written.attributes  # The user's own overrides come last.
                block.expressions |= written.expressions
    return iter(found.values())

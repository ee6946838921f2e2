"""Terragrunt's units: how to tell one, and which others it depends on."""

import os
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from statekit.errors import StatekitError
from statekit.hcl.blocks import Block, read_file
from statekit.terraform.binary import find_binary, is_terragrunt
from statekit.terraform.terragrunt.environment import chosen_file, confined_to

UNIT_FILE = "terragrunt.hcl"
STACK_FILE, STACK_FOLDER = "terragrunt.stack.hcl", ".terragrunt-stack"
DOWNLOAD_MARK = ".terragrunt-source-version"  # It stands in each copy of a unit's source.


def unit_file(folder: Path) -> Path | None:
    chosen = chosen_file(folder)
    names = [chosen] if chosen else [f"{UNIT_FILE}.json", UNIT_FILE]
    return next((folder / name for name in names if os.path.isfile(folder / name)), None)


def is_unit(folder: Path) -> bool:
    return unit_file(folder) is not None


def written_blocks(folder: Path) -> Block:
    """The unit's own file, without what it includes, and with no expression evaluated."""
    return read_file(unit_file(folder) or folder / UNIT_FILE)


def terragrunt_for(program: str | None, folder: Path) -> tuple[str, dict[str, str | None]]:
    """Terragrunt, and the environment that every run of it needs. That keeps it to the unit in
    `folder`, and makes it call `program` if that is a Terraform."""
    environment = confined_to(folder)
    if program is None or is_terragrunt(program):
        return find_binary(program, "terragrunt"), environment
    return find_binary(None, "terragrunt"), environment | {"TG_TF_PATH": find_binary(program)}


def declared_dependencies(folder: Path) -> list[Path]:
    """Those written as plain paths. Rendering a unit in a cycle never gets as far as saying so."""
    file = written_blocks(folder)
    paths = [block.attributes.get("config_path") for block in file.find("dependency")]
    for block in file.find("dependencies"):
        listed = block.attributes.get("paths")
        paths += listed if isinstance(listed, list) else []
    return [(folder / path).resolve() for path in paths if isinstance(path, str)]


def refuse_cycles(dependencies: Mapping[Path, Iterable[Path]]) -> None:
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        names = " -> ".join(os.path.relpath(path) for path in reversed(error.args[1]))
        raise StatekitError(
            f"these units depend on each other in a cycle: {names}",
            "Remove one of the dependencies.",
        ) from None


def require_generated_stack(folder: Path) -> None:
    """A stack's units exist only once Terragrunt has generated them."""
    if not os.path.isfile(folder / STACK_FILE):
        return
    for block in read_file(folder / STACK_FILE).find("unit", "stack"):
        path = block.attributes.get("path")
        places = [folder / STACK_FOLDER]
        if isinstance(path, str):
            places = [folder / STACK_FOLDER / path, folder / path]
        if not any(place.is_dir() for place in places):
            raise StatekitError(
                f"the stack's {block.type} {' '.join(block.labels)} has not been generated",
                "Run `terragrunt stack generate` there, or leave the folder out with --exclude.",
            )

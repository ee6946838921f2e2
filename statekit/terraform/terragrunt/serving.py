"""Giving Terragrunt a candidate's outputs when it asks for those of a dependency.

The shim runs this file in the folder where Terragrunt would run `terraform output -json`.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from statekit.backends import base
from statekit.backends.kind import BackendConfig
from statekit.backends.kinds import named_by
from statekit.state.text import Fields
from statekit.terraform.workdir import Workdir

_OFFERS, _SERVED = "dependencies.json", "served"
_NOT_OFFERED = 3


class Offer(msgspec.Struct):
    cache: str  # The name of the folder that Terragrunt copies the unit into.
    place: str | None  # Terragrunt may instead use a folder that has only the unit's backend.
    outputs: Fields


def offer(scratch: Path, offers: Mapping[str, Offer]) -> None:
    for name in (_OFFERS, _SERVED):
        (scratch / name).unlink(missing_ok=True)
    if offers:
        (scratch / _OFFERS).write_bytes(msgspec.json.encode(offers))


def served(scratch: Path) -> set[str]:
    path = scratch / _SERVED
    return set(path.read_text().split("\0")) if path.exists() else set()


def _offers(scratch: Path) -> dict[str, Offer]:
    path = scratch / _OFFERS
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Offer]) if path.exists() else {}


def offered_outputs(scratch: Path) -> list[str]:
    return [msgspec.json.encode(each.outputs).decode() for each in _offers(scratch).values()]


def has_served_all(scratch: Path) -> bool:
    return _offers(scratch).keys() <= served(scratch)


def take_as_served(scratch: Path) -> None:
    """For a plan that is reused, and was given the same outputs when it ran."""
    (scratch / _SERVED).write_text("\0".join(_offers(scratch)))


def place_of(config: BackendConfig) -> str | None:
    backend = named_by(config, "default")
    return base.place_of(backend) if backend else None


def _serve(scratch: Path) -> int:
    offers = _offers(scratch)
    pointer = Workdir(Path.cwd()).pointer()
    place = pointer and place_of(BackendConfig(pointer.type, pointer.settings, Path.cwd()))
    for name, found in offers.items():
        if found.cache in Path.cwd().parts or (place and place == found.place):
            with (scratch / _SERVED).open("a") as file:
                file.write(f"{name}\0")
            sys.stdout.buffer.write(msgspec.json.encode(found.outputs))
            return 0
    return _NOT_OFFERED


if __name__ == "__main__":
    sys.exit(_serve(Path(os.environ["STATEKIT_SCRATCH"])))

"""What is wrong with a state that parses as JSON, by JSON path and address."""

from typing import TypeVar

import msgspec
from msgspec import Raw

from statekit.errors import Diagnostic

T = TypeVar("T")
REPAIR = "Restore a snapshot with `statekit rollback ID`, or correct it with `statekit edit`."


class Faults(list[Diagnostic]):
    def add(self, path: str, address: object, problem: str, code: str = "invalid-state") -> None:
        owner = f" ({address})" if address else ""
        message = f"invalid state at {path}{owner}: {problem}"
        self.append(
            Diagnostic(message, REPAIR, code=code, addresses=(str(address),) if address else ())
        )

    def decode(
        self, decoder: msgspec.json.Decoder[T], raw: Raw | bytes, path: str, address: object = None
    ) -> T | None:
        try:
            return decoder.decode(raw)
        except msgspec.ValidationError as error:
            problem, _, inner = str(error).partition(" - at `$")
            self.add(path + inner.rstrip("`"), address, problem[0].lower() + problem[1:])
            return None

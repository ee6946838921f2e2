"""The parts of an address that is already text.

Nothing is validated, since a state may hold a resource whose name no address can spell.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from statekit.address.tokens import QUOTED

KEY = rf"\[(?:[0-9]+|{QUOTED})\]"
_STEP = re.compile(rf"(module\.[^.\[]+)({KEY})?")
_ADDRESS = re.compile(rf"((?:module\.[^.\[]+(?:{KEY})?\.)*)([^\[]*|.*?)({KEY})?", re.DOTALL)


class Parts(NamedTuple):
    module: str  # Empty for the root module.
    name: str  # Of a resource, an output or a module call.
    key: str  # With its brackets, or empty.

    @classmethod
    @lru_cache(maxsize=2**15)  # Each part of the diff asks again.
    def of(cls, address: str) -> "Parts":
        found = _ADDRESS.fullmatch(address)
        assert found
        return cls(found[1][:-1], found[2], found[3] or "")

    @property
    def type(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def without_key(self) -> str:
        return f"{self.module}.{self.name}" if self.module else self.name


def enclosing(module: str) -> list[str]:
    """Each call and each instance that holds this module, outermost first, and then itself."""
    ends = (end for step in _STEP.finditer(module) for end in (step.end(1), step.end()))
    return [module[:end] for end in dict.fromkeys(ends)]

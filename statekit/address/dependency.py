"""The entries of an object's `dependencies`: whole resources, of any mode."""

import re
from typing import NamedTuple

from statekit.address.model import is_identifier
from statekit.address.tokens import ANY_KEY, as_terraform_prints_it, tokenise
from statekit.errors import StatekitError

_STORED_MODES = ("resource", "data")
_KNOWN_MODES = (*_STORED_MODES, "ephemeral", "list")
# Nearly every dependency, told without the tokeniser.
_PLAIN = re.compile(
    r"(module\.N\.)*(data\.)?(?!module\.|data\.)N\.N".replace("N", r"[a-zA-Z_][\w-]*"), re.ASCII
)


class Dependency(NamedTuple):
    name: str  # As Terraform would write it back: with no module keys.
    mode: str  # The word before the type. One that statekit does not know is carried all the same.

    @property
    def is_stored(self) -> bool:
        return self.mode in _STORED_MODES

    @property
    def is_known(self) -> bool:
        return self.mode in _KNOWN_MODES


def is_dependency(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text) or parse_dependency(text))


def parse_dependency(text: str) -> Dependency | None:
    try:
        parts = tokenise(as_terraform_prints_it(text))
    except StatekitError:
        return None
    if not all(is_identifier(part.name) and part.key is not ANY_KEY for part in parts):
        return None
    module: list[str] = []
    while len(parts) > 1 and parts[0][:2] == ("module", None):
        module += ["module", parts[1].name]
        del parts[:2]
    names = [part.name for part in parts]
    if len(parts) == 2 and names[0] not in ("module", "data"):
        names.insert(0, "resource")
    if len(names) != 3 or any(part.key is not None for part in parts):
        return None
    return Dependency(".".join([*module, *names[names[0] == "resource" :]]), names[0])

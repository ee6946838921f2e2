"""What a fleet's entry adds to the environment and the arguments of Terraform."""

import os
import re

from msgspec import Struct

from statekit.errors import StatekitError

_REFERENCE = re.compile(r"\$(\$?)\{(\w+)\}")


class EntrySettings(Struct, frozen=True):
    """As written, with each `${NAME}` in place, so that a saved plan holds no secret."""

    env: dict[str, str] = {}
    tf_args: list[str] = []

    def environment(self) -> dict[str, str]:
        return {name: _filled(text) for name, text in self.env.items()}

    def arguments(self) -> list[str]:
        return [_filled(text) for text in self.tf_args]


def _filled(text: str) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        if not os.environ.get(found[2]):  # Terraform would fall back on another state's settings.
            raise StatekitError(
                f"the environment variable {found[2]} is empty or not set",
                "Set it, or choose other waves with --wave.",
            )
        return os.environ[found[2]]

    return _REFERENCE.sub(value_of, text)

"""The user's arguments for the binary. Those that would make a verification unsafe are refused."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from statekit.errors import StatekitError
from statekit.hcl.blocks import parse, read_file

_REFUSED = {
    **dict.fromkeys(
        ("state", "state-out", "backup", "chdir"), "the binary would not use the new state"
    ),
    **dict.fromkeys(("destroy", "refresh-only"), "the plan would prove nothing"),
    "out": "--verify-out saves the plan",
    "generate-config-out": "it writes to the configuration",
}
# These may name another backend, ask to migrate a state, or lead to the user's data folder.
UNSET_IN_A_COPY: dict[str, str | None] = dict.fromkeys(
    ["TF_DATA_DIR", "TF_CLI_ARGS"]
    + [f"TF_CLI_ARGS_{name}" for name in ("show", "providers", "plan", "import", "state")]
)


def _name(argument: str) -> str:
    return argument.lstrip("-").partition("=")[0] if argument.startswith("-") else ""


def split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise StatekitError("TF_CLI_ARGS has a quote that is not closed", "Correct it.") from None


def from_environment(command: str, environment: Mapping[str, str] = os.environ) -> list[str]:
    names = ("TF_CLI_ARGS", f"TF_CLI_ARGS_{command}")
    return split(" ".join(environment.get(name, "") for name in names))


def checked(arguments: Sequence[str], *, allowing: str = "") -> list[str]:
    for name in map(_name, arguments):
        if name in _REFUSED and name != allowing:
            raise StatekitError(
                f"-{name} cannot be passed to the binary: {_REFUSED[name]}",
                "Remove it from --tf-arg, TF_CLI_ARGS or Terragrunt's `extra_arguments`.",
            )
    return list(arguments)


def only(arguments: Sequence[str], *names: str) -> list[str]:
    """The flags of these names, each with its value."""
    return [argument for argument, is_named in _marked(arguments, names) if is_named]


def without(arguments: Sequence[str], *names: str) -> list[str]:
    return [argument for argument, is_named in _marked(arguments, names) if not is_named]


def _marked(arguments: Sequence[str], names: Sequence[str]) -> list[tuple[str, bool]]:
    return [
        (argument, _name(argument) in names or (_name(before) in names and "=" not in before))
        for before, argument in zip(("", *arguments), arguments, strict=False)
    ]


def values(arguments: Sequence[str], name: str) -> list[str]:
    return [
        argument.partition("=")[2] if "=" in argument else following
        for argument, following in zip(arguments, (*arguments[1:], ""), strict=False)
        if _name(argument) == name
    ]


def backend_settings(arguments: Sequence[str], folder: Path) -> dict[str, Any]:
    """What `-backend-config` gives, as NAME=VALUE or as a file."""
    settings: dict[str, Any] = {}
    for given in values(arguments, "backend-config"):
        name, equals, value = given.partition("=")
        if not equals:
            settings |= read_file(folder / given).require_sound().attributes
        elif value.startswith(("{", "[")):
            settings |= parse(given, "-backend-config").require_sound().attributes
        else:
            settings[name.strip()] = value
    return settings

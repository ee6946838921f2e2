"""The user's arguments for the binary. Those that would make a verification unsafe are refused."""

import os
import shlex
from collections.abc import Sequence

from statekit.errors import StatekitError

_REFUSED = {
    **dict.fromkeys(
        ("state", "state-out", "backup", "chdir"), "the binary would not use the new state"
    ),
    **dict.fromkeys(("destroy", "refresh-only"), "the plan would prove nothing"),
    "out": "--verify-out saves the plan",
    "generate-config-out": "it writes to the configuration",
}


def _name(argument: str) -> str:
    return argument.lstrip("-").partition("=")[0] if argument.startswith("-") else ""


def from_environment(command: str) -> list[str]:
    texts = (os.environ.get(name, "") for name in ("TF_CLI_ARGS", f"TF_CLI_ARGS_{command}"))
    try:
        return shlex.split(" ".join(texts))
    except ValueError:
        raise StatekitError("TF_CLI_ARGS has a quote that is not closed", "Correct it.") from None


def checked(arguments: Sequence[str]) -> list[str]:
    for name in map(_name, arguments):
        if name in _REFUSED:
            raise StatekitError(
                f"-{name} cannot be passed to the binary: {_REFUSED[name]}",
                "Remove it from --tf-arg or TF_CLI_ARGS.",
            )
    return list(arguments)


def only(arguments: Sequence[str], *names: str) -> list[str]:
    """The flags of these names, each with its value."""
    return [
        argument
        for before, argument in zip(("", *arguments), arguments, strict=False)
        if _name(argument) in names or (_name(before) in names and "=" not in before)
    ]

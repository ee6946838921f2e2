"""What people type out of habit from Terraform: it works, or the error gives the right form."""

import os
import re
import shlex
from collections.abc import Iterable
from typing import Any

from statekit.errors import StatekitError

_OTHER_NAMES = {
    "force-unlock": "Run `statekit unlock --id ID`.",
    "import": "Write an `import` step in a playbook, and run `statekit apply` on it.",
    "taint": "Write a `taint` step in a playbook, and run `statekit apply` on it.",
    "undo": "Run `statekit rollback`.",
}
_LOOKS_LIKE_AN_ADDRESS = re.compile(r"(?!.*\.tfstate$)(module|data|\w+_[\w*]+|\*+)\.[^/]+(\[.*)?")


def as_statekit_spells_them(arguments: list[str]) -> list[str]:
    if arguments[:1] == ["state"]:
        arguments = arguments[1:]
    name = arguments[0] if arguments else "--help"
    if name in ("help", "version"):
        return [*arguments[1:], f"--{name}"]
    if name.startswith("-chdir"):
        raise StatekitError("there is no -chdir", "Put `--state FOLDER` after the command.")
    if name in _OTHER_NAMES:
        raise StatekitError(f"there is no command {name}", _OTHER_NAMES[name])
    if name == "replace-provider":  # The legacy source -/aws is no flag.
        return [f"provider.{word[2:]}" if word.startswith("-/") else word for word in arguments]
    return arguments or [name]


def with_two_dashes(command: Any, arguments: list[str]) -> list[str]:
    """Terraform's `-state=x` would otherwise be read as `-s tate=x`."""
    for word in arguments:
        command = getattr(command, "commands", {}).get(word, command)
    takes_value = {n: not p.is_flag for p in command.params for n in p.opts if n.startswith("-")}
    corrected = list(arguments)
    for number, (before, word) in enumerate(zip(["", *arguments], arguments, strict=False)):
        if before == "--":
            break
        name = word.partition("=")[0]
        if takes_value.get(before):
            continue
        if word == "-auto-approve":
            corrected[number] = "--auto-approve"
        elif word == "-no-color":
            raise StatekitError("there is no -no-color", "Set NO_COLOR=1 instead.")
        elif name in ("-var", "-var-file") and "--tf-arg" in takes_value:
            hint = f"For Terraform's variables, write `--tf-arg={name}=...`."
            own = f" For a playbook's, write -{name}." * (f"-{name}" in takes_value)
            raise StatekitError(f"{name} is Terraform's flag", hint + own)
        elif f"-{name}" in {*takes_value, "--help"}:
            raise StatekitError(f"{name} has one dash", f"statekit's flags take two: -{name}")
    return corrected


def refuse_extra_arguments(name: str, command: Any, extra: list[str]) -> None:
    hint = f"`{name} --help` shows what it takes."
    if any("--state" in parameter.opts for parameter in command.params):
        flags = shlex.join(word for state in extra for word in ("--state", state))
        hint = f"A state goes after a flag: `{flags}`. {hint}"
    raise StatekitError(f"unexpected extra argument {shlex.join(extra)}", hint)


def looks_like_an_address(text: str) -> bool:
    is_a_file = os.path.lexists(text.partition("@")[0])
    return bool(_LOOKS_LIKE_AN_ADDRESS.fullmatch(text)) and not is_a_file


def refuse_addresses_as_states(locations: Iterable[str]) -> None:
    """For `list`, which takes states where `terraform state list` takes addresses."""
    for text in locations:
        if looks_like_an_address(text):
            hint = f"If it is an address, run `statekit list --match {shlex.quote(text)}`."
            raise StatekitError(f"there is no state file or folder {text}", hint)

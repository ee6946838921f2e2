"""Running Terraform, OpenTofu or Terragrunt as a child that can always be stopped."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from statekit.errors import StatekitError
from statekit.interrupts import pause, uninterrupted

GRACE_SECONDS = 5
MAX_MESSAGE_LINES = 40
_QUIET = {"TF_INPUT": "0", "TF_IN_AUTOMATION": "1", "CHECKPOINT_DISABLE": "1"}
_QUIET |= {"TG_NON_INTERACTIVE": "true", "TG_NO_COLOR": "true", "TG_TF_FORWARD_STDOUT": "true"}
_SECRET_VARIABLE = re.compile(r"TOKEN|SECRET|PASSWORD|PASSPHRASE|_KEY|CONN_STR|CREDENTIAL")


class BinaryError(StatekitError):
    """The binary failed. The hint holds its own message."""


def find_binary(given: str | None, *defaults: str) -> str:
    names = [given] if given else defaults
    for name in names:
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise StatekitError(
        f"cannot find the program {' or '.join(names)}",
        "Install it, or name it with --binary or STATEKIT_BINARY.",
    )


def is_terragrunt(program: str | None) -> bool:
    return "terragrunt" in Path(program or "").name


def is_tofu(program: str) -> bool:
    return "tofu" in Path(program).name


class Program(NamedTuple):
    is_tofu: bool
    release: tuple[int, ...]

    def __str__(self) -> str:
        return f"{'OpenTofu' if self.is_tofu else 'Terraform'} {'.'.join(map(str, self.release))}"


class Binary(Struct, frozen=True):
    path: str
    folder: Path
    environment: Mapping[str, str | None]  # None unsets a variable.
    prefix: Sequence[str] = ()

    def full_environment(self) -> dict[str, str]:
        merged = {**os.environ, **_QUIET, "PWD": str(self.folder.absolute()), **self.environment}
        return {name: value for name, value in merged.items() if value is not None}

    def run(self, *arguments: str) -> bytes:
        return self.run_to_a_code(arguments, (0,))[1]

    def run_to_a_code(self, arguments: Sequence[str], good: Sequence[int]) -> tuple[int, bytes]:
        environment = self.full_environment()
        title = f"{Path(self.path).name} {arguments[0]}"
        try:
            child = subprocess.Popen(
                [self.path, *self.prefix, *arguments],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # So that its providers can be stopped with it.
            )
        except OSError as error:
            raise StatekitError(
                f"cannot run {self.path} in {self.folder}: {error.strerror}", "Check both paths."
            ) from error
        with child:
            try:
                output, errors = _wait(child, title)
            except BaseException:
                _stop(child)
                raise
        if child.returncode not in good:
            raise BinaryError(f"`{title}` failed", _message(errors, environment))
        return child.returncode, output


def _wait(child: subprocess.Popen[bytes], title: str) -> tuple[bytes, bytes]:
    given = os.environ.get("STATEKIT_BINARY_TIMEOUT") or "3600"
    if not given.isdecimal():
        raise StatekitError("STATEKIT_BINARY_TIMEOUT is not a whole number", "Give it in seconds.")
    deadline = time.monotonic() + int(given)
    while time.monotonic() < deadline:
        try:
            return child.communicate(timeout=0.2)
        except subprocess.TimeoutExpired:
            pause(0)
    raise StatekitError(
        f"`{title}` did not finish in {given} s, and was stopped",
        "Run it by hand to see why, or raise STATEKIT_BINARY_TIMEOUT.",
    )


def _stop(child: subprocess.Popen[bytes]) -> None:
    with uninterrupted(), suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
        os.killpg(child.pid, signal.SIGKILL)


def _message(errors: bytes, environment: Mapping[str, str]) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", errors.decode(errors="replace"))
    for name, value in environment.items():
        if len(value) >= 8 and _SECRET_VARIABLE.search(name.upper()):
            text = text.replace(value, "(sensitive)")
    text = re.sub(r"://[^/@\s]*@", "://", text)
    lines = [line.strip("╷╵").removeprefix("│").rstrip() for line in text.splitlines()]
    return (
        "\n".join([line for line in lines if line.strip()][:MAX_MESSAGE_LINES])
        or "It said nothing."
    )

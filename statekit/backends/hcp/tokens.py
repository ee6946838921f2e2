"""A host's API token, from where Terraform looks for one."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from statekit.backends.base import DeniedError, timeout_seconds
from statekit.backends.hcp import token_in
from statekit.backends.options import read_secret

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|(?:#|//)[^\n]*|/\*.*?\*/", re.DOTALL)
_BLOCK = re.compile(rf'\b(credentials(?:_helper)?)\s+"([^"]*)"\s*\{{((?:{_STRING}|[^}}"])*)\}}')


def advice(host: str) -> str:
    variable = host.replace("-", "__").replace(".", "_")
    return f"Run `terraform login {host}`, or set TF_TOKEN_{variable}."


@lru_cache(maxsize=8)
def token_for(host: str) -> str:
    """A variable, then the CLI's configuration, then its credentials program."""
    if token := token_in(os.environ, host):
        return token
    blocks = list(_configured())
    for kind, name, body in reversed(blocks):
        if (kind, name.lower()) == ("credentials", host) and body.get("token"):
            return str(body["token"])
    for kind, name, body in blocks:
        if kind == "credentials_helper" and (
            token := _from_helper(name, body.get("args") or [], host)
        ):
            return token
    raise DeniedError(f"there is no API token for {host}", advice(host))


def _files() -> list[Path]:
    """Later ones win. OpenTofu's come first, so that they count only where Terraform has none."""
    if chosen := os.environ.get("TF_CLI_CONFIG_FILE") or os.environ.get("TERRAFORM_CONFIG"):
        return [Path(chosen)]
    home = Path.home()
    tofus = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "opentofu")
    found = []
    for main, folder in ((home / ".tofurc", tofus), (home / ".terraformrc", home / ".terraform.d")):
        found += [
            folder / "tofurc",
            main,
            *sorted([*folder.glob("*.tfrc"), *folder.glob("*.tfrc.json")]),
        ]
    return found


def _configured() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each `credentials` and `credentials_helper` block, with its label and its body."""
    for path in filter(os.path.isfile, _files()):
        text = read_secret(str(path), "the CLI's configuration")
        try:
            yield from _of_json(text) if text.startswith("{") else _of_hcl(text)
        except (ValueError, AttributeError):
            raise DeniedError(
                f"the CLI's configuration {path} cannot be read", "Correct it."
            ) from None


def _of_json(text: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    document = json.loads(text)
    for kind in ("credentials", "credentials_helper"):
        yield from ((kind, name, dict(body)) for name, body in (document.get(kind) or {}).items())


def _of_hcl(text: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """These blocks hold only a string or a list of strings."""
    for kind, name, body in _BLOCK.findall(_COMMENT.sub(lambda found: found[1] or "", text)):
        strings = [json.loads(each) for each in re.findall(_STRING, body)]
        token = re.search(rf"\btoken\s*=\s*({_STRING})", body)
        yield kind, name, {"token": token and json.loads(token[1]), "args": strings}


def _from_helper(name: str, arguments: list[str], host: str) -> str | None:
    folder = Path.home() / ".terraform.d/plugins"
    patterns = (
        f"{above}terraform-credentials-{name}{version}"
        for above in ("", "*/")
        for version in ("", "_v*")
    )
    for program in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
        with suppress(OSError, subprocess.SubprocessError, ValueError, AttributeError):
            command = [str(program), *arguments, "get", host]
            done = subprocess.run(
                command, capture_output=True, check=True, timeout=timeout_seconds()
            )
            return str(json.loads(done.stdout).get("token") or "")
        raise DeniedError(f"the credentials program {program} failed", "Run it by hand to see why.")
    return None

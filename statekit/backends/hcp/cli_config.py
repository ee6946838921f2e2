"""The blocks of Terraform's CLI configuration that give a host's token and its services."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from statekit.backends.base import DeniedError
from statekit.backends.options import read_secret

_TYPES = ("credentials", "credentials_helper", "host")
_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|(?:#|//)[^\n]*|/\*.*?\*/", re.DOTALL)
_FLAT = rf'{_STRING}|[^{{}}"]'
_BLOCK = re.compile(
    rf'\b({"|".join(_TYPES)})\s+"([^"]*)"\s*\{{((?:{_FLAT}|\{{(?:{_FLAT})*\}})*)\}}'
)
_SERVICE = re.compile(rf'"?([\w.-]+)"?\s*=\s*({_STRING})')


class Block(NamedTuple):
    label: str
    body: dict[str, Any]


def blocks(wanted: str) -> list[Block]:
    """Those of that type. A later one wins."""
    return [Block(name, body) for kind, name, body in _configured() if kind == wanted]


def bodies_for(host: str, wanted: str) -> list[dict[str, Any]]:
    """The one that wins comes first."""
    found = reversed(blocks(wanted))
    return [body for label, body in found if label.lower().removesuffix(":443") == host]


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
    """Each block's type, label and body."""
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
    for kind in _TYPES:
        yield from ((kind, name, dict(body)) for name, body in (document.get(kind) or {}).items())


def _of_hcl(text: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """These blocks hold only a string, or a list or a map of strings."""
    for kind, name, body in _BLOCK.findall(_COMMENT.sub(lambda found: found[1] or "", text)):
        strings = [json.loads(each) for each in re.findall(_STRING, body)]
        token = re.search(rf"\btoken\s*=\s*({_STRING})", body)
        services = {key: json.loads(url) for key, url in _SERVICE.findall(body)}
        found = {"token": token and json.loads(token[1]), "args": strings, "services": services}
        yield kind, name, found

"""A host's API token, from where Terraform looks for one."""

import json
import os
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from statekit.backends.base import DeniedError, timeout_seconds
from statekit.backends.hcp import token_in
from statekit.backends.hcp.cli_config import blocks, bodies_for


def advice(host: str) -> str:
    variable = host.replace("-", "__").replace(".", "_")
    return f"Run `terraform login {host}`, or set TF_TOKEN_{variable}."


@lru_cache(maxsize=8)
def token_for(host: str) -> str:
    """A variable, then the CLI's configuration, then its credentials program."""
    if token := token_in(os.environ, host):
        return token
    for body in bodies_for(host, "credentials"):
        if body.get("token"):
            return str(body["token"])
    for name, body in blocks("credentials_helper"):
        if token := _from_helper(name, body.get("args") or [], host):
            return token
    raise DeniedError(f"there is no API token for {host}", advice(host))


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

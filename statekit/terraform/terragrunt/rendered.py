"""A unit's configuration as `terragrunt render` gives it, with its includes and expressions."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import Any

from msgspec import Struct, ValidationError, convert, to_builtins

from statekit.errors import StatekitError
from statekit.terraform.binary import Binary
from statekit.terraform.terragrunt import shim, terragrunt_for

_SELECTS = re.compile(r"""\bworkspace\s+(?:select|new)\s+(?:-\S+\s+)*["']?([^\s;&|"']+)""")
_LARGEST_SCRIPT = 100_000
_DOWNLOAD = "init-from-module"
# Those that decide which state is in use. For credentials, a later one wins.
_STATE_COMMANDS = ("plan", "apply", "state")


class _ExtraArguments(Struct):
    commands: list[str] | None = None
    arguments: list[str] | None = None
    env_vars: dict[str, str] | None = None


class _Hook(Struct, rename={"condition": "if"}, omit_defaults=True):
    commands: list[str] | None = None
    execute: list[str] | None = None
    condition: bool | None = None
    working_dir: str | None = None


class _Terraform(Struct):
    source: str | None = None
    include_in_copy: list[str] | None = None
    exclude_from_copy: list[str] | None = None
    extra_arguments: dict[str, _ExtraArguments] | None = None
    before_hook: dict[str, _Hook] | None = None
    after_hook: dict[str, _Hook] | None = None


class _Dependency(Struct):
    config_path: str | None = None
    skip_outputs: bool | None = None
    enabled: bool | None = None


class _Dependencies(Struct):
    paths: list[str] | None = None


class Rendered(Struct):
    """It leaves out the unit's inputs. What is left may still hold secrets: never show it."""

    terraform: _Terraform | None = None
    remote_state: dict[str, Any] | None = None
    generate: dict[str, dict[str, Any]] | None = None
    dependency: dict[str, _Dependency] | None = None
    dependencies: _Dependencies | None = None
    download_dir: str | None = None
    terraform_binary: str | None = None
    iam_role: str | None = None
    iam_assume_role_duration: int | None = None
    iam_assume_role_session_name: str | None = None
    iam_web_identity_token: str | None = None

    def dependency_paths(self) -> list[str]:
        paths = [each.config_path for each in (self.dependency or {}).values() if each.config_path]
        return paths + ((self.dependencies and self.dependencies.paths) or [])

    def read_paths(self) -> list[str]:
        """Of the dependencies whose outputs are read."""
        read = (d for d in (self.dependency or {}).values() if d.enabled is not False)
        return [each.config_path for each in read if each.config_path and not each.skip_outputs]

    def _extras(self, command: str) -> list[_ExtraArguments]:
        blocks = (self.terraform and self.terraform.extra_arguments) or {}
        return [block for block in blocks.values() if command in (block.commands or ())]

    def arguments(self, command: str) -> list[str]:
        return [word for block in self._extras(command) for word in block.arguments or ()]

    def variables(self, *commands: str) -> dict[str, str]:
        """What `extra_arguments` adds to the environment of those commands."""
        found: dict[str, str] = {}
        for block in (b for command in commands or _STATE_COMMANDS for b in self._extras(command)):
            for name, value in (block.env_vars or {}).items():
                if name in ("TF_WORKSPACE", "TF_DATA_DIR") and found.get(name, value) != value:
                    raise StatekitError(
                        f"`extra_arguments` sets {name} both to {found[name]} and to {value}",
                        "Give it one value, or name the state by its URL.",
                    )
                found[name] = value
        return found

    def download_hooks(self, folder: Path) -> dict[str, Any]:
        """They may add files to the module, such as a backend block."""
        found: dict[str, Any] = {}
        for kind in ("before_hook", "after_hook"):
            for name, hook in (getattr(self.terraform, kind, None) or {}).items():
                if _DOWNLOAD in (hook.commands or ()):
                    place = str(folder / (hook.working_dir or ""))
                    only = {"commands": [_DOWNLOAD], "working_dir": place}
                    found.setdefault(kind, {})[name] = to_builtins(hook) | only
        return found

    def workspaces_of_hooks(self, folder: Path) -> set[str]:
        """Those that a hook selects before a command reads the state. A name that still has a `$`
        in it cannot be told."""
        terraform = self.terraform or _Terraform()
        hooks = [(h, {*_STATE_COMMANDS, "init"}) for h in (terraform.before_hook or {}).values()]
        hooks += [(hook, {"init"}) for hook in (terraform.after_hook or {}).values()]
        return {
            name
            for hook, commands in hooks
            if hook.condition is not False and commands.intersection(hook.commands or ())
            for name in _selected_by(hook, folder, os.environ | self.variables())
        }

    @property
    def depends_on_order(self) -> bool:
        """Whether two `extra_arguments` blocks set one thing. Then the later block wins."""
        blocks = ((self.terraform and self.terraform.extra_arguments) or {}).values()
        variables = {pair for block in blocks for pair in (block.env_vars or {}).items()}
        backends = sum("backend-config" in " ".join(block.arguments or ()) for block in blocks)
        return len(dict(variables)) < len(variables) or backends > 1


def _selected_by(hook: _Hook, folder: Path, environment: Mapping[str, str]) -> Iterator[str]:
    """In its command, and in any script that the command names."""
    command = " ".join(hook.execute or ())
    for name in _SELECTS.findall(command):
        yield Template(name).safe_substitute(environment)
    for word in command.split():
        with suppress(OSError):
            script = folder / (hook.working_dir or "") / word
            if script.is_file() and script.stat().st_size < _LARGEST_SCRIPT:
                yield from _SELECTS.findall(script.read_text(errors="replace"))


def render(folder: Path, program: str | None) -> Rendered:
    path, environment = terragrunt_for(program, folder)
    # Rendering initialises each dependency: keep that out of the user's tree.
    with tempfile.TemporaryDirectory(prefix="statekit-") as scratch:
        environment["TG_DOWNLOAD_DIR"] = os.environ.get("TG_DOWNLOAD_DIR", scratch)
        if chosen := environment.get("TG_TF_PATH"):  # It may not be the one that the units use.
            workspace = os.environ.get("TF_WORKSPACE") or "default"
            environment |= shim.install(Path(scratch).resolve(), chosen, workspace)
        terragrunt = Binary(path, folder, environment)
        rendered = _decoded(terragrunt.run("render", "--json"))
        if rendered.terraform and rendered.depends_on_order:
            # As JSON the blocks are sorted by name. As HCL they keep their order.
            text, blocks = (
                terragrunt.run("render").decode(),
                rendered.terraform.extra_arguments or {},
            )
            names = sorted(blocks, key=lambda name: text.find(f'extra_arguments "{name}"'))
            rendered.terraform.extra_arguments = {name: blocks[name] for name in names}
    return rendered


def _decoded(output: bytes) -> Rendered:
    try:
        return convert(json.loads(output), Rendered)
    except (ValueError, ValidationError):
        raise StatekitError(
            "`terragrunt render --json` did not print a unit's configuration",
            "Use Terragrunt 0.77 or later, or name the states by their S3 prefix or a fleet file.",
        ) from None

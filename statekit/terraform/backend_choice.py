"""Which backend the binary would use in a folder. Whatever is in doubt is an error."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from statekit.backends.kind import BackendConfig, Settings
from statekit.backends.kinds import kind_of_configuration
from statekit.backends.urls import without_secrets
from statekit.config.backend import BackendBlock
from statekit.config.files import LOCK_FILE, configuration_files
from statekit.errors import StatekitError, some
from statekit.hcl.values import COMPUTED
from statekit.terraform import arguments
from statekit.terraform.backend_hash import is_unchanged, spelt
from statekit.terraform.binary import is_terragrunt, is_tofu
from statekit.terraform.workdir import RUN_INIT, Pointer, Workdir

# The settings that decide which state is meant, and how it is locked.
_DECISIVE = (
    *("bucket", "key", "workspace_key_prefix", "dynamodb_table", "use_lockfile"),
    *("endpoint", "endpoints.s3", "address", "lock_address", "path", "workspace_dir"),
    *("prefix", "storage_custom_endpoint", "storage_account_name", "container_name"),
    *("hostname", "organization", "workspaces.name", "workspaces.prefix"),
)
_OPTIONAL = ("workspace_key_prefix", "dynamodb_table", "use_lockfile")
_NO_BLOCK = BackendBlock("local", {})


def choose_backend(
    workdir: Workdir,
    program: str | None,
    *,
    source: Workdir | None = None,
    given: Settings | None = None,
    trust_environment: bool = True,
) -> BackendConfig:
    """For a Terragrunt unit, `source` has its files, and `given` is what Terragrunt passes to
    `init`. It runs that by itself, so a unit needs no pointer."""
    files, pointer = source or workdir, workdir.pointer()
    has_configuration = bool(configuration_files(files.path))
    block = _block_for(program, files, pointer)
    if pointer:
        config = BackendConfig(pointer.type, pointer.settings, workdir.path, workdir.environment)
        if has_configuration:
            _check_agreement(block or _NO_BLOCK, given or {}, pointer, is_unit=bool(source))
        return config
    has_address = trust_environment and bool(workdir.variable("TF_HTTP_ADDRESS"))
    if block is None:
        is_bare = not has_configuration and not (workdir.path / "terraform.tfstate").exists()
        kind = "http" if is_bare and has_address else "local"
        return BackendConfig(kind, {}, workdir.path, workdir.environment)
    has_address |= bool(block.settings.get("address"))
    if not (source or block.type == "local" or (block.type == "http" and has_address)):
        raise StatekitError(
            f"the configuration names the {block.type} backend, and the folder is not initialised",
            RUN_INIT,
        )
    at_init = arguments.from_environment("init", {**os.environ, **files.environment})
    settings = {
        **block.settings,
        **arguments.backend_settings(at_init, files.path),
        **(given or {}),
    }
    config = BackendConfig(block.type, settings, workdir.path, workdir.environment)
    computed = [name for name, value in _flat(settings).items() if value is COMPUTED]
    if computed and kind_of_configuration(config):
        raise StatekitError(
            f"the backend's {some(computed)} is an expression, and the folder is not initialised",
            RUN_INIT,
        )
    return config


def literal_backend(workdir: Workdir) -> BackendConfig | None:
    """What `init` recorded, or else the block without its expressions. Nothing is checked, so it
    may tell about a state that is named in another way, and must never choose one."""
    found = workdir.pointer() or next(iter(workdir.blocks().values()), None)
    if found is None:
        return None
    settings = {k: v for k, v in found.settings.items() if COMPUTED not in _flat({k: v}).values()}
    return BackendConfig(found.type, settings, workdir.path)


def _block_for(program: str | None, files: Workdir, pointer: Pointer | None) -> BackendBlock | None:
    """Where .tofu files make the two programs differ, the one that is named, or that ran `init`."""
    blocks = files.blocks()
    ours, theirs = blocks.get("terraform"), blocks.get("tofu")
    if ours == theirs:
        return ours
    if program and not is_terragrunt(program):
        return theirs if is_tofu(program) else ours
    for block in (ours, theirs) if pointer else ():
        if block and pointer and is_unchanged(block, pointer):
            return block
    if all(".tofu" in path.suffixes for path in configuration_files(files.path)):
        return theirs  # Terraform would find no configuration at all.
    by_tofu = _was_initialised_by_tofu(files.path)
    # With no block `init` leaves no pointer, so a state here is the only sign of it.
    has_state = any(path.stat().st_size for path in files.path.glob("terraform.tfstate"))
    if by_tofu is None and has_state and not pointer and None in (ours, theirs):
        return None
    if by_tofu is None:
        raise StatekitError(
            f"Terraform would use {_describe(*ours or _NO_BLOCK)} here, "
            f"and OpenTofu {_describe(*theirs or _NO_BLOCK)}",
            "Say which you use, with --binary or STATEKIT_BINARY.",
        )
    return theirs if by_tofu else ours


def _was_initialised_by_tofu(folder: Path) -> bool | None:
    lock_file = folder / LOCK_FILE
    return b'"tofu init"' in lock_file.read_bytes() if lock_file.is_file() else None


def _check_agreement(block: BackendBlock, given: Settings, pointer: Pointer, is_unit: bool) -> None:
    """`-backend-config` may overrule the block, so an unchanged block agrees whatever it says."""
    wanted, stored = _flat(given), _flat(pointer.settings)
    wanted = {name: wanted[name] for name in _DECISIVE if name in wanted}
    if is_changed := not is_unchanged(block, pointer):
        wanted = _flat({k: v for k, v in block.settings.items() if k not in given}) | wanted
    # The endpoint has two names, and an upgrade of the block may change from one to the other.
    endpoint = stored.get("endpoints.s3") or stored.get("endpoint")
    stored |= {"endpoint": endpoint, "endpoints.s3": endpoint}
    differing = [
        name
        for name, value in wanted.items()
        if isinstance(value, str | int) and value != ""
        # An upgrade of the block adds settings, and renames some, before init can run again.
        if stored.get(name) is not None or name in _DECISIVE
        if spelt(value) != spelt(False if stored.get(name) is None else stored[name])
    ]
    if is_unit and (is_changed or "bucket" in given):  # Then all that `init` would get is known.
        differing += [n for n in _OPTIONAL if stored.get(n) and n not in {*block.settings, *given}]
    # For any other backend the binary is asked for the state, and makes this check itself.
    is_native = kind_of_configuration(BackendConfig(pointer.type, pointer.settings))
    if block.type != pointer.type or (differing and is_native):
        what = f"`{differing[0]}`" if block.type == pointer.type else "type"
        raise StatekitError(
            f"the backend's {what} differs from the one the folder was initialised with",
            f"The configuration has {_describe(block.type, {**block.settings, **given})}.\n"
            f"The last init chose {_describe(pointer.type, pointer.settings)}.\n"
            + (RUN_INIT.replace("terraform", "terragrunt") if is_unit else RUN_INIT),
        )


def _flat(settings: Settings) -> dict[str, Any]:
    def walk(value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if name == "workspaces" and isinstance(value, list) and value:  # As 0.11 and JSON have it.
            yield from walk(value[0], name)
        elif isinstance(value, Mapping):
            for key, inner in value.items():
                yield from walk(inner, f"{name}.{key}".lstrip("."))
        else:
            yield name, COMPUTED if isinstance(value, list) and COMPUTED in value else value

    return dict(walk(settings, ""))


def _describe(kind: str, settings: Settings) -> str:
    flat = _flat(settings)
    shown = [
        f"{name} = {without_secrets(spelt(flat[name]))}"
        for name in _DECISIVE
        if isinstance(flat.get(name), str | int)
    ]
    return f"the {kind} backend" + (f" with {', '.join(shown)}" if shown else "")

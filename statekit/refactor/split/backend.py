"""The backend of a new root, and the block with which one root reads the other's state."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from statekit.backends.kind import BackendConfig
from statekit.backends.local import state_file, workspaces_folder
from statekit.config.module import cannot
from statekit.diff.secret_signs import has_secret_name, shows_a_secret
from statekit.errors import some, warning
from statekit.hcl import writing
from statekit.hcl.values import is_literal
from statekit.refactor.context import Root
from statekit.refactor.rewrite import Rewrite
from statekit.terraform.backend_choice import literal_backend
from statekit.terraform.workdir import Workdir

# The setting that tells a state from its neighbours.
KEY_SETTINGS = {
    **dict.fromkeys(("s3", "azurerm", "oss", "cos", "oci"), "key"),
    **dict.fromkeys(("local", "consul"), "path"),
    "gcs": "prefix",
    "pg": "schema_name",
    "kubernetes": "secret_suffix",
}
_NAMING = {*KEY_SETTINGS.values(), "bucket", "address", "storage_account_name", "container_name"}
_CREDENTIALS = ("access_key", "conn_str", "credentials", "sse_customer_key", "encryption_key")
_ONLY_FOR_WRITING = ("dynamodb_table", "use_lockfile", "lock_address", "unlock_address")


def beside(key: str, old: str, new: str) -> str:
    """For the folders app and network, prod/app/terraform.tfstate gives prod/network/…, and
    prod/main.tfstate gives prod/network.tfstate."""
    parts = key.split("/")
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    elif PurePosixPath(key).stem != new:
        parts[-1] = new + PurePosixPath(key).suffix
    else:
        parts.insert(-1, new)
    return "/".join(parts)


def old_backend(root: Root) -> BackendConfig:
    """With the settings that `init` was given, and without credentials."""
    workdir = Workdir(root.folder)
    found = literal_backend(workdir) or BackendConfig("local", {}, root.folder)
    if found.type in ("cloud", "remote", "state_store") or workdir.encrypts_state():
        what = "encryption" if workdir.encrypts_state() else f"the {found.type} backend"
        raise cannot(
            f"statekit cannot set up {what} for a new root",
            "Split the code by hand, and run `statekit suggest --into FOLDER`.",
        )
    for block in workdir.blocks().values():
        if computed := [name for name, value in block.settings.items() if not is_literal(value)]:
            raise cannot(
                f"the backend's {some(computed)} is an expression, so no key lies beside it",
                "Split the code by hand, and run `statekit suggest --into FOLDER`.",
            )
    written = next((block.settings for block in workdir.blocks().values()), {})
    in_order = {**dict.fromkeys(written), **found.settings, **written}
    return BackendConfig(found.type, _pruned(in_order), root.folder)


def _pruned(settings: Mapping[str, Any]) -> dict[str, Any]:
    found = {k: _pruned(v) if isinstance(v, dict) else v for k, v in settings.items()}
    return {k: v for k, v in found.items() if v not in (None, {}, []) and not _is_secret(k, v)}


def _is_secret(name: str, value: Any) -> bool:
    is_named = name in _CREDENTIALS or has_secret_name(name)
    return isinstance(value, str) and (is_named or shows_a_secret(value))


def new_backend(
    rewrite: Rewrite, old: BackendConfig, folder: Path, given: Mapping[str, Any]
) -> BackendConfig:
    settings, name = dict(old.settings), KEY_SETTINGS.get(old.type)
    if secret := [key for key, value in given.items() if _is_secret(key, value)]:
        hint = "Pass it to `terraform init` in the new root, or set it in the environment."
        raise cannot(f"--backend-config would write the secret {some(secret)} into code", hint)
    if old.type == "local":
        for key in ("path", "workspace_dir"):
            if key in settings and _leaves_the_folder(settings[key]):
                path = os.path.normpath(
                    old.folder / beside(settings[key], old.folder.name, folder.name)
                )
                settings[key] = (
                    path if os.path.isabs(settings[key]) else os.path.relpath(path, folder)
                )
    elif name and name not in given and (name in settings or old.type == "gcs"):
        settings[name] = beside(settings.get(name, ""), old.folder.name, folder.name)
    elif not given:
        raise cannot(
            f"statekit cannot tell what lies beside this state in the {old.type} backend",
            f"Name the new state, as in `--backend-config {name or 'address'}=...`.",
        )
    if "address" in given:  # The old state's lock must not stand for the new one's.
        for key in {"lock_address", "unlock_address"} & settings.keys():
            settings[key] = settings[key].replace(settings.get("address", key), given["address"])
    written = next((block.settings for block in Workdir(old.folder).blocks().values()), {})
    if from_init := sorted(_NAMING.intersection(old.settings) - written.keys()):
        _require_one_environment(rewrite, from_init, given)
    return BackendConfig(old.type, settings | dict(given), folder)


def _require_one_environment(rewrite: Rewrite, names: list[str], given: Mapping[str, Any]) -> None:
    """Code that `init` points at one state may serve others too, and each would read this one."""
    if missing := [name for name in names if name not in given]:
        flags = " ".join(f"--backend-config {name}=..." for name in missing)
        raise cannot(
            f"the backend gets its {some(names)} from `init`, so the code may serve other states",
            f"If it serves only this one, name the new state with `{flags}`. Otherwise split the "
            "code by hand, and run `statekit suggest --into FOLDER` for each.",
        )
    text = "the new code names the states of this environment, whatever `init` is given"
    rewrite.notes.append(warning(text, "Do not use it for another."))


def _leaves_the_folder(path: str) -> bool:
    return os.path.isabs(path) or os.path.normpath(path).startswith("..")


def backend_block(config: BackendConfig) -> str:
    if config.type == "local" and not config.settings:
        return ""
    settings = {writing.key(name): writing.value(value) for name, value in config.settings.items()}
    return writing.block("backend", [config.type], settings)


def remote_state_block(
    name: str, source: BackendConfig, reader: Path, *, has_workspaces: bool
) -> str:
    settings = {k: v for k, v in source.settings.items() if k not in _ONLY_FOR_WRITING}
    if source.type == "local":
        paths = {"path": state_file(settings, "default", source.folder)}
        if has_workspaces:
            paths["workspace_dir"] = workspaces_folder(settings, source.folder)
        settings = {key: os.path.relpath(path, reader) for key, path in paths.items()}
    head = {"backend": writing.quoted(source.type)}
    if has_workspaces:
        head["workspace"] = "terraform.workspace"
    config = {"config": writing.value(settings)}
    return writing.block("data", ["terraform_remote_state", name], head, config)

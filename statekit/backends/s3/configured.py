"""The options of a backend block, as Terraform would use them in its folder and environment."""

import os
from collections.abc import Mapping
from typing import Any

from statekit.backends.kind import BackendConfig
from statekit.backends.network import proxy_options
from statekit.backends.s3.options import FROM_ENVIRONMENT, ROLE, WEB_ROLE, normalise
from statekit.errors import StatekitError, some

_FILES = ("custom_ca_bundle", f"{WEB_ROLE}.web_identity_token_file")
_FILE_LISTS = ("shared_credentials_files", "shared_config_files")
_KEYS = {
    "AWS_ACCESS_KEY_ID": "access_key",
    "AWS_SECRET_ACCESS_KEY": "secret_key",
    "AWS_SESSION_TOKEN": "token",
}
_SAME_AS = {
    "AWS_SHARED_CREDENTIALS_FILE": "shared_credentials_files",
    "AWS_CONFIG_FILE": "shared_config_files",
    "AWS_CA_BUNDLE": "custom_ca_bundle",
    "AWS_MAX_ATTEMPTS": "max_retries",
    "AWS_RETRY_MODE": "retry_mode",
    "AWS_EC2_METADATA_DISABLED": "skip_metadata_api_check",
    "AWS_USE_FIPS_ENDPOINT": "use_fips_endpoint",
    "AWS_USE_DUALSTACK_ENDPOINT": "use_dualstack_endpoint",
}
_PROFILES = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
_UNDERSTOOD = {*_KEYS, *_SAME_AS, *_PROFILES, "AWS_SECURITY_TOKEN", "AWS_ENDPOINT_URL"}
_UNDERSTOOD |= {name for names in FROM_ENVIRONMENT.values() for name in names}
_AFFECTS_ACCESS = ("AWS_ROLE_", "AWS_WEB_IDENTITY_", "AWS_CONTAINER_", "AWS_EC2_METADATA_")


def options_of(config: BackendConfig) -> dict[str, Any]:
    options = normalise(config.settings, {**os.environ, **config.environment})
    options = _from_added_variables(config.environment, options) | options
    options.setdefault("use_path_style", False)
    if not options.get("encrypt"):
        options.pop("kms_key_id", None)
    if isinstance(config.settings.get(WEB_ROLE), dict):  # OpenTofu lets a variable name the role.
        options.setdefault(f"{WEB_ROLE}.role_arn", os.environ.get("AWS_ROLE_ARN", ""))
    if config.role and not config.settings.get("access_key") and "access_key" in options:
        options["role_of_keys"] = config.role

    def from_folder(path: str) -> str:
        name = os.path.expanduser(os.path.expandvars(path))
        if config.copied_from and not (config.folder / name).exists():  # It is not copied yet.
            return os.path.abspath(config.copied_from / name)
        return os.path.abspath(config.folder / name)

    options |= {name: from_folder(options[name]) for name in _FILES if name in options}
    return options | {n: list(map(from_folder, options[n])) for n in _FILE_LISTS if n in options}


def to_store(options: dict[str, Any]) -> dict[str, Any]:
    """Keys are never stored. Those that Terragrunt got for a role can be had from it again."""
    stored = dict(options)
    if role := stored.pop("role_of_keys", None):
        stored.setdefault(f"{ROLE}.role_arn", role)
    return stored


def _from_added_variables(added: Mapping[str, str], options: dict[str, Any]) -> dict[str, Any]:
    """Terragrunt sets these for the binary alone, so they become the options that they imply."""
    if others := [n for n in added if n.startswith(_AFFECTS_ACCESS) and n not in _UNDERSTOOD]:
        raise StatekitError(
            f"Terragrunt sets {some(others)} for this unit alone, which statekit cannot follow",
            "Export the same value in your shell, and run the command again.",
        )
    found: dict[str, Any] = {option: added[n] for n, option in _SAME_AS.items() if n in added}
    if endpoint := added.get("AWS_ENDPOINT_URL"):
        found |= {f"endpoints.{service}": endpoint for service in ("s3", "dynamodb", "sts")}
    environment = {**os.environ, **added}
    if not options.keys() & {"profile", "access_key"} and added.keys() & {*_KEYS, *_PROFILES}:
        if environment.get("AWS_ACCESS_KEY_ID"):  # Keys win over a profile that a variable names.
            found |= {option: environment.get(name) for name, option in _KEYS.items()}
        else:
            found["profile"] = next(filter(None, map(environment.get, _PROFILES)), None)
    return normalise(found | proxy_options(added), {})

"""The S3 backend's options under their old and new names, from a configuration or a URL."""

import json
import os
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from statekit.backends.network import PROXY_OPTIONS
from statekit.backends.urls import path_and_options
from statekit.errors import StatekitError, did_you_mean

Options = Mapping[str, Any]
ROLE, WEB_ROLE = "assume_role", "assume_role_with_web_identity"

_RENAMED = {
    "endpoint": "endpoints.s3",
    "dynamodb_endpoint": "endpoints.dynamodb",
    "sts_endpoint": "endpoints.sts",
    "force_path_style": "use_path_style",
    "lock_table": "dynamodb_table",
    "shared_credentials_file": "shared_credentials_files",
    "role_arn": "assume_role.role_arn",
    "session_name": "assume_role.session_name",
    "external_id": "assume_role.external_id",
    "assume_role_duration_seconds": "assume_role.duration",
    "assume_role_policy": "assume_role.policy",
    "assume_role_policy_arns": "assume_role.policy_arns",
    "assume_role_tags": "assume_role.tags",
    "assume_role_transitive_tag_keys": "assume_role.transitive_tag_keys",
}
SECRETS = frozenset(
    {"access_key", "secret_key", "token", "sse_customer_key", "http_proxy", "https_proxy"}
    | {"assume_role.external_id", f"{WEB_ROLE}.web_identity_token"}
)
_FLAGS = frozenset(
    {"encrypt", "use_lockfile", "use_path_style", "insecure", "skip_s3_checksum"}
    | {"use_fips_endpoint", "use_dualstack_endpoint", "skip_metadata_api_check"}
)
_LISTS = frozenset(
    {"shared_credentials_files", "shared_config_files", "allowed_account_ids"}
    | {"forbidden_account_ids", "assume_role.policy_arns", "assume_role.transitive_tag_keys"}
    | {f"{WEB_ROLE}.policy_arns"}
)
_MAPS = frozenset({"assume_role.tags", "state_tags", "lock_tags"})
_DURATION = r"[0-9]+|(([0-9]*\.)?[0-9]+(h|ms|m|s))+", "a duration such as 1h30m"
_FORMS = {
    "max_retries": ("[0-9]{1,6}", "a whole number"),
    "retry_mode": ("standard|adaptive", "standard or adaptive"),
    "ec2_metadata_service_endpoint_mode": ("(?i)ipv[46]", "IPv4 or IPv6"),
    f"{ROLE}.duration": _DURATION,
    f"{WEB_ROLE}.duration": _DURATION,
}
KNOWN = (
    {*_RENAMED.values(), *SECRETS, *_FLAGS, *_LISTS, *_MAPS, *_FORMS, *PROXY_OPTIONS}
    | {"bucket", "key", "region", "profile", "acl", "kms_key_id", "custom_ca_bundle"}
    | {"workspace", "workspace_key_prefix", "sts_region", "assume_role.source_identity"}
    | {"endpoints.sso", "ec2_metadata_service_endpoint"}
    | {f"{WEB_ROLE}.{n}" for n in ("role_arn", "session_name", "policy", "web_identity_token_file")}
)
# These turn off checks that statekit does not make, or name services that it does not call.
_WITHOUT_EFFECT = ("skip_", "endpoints.", "iam_endpoint", "use_legacy_workflow")
_GROUPS = ("endpoints", ROLE, WEB_ROLE)
FROM_ENVIRONMENT = {
    "endpoints.s3": ("AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT"),
    "endpoints.dynamodb": ("AWS_ENDPOINT_URL_DYNAMODB", "AWS_DYNAMODB_ENDPOINT"),
    "endpoints.sts": ("AWS_ENDPOINT_URL_STS", "AWS_STS_ENDPOINT"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "sse_customer_key": ("AWS_SSE_CUSTOMER_KEY",),
}


def normalise(given: Options, environment: Mapping[str, str] = os.environ) -> dict[str, Any]:
    """One flat map under the new names. An option that is not known might change where the state
    is, or who reads it, so it is refused."""
    flat = dict(given)
    for group in _GROUPS:
        inner = flat.pop(group, None)
        inner = inner[0] if isinstance(inner, list) and inner else inner
        if isinstance(inner, dict):
            flat |= {f"{group}.{name}": value for name, value in inner.items()}
        elif inner:
            raise StatekitError(f"the S3 option `{group}` is not a map", f"Write {group}.NAME=.")
    options: dict[str, Any] = {}
    for written, value in flat.items():
        name = _RENAMED.get(written, written)
        if name in KNOWN:
            if value not in (None, "", [], {}) or (name, value) == ("workspace_key_prefix", ""):
                options[name] = _typed(name, value)
        elif value is not None and not name.startswith(_WITHOUT_EFFECT):
            hint = did_you_mean(name, KNOWN | _RENAMED.keys())
            raise StatekitError(
                f"unknown S3 option `{name}`", hint or "The S3 page of the docs lists the options."
            )
    for name, variables in FROM_ENVIRONMENT.items():
        if value := next(filter(None, map(environment.get, variables)), None):
            options.setdefault(name, value)
    return options


def parse_url(text: str) -> tuple[dict[str, Any], str | None]:
    """The options and the version. The key stands as written, as in the AWS command line."""
    path, query = path_and_options(text)
    bucket, _, key = path.partition("/")
    if not bucket or "@" in bucket:
        raise StatekitError("the S3 location has no valid bucket", "Write s3://BUCKET/KEY.")
    version = query.pop("version", None)
    return normalise({**query, "bucket": bucket, "key": key}), version


def is_secret(name: str) -> bool:
    return _RENAMED.get(name, name) in SECRETS


def _typed(name: str, value: Any) -> Any:
    if name in _FLAGS:
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise StatekitError(f"the S3 option `{name}` is not true or false", "Correct it.")
        return str(value).lower() in ("true", "1")
    if name in _LISTS:  # Terraform takes each as a set, and so in sorted order.
        items = value.split(",") if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str | int) for item in items):
            raise StatekitError(f"the S3 option `{name}` is not a list of strings", "Correct it.")
        return sorted(map(str, items))
    if name in _MAPS:
        try:
            return dict(json.loads(value) if isinstance(value, str) else value)
        except (ValueError, TypeError):
            raise StatekitError(
                f"the S3 option `{name}` is not a map", "Give it as JSON."
            ) from None
    if name in _FORMS and not re.fullmatch(_FORMS[name][0], str(value)):
        raise StatekitError(f"the S3 option `{name}` is not {_FORMS[name][1]}", "Correct it.")
    return str(value)


def workspaces_prefix(options: Options) -> str:
    prefix = posixpath.normpath(options.get("workspace_key_prefix", "env:"))
    return "" if prefix == "." else f"{prefix}/"


def object_key(options: Options) -> str:
    """Terraform cleans the key of a named workspace, and leaves the default one's as written."""
    key, workspace = options.get("key", ""), options.get("workspace", "default")
    if workspace == "default":
        return str(key)
    return posixpath.normpath(f"{workspaces_prefix(options)}{workspace}/{key}")


def workspace_of(options: Options) -> str:
    """A key that was written out in full may still be that of a workspace."""
    prefix, key = workspaces_prefix(options), options.get("key", "")
    name, is_folder, _ = key.removeprefix(prefix).partition("/")
    implied = name if prefix and key.startswith(prefix) and is_folder else "default"
    return str(options.get("workspace", implied))

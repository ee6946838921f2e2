"""The S3 backend's options under their old and new names, from a pointer or a URL."""

import json
import os
from collections.abc import Mapping
from typing import Any

from statekit.backends.urls import path_and_options
from statekit.errors import StatekitError, did_you_mean

Options = Mapping[str, Any]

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
    | {"assume_role.external_id", "assume_role_with_web_identity.web_identity_token"}
)
_FLAGS = frozenset(
    {"encrypt", "use_lockfile", "use_path_style", "insecure", "skip_s3_checksum"}
    | {"use_fips_endpoint", "use_dualstack_endpoint"}
)
_LISTS = frozenset(
    {"shared_credentials_files", "shared_config_files", "allowed_account_ids"}
    | {"forbidden_account_ids", "assume_role.policy_arns", "assume_role.transitive_tag_keys"}
)
_MAPS = frozenset({"assume_role.tags", "state_tags", "lock_tags"})
_KNOWN = (
    {*_RENAMED.values(), *SECRETS, *_FLAGS, *_LISTS, *_MAPS}
    | {"bucket", "key", "region", "profile", "acl", "kms_key_id", "custom_ca_bundle"}
    | {"workspace", "workspace_key_prefix", "sts_region", "assume_role.source_identity"}
    | {
        f"assume_role_with_web_identity.{name}"
        for name in ("role_arn", "session_name", "duration", "web_identity_token_file")
    }
)
# Terraform's own, with no bearing on where the state is or how it is locked.
_IGNORED = ("skip_", "ec2_metadata_", "endpoints.", "iam_endpoint", "max_retries", "retry_mode")
_GROUPS = ("endpoints", "assume_role", "assume_role_with_web_identity")
_FROM_ENVIRONMENT = {
    "endpoints.s3": ("AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT"),
    "endpoints.dynamodb": ("AWS_ENDPOINT_URL_DYNAMODB", "AWS_DYNAMODB_ENDPOINT"),
    "endpoints.sts": ("AWS_ENDPOINT_URL_STS", "AWS_STS_ENDPOINT"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "sse_customer_key": ("AWS_SSE_CUSTOMER_KEY",),
}


def normalise(given: Options, *, strict: bool = False) -> dict[str, Any]:
    """One flat map under the new names. `strict` refuses a name that may be a typo."""
    flat = dict(given)
    for group in _GROUPS:
        inner = flat.pop(group, None)
        inner = inner[0] if isinstance(inner, list) and inner else inner
        if isinstance(inner, dict):
            flat |= {f"{group}.{name}": value for name, value in inner.items()}
    options: dict[str, Any] = {}
    for written, value in flat.items():
        name = _RENAMED.get(written, written)
        if name not in _KNOWN:
            if strict and not name.startswith(_IGNORED):
                hint = did_you_mean(name, _KNOWN | _RENAMED.keys())
                raise StatekitError(
                    f"unknown S3 option `{name}`", hint or "Options carry the S3 backend's names."
                )
        elif value not in (None, "", [], {}) or (name, value) == ("workspace_key_prefix", ""):
            options[name] = _typed(name, value)
    for name, variables in _FROM_ENVIRONMENT.items():
        if value := next(filter(None, map(os.environ.get, variables)), None):
            options.setdefault(name, value)
    return options


def parse_url(text: str) -> tuple[dict[str, Any], str | None]:
    """The options and the version. The key stands as written, as in the AWS command line."""
    path, query = path_and_options(text)
    bucket, _, key = path.partition("/")
    if not bucket or "@" in bucket:
        raise StatekitError("the S3 location has no valid bucket", "Write s3://BUCKET/KEY.")
    version = query.pop("version", None)
    return normalise({**query, "bucket": bucket, "key": key}, strict=True), version


def is_secret(name: str) -> bool:
    return _RENAMED.get(name, name) in SECRETS


def _typed(name: str, value: Any) -> Any:
    if name in _FLAGS:
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise StatekitError(f"the S3 option `{name}` is not true or false", "Correct it.")
        return str(value).lower() in ("true", "1")
    if name in _LISTS:
        return value.split(",") if isinstance(value, str) else list(value)
    if name in _MAPS:
        try:
            return dict(json.loads(value) if isinstance(value, str) else value)
        except (ValueError, TypeError):
            raise StatekitError(
                f"the S3 option `{name}` is not a map", "Give it as JSON."
            ) from None
    return str(value)


def object_key(options: Options) -> str:
    key, workspace = options.get("key", ""), options.get("workspace", "default")
    if workspace == "default":
        return str(key)
    return "/".join(filter(None, (options.get("workspace_key_prefix", "env:"), workspace, key)))

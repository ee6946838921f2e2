"""Assuming the roles that a backend's options name."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from botocore import exceptions
from botocore.credentials import (
    AssumeRoleCredentialFetcher,
    AssumeRoleWithWebIdentityCredentialFetcher,
    CredentialResolver,
    DeferredRefreshableCredentials,
)

from statekit.backends.s3.options import ROLE, Options
from statekit.backends.s3.session import Session
from statekit.errors import StatekitError
from statekit.files import read_text

_SECONDS = {"h": 3600, "m": 60, "s": 1, "": 1, "ms": 0.001}


def assume(source: Any, options: Options, group: str, make_client: Callable[..., Any]) -> Session:
    """A session whose credentials renew themselves, since a fleet may outlast them."""
    role = {k.removeprefix(f"{group}."): v for k, v in options.items() if k.startswith(f"{group}.")}
    spans = re.findall(r"([0-9.]+)(ms|[hms]?)", role.get("duration", ""))
    extra = {
        "RoleSessionName": role.get("session_name", "statekit"),
        "ExternalId": role.get("external_id"),
        "DurationSeconds": round(sum(float(number) * _SECONDS[unit] for number, unit in spans)),
        "Policy": role.get("policy", "").strip(),
        "PolicyArns": [{"arn": arn} for arn in role.get("policy_arns", ())],
        "Tags": [{"Key": key, "Value": value} for key, value in role.get("tags", {}).items()],
        "TransitiveTagKeys": role.get("transitive_tag_keys"),
        "SourceIdentity": role.get("source_identity"),
    }
    arguments = {name: value for name, value in extra.items() if value}
    if group == ROLE:
        if source.get_credentials() is None:
            raise exceptions.NoCredentialsError
        kind, proof = AssumeRoleCredentialFetcher, source.get_credentials()
    else:
        kind, proof = AssumeRoleWithWebIdentityCredentialFetcher, (lambda: _web_token(role))
    fetch = kind(make_client, proof, role["role_arn"], extra_args=arguments).fetch_credentials
    session = Session({name: value for name, value in options.items() if name != "access_key"})
    provider = _Provided(DeferredRefreshableCredentials(fetch, "assume-role"))
    session.register_component("credential_provider", CredentialResolver([provider]))
    return session


def _web_token(role: Options) -> str:
    if "web_identity_token" in role:
        return str(role["web_identity_token"])
    path = role.get("web_identity_token_file") or os.environ.get("AWS_WEB_IDENTITY_TOKEN_FILE")
    if not path:
        raise StatekitError("the web identity has no token", "Set `web_identity_token_file`.")
    return read_text(Path(path).expanduser(), "web identity's token").strip()


class _Provided:
    METHOD = "assume-role"

    def __init__(self, credentials: Any) -> None:
        self.load = lambda: credentials

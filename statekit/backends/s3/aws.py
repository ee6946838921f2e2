"""Connections to AWS, shared between states."""

import json
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import (
    AssumeRoleCredentialFetcher,
    AssumeRoleWithWebIdentityCredentialFetcher,
    CredentialResolver,
    DeferredRefreshableCredentials,
)

from statekit.backends.base import RATE_LIMIT_WAIT_SECONDS, timeout_seconds
from statekit.backends.s3.errors import translated
from statekit.backends.s3.options import Options
from statekit.errors import StatekitError
from statekit.interrupts import pause

ATTEMPTS = 3

_THROTTLED = {"SlowDown", "429", "TooManyRequests", "RequestLimitExceeded", "ThrottlingException"}
_THROTTLED |= {"Throttling", "ProvisionedThroughputExceededException"}
_PER_STATE = ("bucket", "key", "workspace", "dynamodb_table", "kms_key_id", "acl", "use_lockfile")


class Aws:
    """One identity and its endpoints. Making a client takes long, so states share them."""

    _shared: dict[str, "Aws"] = {}  # noqa: RUF012 (shared on purpose)
    _guard = threading.RLock()  # A session is not safe for threads; its clients are.

    def __init__(self, options: Options) -> None:
        self.options = options
        self._clients: dict[str, Any] = {}
        self._session: Any = None

    @classmethod
    def of(cls, options: Options) -> "Aws":
        shared = {name: value for name, value in options.items() if name not in _PER_STATE}
        environment = {name: value for name, value in os.environ.items() if name[:4] == "AWS_"}
        return cls._shared.setdefault(
            json.dumps([shared, environment], sort_keys=True), cls(shared)
        )

    def client(self, service: str) -> Any:
        with self._guard:
            if service not in self._clients:
                with translated(service):
                    self._clients[service] = self._connect(service)
            return self._clients[service]

    def call(self, service: str, operation: str, **arguments: Any) -> Any:
        method = getattr(self.client(service), operation)
        with translated(f"{service} {operation}"):
            return method(**arguments)

    def pages(self, service: str, operation: str, **arguments: Any) -> Iterator[Any]:
        paginator = self.client(service).get_paginator(operation)
        with translated(f"{service} {operation}"):
            yield from paginator.paginate(**arguments)

    def _connect(self, service: str) -> Any:
        if self._session is None:
            session = boto3.Session(botocore_session=self._base_session())
            for group in ("assume_role_with_web_identity", "assume_role"):
                if f"{group}.role_arn" in self.options:
                    session = self._assume(session, group)
            self._check_account(session)
            self._session = session
        return self._create(self._session, service)

    def _base_session(self) -> Any:
        """boto3 takes no shared files, so they are set on the session beneath it."""
        options = self.options
        session = botocore.session.Session()
        for name, variable in (("credentials", "credentials_file"), ("config", "config_file")):
            paths = [Path(path).expanduser() for path in options.get(f"shared_{name}_files", ())]
            if existing := [path for path in paths if path.exists()]:
                session.set_config_variable(variable, str(existing[-1]))
        if "profile" in options:
            session.set_config_variable("profile", options["profile"])
        if "access_key" in options:
            keys = options["access_key"], options.get("secret_key", ""), options.get("token")
            session.set_credentials(*keys)
        return session

    def _create(self, session: Any, service: str, config: Any = None) -> Any:
        options = self.options
        endpoint = options.get(f"endpoints.{service}")
        checksums = "when_required" if options.get("skip_s3_checksum") else None
        proxies = {s: options[f"{s}_proxy"] for s in ("http", "https") if f"{s}_proxy" in options}
        ours = Config(
            connect_timeout=min(timeout_seconds(), 10),
            read_timeout=timeout_seconds(),
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
            max_pool_connections=64,
            s3={"addressing_style": "path"} if options.get("use_path_style") else None,
            request_checksum_calculation=checksums,
            response_checksum_validation=checksums,
            use_fips_endpoint=options.get("use_fips_endpoint"),
            use_dualstack_endpoint=options.get("use_dualstack_endpoint"),
            proxies=proxies or None,
        )
        region = options.get(f"{service}_region") or options.get("region")
        client = session.client(
            service,
            region_name=region,
            endpoint_url=endpoint if not endpoint or "://" in endpoint else f"https://{endpoint}",
            verify=False if options.get("insecure") else options.get("custom_ca_bundle"),
            config=ours.merge(config) if config else ours,
        )
        client.meta.events.register("before-call.s3", _stay_in_region)
        client.meta.events.register_last("needs-retry", _wait_out_rate_limit)
        return client

    def _assume(self, source: Any, group: str) -> Any:
        """A session whose credentials renew themselves, since a fleet may outlast them."""
        prefix = f"{group}."
        role = {k.removeprefix(prefix): v for k, v in self.options.items() if k.startswith(prefix)}
        extra = {
            "RoleSessionName": role.get("session_name", "statekit"),
            "ExternalId": role.get("external_id"),
            "DurationSeconds": _seconds(role.get("duration", "")),
            "Policy": role.get("policy"),
            "PolicyArns": [{"arn": arn} for arn in role.get("policy_arns", ())],
            "Tags": [{"Key": key, "Value": value} for key, value in role.get("tags", {}).items()],
            "TransitiveTagKeys": role.get("transitive_tag_keys"),
            "SourceIdentity": role.get("source_identity"),
        }
        arguments = {name: value for name, value in extra.items() if value}

        def sts(service: str, config: Any = None, **_: Any) -> Any:
            with self._guard:
                return self._create(source, service, config)

        def token() -> str:
            path = role.get("web_identity_token_file") or os.environ["AWS_WEB_IDENTITY_TOKEN_FILE"]
            return Path(path).read_text().strip()

        if group == "assume_role":
            if source.get_credentials() is None:
                raise exceptions.NoCredentialsError
            kind, proof = AssumeRoleCredentialFetcher, source.get_credentials()
        else:
            given = role.get("web_identity_token")
            kind, proof = AssumeRoleWithWebIdentityCredentialFetcher, (lambda: given or token())
        fetch = kind(sts, proof, role["role_arn"], extra_args=arguments).fetch_credentials
        session = (
            self._base_session() if "access_key" not in self.options else botocore.session.Session()
        )
        provider = _Provided(DeferredRefreshableCredentials(fetch, "assume-role"))
        session.register_component("credential_provider", CredentialResolver([provider]))
        return boto3.Session(botocore_session=session)

    def _check_account(self, session: Any) -> None:
        allowed = self.options.get("allowed_account_ids")
        forbidden = self.options.get("forbidden_account_ids", ())
        if allowed or forbidden:
            account = self._create(session, "sts").get_caller_identity()["Account"]
            if account in forbidden or (allowed and account not in allowed):
                raise StatekitError(
                    f"the backend's options do not allow the AWS account {account}",
                    "Check the profile and the credentials.",
                )


def _wait_out_rate_limit(response: Any, attempts: int, **_: Any) -> float | None:
    """botocore gives up after a few attempts. This asks for another, in so many seconds."""
    code = response[1].get("Error", {}).get("Code") if response else None
    waits = [min(0.125 * 2**number, 16) for number in range(attempts)]
    if code not in _THROTTLED or sum(waits) > RATE_LIMIT_WAIT_SECONDS:
        return None
    pause(waits[-1])  # Here, where an interrupt reaches a worker thread too.
    return 0.001


def _stay_in_region(context: dict[str, Any], **_: Any) -> None:
    """botocore would follow the bucket to its region, and leave the lock table in the wrong one."""
    context.setdefault("s3_redirect", {})["redirected"] = True


class _Provided:
    METHOD = "assume-role"

    def __init__(self, credentials: Any) -> None:
        self.load = lambda: credentials


def _seconds(duration: str) -> int:
    units = {"h": 3600, "m": 60, "s": 1, "": 1}
    return sum(int(n) * units[unit] for n, unit in re.findall(r"([0-9]+)([hms]?)", duration))

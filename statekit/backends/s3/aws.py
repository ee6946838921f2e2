"""Connections to AWS, shared between states."""

import json
import os
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import boto3
from botocore.config import Config

from statekit.backends.base import RATE_LIMIT_WAIT_SECONDS
from statekit.backends.s3.errors import translated
from statekit.backends.s3.options import ROLE, WEB_ROLE, Options
from statekit.backends.s3.roles import assume
from statekit.backends.s3.session import Session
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
            session = boto3.Session(botocore_session=Session(self.options))
            for group in (WEB_ROLE, ROLE):
                if f"{group}.role_arn" in self.options:
                    assumed = assume(session, self.options, group, partial(self._create, session))
                    session = boto3.Session(botocore_session=assumed)
            self._check_account(session)
            self._session = session
        return self._create(self._session, service)

    def _create(self, session: Any, service: str, config: Any = None, **keys: Any) -> Any:
        options = self.options
        style = {True: "path", False: "virtual", None: "auto"}[options.get("use_path_style")]
        attempts = options.get("max_retries") or os.environ.get("AWS_MAX_ATTEMPTS") or 0
        ours = Config(
            retries={
                "mode": options.get("retry_mode", "standard"),
                "total_max_attempts": int(attempts) or ATTEMPTS,
            },
            s3={"addressing_style": style},
            # Or botocore would frame the body in chunks, which some stores keep as content.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required"
            if options.get("skip_s3_checksum")
            else None,
            use_fips_endpoint=options.get("use_fips_endpoint"),
            use_dualstack_endpoint=options.get("use_dualstack_endpoint"),
            proxies={},  # The session's transport chooses one for each request.
        )
        config = ours.merge(config) if config else ours
        with self._guard:
            client = session.client(service, options.get("region"), config=config, **keys)
        client.meta.events.register("before-call.s3", _stay_in_region)
        client.meta.events.register_last("needs-retry", _wait_out_rate_limit)
        return client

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

"""Requests to a cloud service's API, whose refusals the caller explains."""

from typing import Any

import httpx
import msgspec

from statekit.backends.http.client import HttpClient, Reply
from statekit.backends.kind import Settings
from statekit.backends.network import PROXY_OPTIONS
from statekit.backends.retries import Retries, throttled
from statekit.errors import StatekitError


class ServiceClient(HttpClient):
    tls_advice = "For a private certificate authority, set SSL_CERT_FILE."
    follows_other_hosts = True  # A download may be sent on to a signed URL.

    def __init__(self, service: str, options: Settings) -> None:
        proxies = {name: options[name] for name in PROXY_OPTIONS if name in options}
        super().__init__(proxies, {}, "Sign in to it first.")
        self.service = service

    def _retries(self) -> Retries:
        return Retries()

    def _body_headers(self, body: bytes) -> dict[str, str]:
        return {}

    def _check_access(self, reply: Reply) -> None:
        pass

    def _failure(self, reply: Reply, method: str) -> StatekitError:
        return throttled(self.service) if reply.status == 429 else self.unexpected(reply)

    def unexpected(self, reply: Reply) -> StatekitError:
        """The body is left out: a server may echo what it was sent."""
        return StatekitError(
            f"{self.service} answered with HTTP {reply.status}", "Try again later."
        )

    def decoded(self, reply: Reply) -> dict[str, Any]:
        try:
            return msgspec.json.decode(reply.body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise self.misunderstood() from None

    def misunderstood(self) -> StatekitError:
        return StatekitError(f"the answer is not that of {self.service}", "Check the host.")

    def url(self, text: str) -> httpx.URL:
        try:
            url = httpx.URL(text)
            if url.scheme in ("http", "https") and url.host:
                return url
        except (httpx.InvalidURL, ValueError, TypeError):
            pass
        raise StatekitError(f"an address of {self.service} is not a valid URL", "Check the host.")

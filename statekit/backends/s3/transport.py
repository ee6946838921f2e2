"""Sending botocore's requests through the proxy, and with the trust, that Terraform would use."""

import os
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from botocore.httpsession import URLLib3Session

from statekit.backends.base import timeout_seconds
from statekit.backends.network import PROXY_OPTIONS, proxy_for, proxy_options, trusted_context
from statekit.backends.s3.options import Options
from statekit.errors import StatekitError


class _TrustingTheSystem(URLLib3Session):  # type: ignore[misc]
    def _get_ssl_context(self) -> ssl.SSLContext:
        return trusted_context()


class Transport:
    def __init__(self, options: Options, bundle_of_profile: Callable[[], str | None]) -> None:
        self.options, self.bundle_of_profile = options, bundle_of_profile
        self.proxies = {name: options[name] for name in PROXY_OPTIONS if name in options}
        if "http_proxy" in self.proxies and "https_proxy" not in proxy_options(os.environ):
            self.proxies.setdefault("https_proxy", self.proxies["http_proxy"])
        self._routes: dict[tuple[str, str], Any] = {}

    def send(self, request: Any, **_: Any) -> Any:
        proxy = proxy_for(request.url, self.proxies)
        if proxy and proxy.url.startswith("socks"):
            raise StatekitError(
                f"{proxy.set_by} names a SOCKS proxy, which statekit cannot use for S3",
                "Name an HTTP proxy, or put the host in NO_PROXY.",
            )
        request.headers.pop("Expect", None)  # Terraform sends none, and some gateways stall on it.
        route = urlsplit(request.url).scheme, proxy.url if proxy else ""
        if route not in self._routes:
            self._routes[route] = self._open(*route)
        return self._routes[route].send(request)

    def _open(self, scheme: str, proxy: str) -> Any:
        bundle = self.options.get("custom_ca_bundle") or self.bundle_of_profile()
        bundle = os.path.expanduser(bundle or os.environ.get("REQUESTS_CA_BUNDLE", ""))
        is_checked = not self.options.get("insecure")
        trusts_the_system = is_checked and not bundle and scheme == "https"
        return (_TrustingTheSystem if trusts_the_system else URLLib3Session)(
            verify=is_checked and (bundle or True),
            proxies={scheme: proxy} if proxy else {},
            timeout=(min(timeout_seconds(), 10), timeout_seconds()),
            max_pool_connections=64,
        )
